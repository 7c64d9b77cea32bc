"""Shapes, what a masked autoencoder sees of them, and what it fills in."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ..models import MAE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SEEN, PREDICTED = "#0072B2", "#D55E00"  # told apart with any kind of colour blindness


@torch.no_grad()
def plot_reconstructions(model: MAE, raw: Tensor, titles: Sequence[str]) -> "Figure":
    """One column for each of the raw clouds (B, N, 3), with z up. The masks are the same on every call."""
    from matplotlib.figure import Figure  # slow to import

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        points = model.encoder.preprocess(raw, random=False)
        masked, offsets = model.reconstruct(points)
    seen = (masked.centers[:, :, None] + masked.offsets)[:, : masked.visible].flatten(1, 2)
    predicted = (masked.centers[:, masked.visible :, None] + offsets).flatten(1, 2)
    rows = {
        "shape": [(points, "0.35")],
        f"{model.mask.ratio:.0%} masked": [(seen, SEEN)],
        "reconstructed": [(seen, SEEN), (predicted, PREDICTED)],
    }

    figure = Figure(figsize=(1.7 * len(raw) + 0.3, 5.4))
    figure.subplots_adjust(left=0.03, right=1, bottom=0, top=0.95, wspace=0, hspace=0)
    grid = figure.subplots(len(rows), len(raw), squeeze=False, subplot_kw={"projection": "3d"})
    for line, (caption, layers) in zip(grid, rows.items(), strict=True):
        line[0].text2D(-0.12, 0.5, caption, transform=line[0].transAxes, rotation=90, va="center")
        for column, axes in enumerate(line):
            for clouds, color in layers:
                axes.scatter(*clouds[column].cpu().numpy().T, s=2, color=color, linewidths=0)
            reach = points[column].norm(dim=-1).max().item()
            axes.set(xlim=(-reach, reach), ylim=(-reach, reach), zlim=(-reach, reach))
            axes.set_box_aspect((1, 1, 1), zoom=1.7)
            axes.set_axis_off()
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title, parse_math=False, pad=0)
    return figure
