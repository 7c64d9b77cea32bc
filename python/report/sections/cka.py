"""How alike the layers are, within each run and between the first and the others."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh

from ...models.analysis import Alignment, layer_cka
from ...models.analysis.cka import MIN_BATCH
from ..exhibit import Exhibit
from ..material import Material, NotApplicable
from ..scene import evenly
from ..style import COLORMAP, panels

SAMPLES = 256


def make(material: Material) -> Exhibit:
    if len(material.clouds) < MIN_BATCH:
        raise NotApplicable("the data has too few samples")
    if (
        len(
            {
                run.description.options.get("pstnet", {}).get("form")
                for run in material.runs
                if run.description.video
            }
        )
        > 1
    ):
        raise NotApplicable("the two forms of PSTNet take clips of different lengths")
    pairs = [(material.run, other) for other in material.runs[1:]] + [(run, run) for run in material.runs]
    figure, grid = panels(len(pairs), height=4.4 if len(pairs) == 1 else 3.5)
    numbers: dict[str, Any] = {}
    findings = []
    for (first, second), axes in zip(pairs, grid, strict=True):
        batches = (raw for raw, _ in material.batches(first, material.clouds, SAMPLES))
        alignment = layer_cka(first.task.encoder, second.task.encoder, batches)
        numbers |= {
            f"{first.name}/layers": alignment.rows,
            f"{first.name}/with {second.name}": alignment.values,
        }
        image = _draw(axes, alignment)
        if first is second:
            axes.set_title(f"{first.name} with itself")
        else:
            axes.set(title="between runs", xlabel=second.name, ylabel=first.name)
            findings.append(f"{alignment.values[-1, -1]:.2f} with that of {second.name}")
    figure.colorbar(image, ax=grid, label="CKA", shrink=0.7)
    return Exhibit(
        figure,
        "Each cell compares two layers: 1 if they arrange the samples alike, up to rotation and scale, and "
        "0 if they are unrelated. Between a fine-tuned run and its encoder, a bright diagonal means that "
        f"pretraining survived. It is estimated from {min(SAMPLES, len(material.clouds))} samples.",
        numbers,
        f"The last layer of {material.run.name} has a CKA of {', '.join(findings)}." if findings else "",
    )


def _draw(axes: Axes, alignment: Alignment) -> QuadMesh:
    values, rows, columns = alignment
    image = axes.pcolormesh(
        np.arange(len(columns)), np.arange(len(rows)), values, cmap=COLORMAP, vmin=0, vmax=1
    )
    for axis, names in ((axes.xaxis, columns), (axes.yaxis, rows)):
        ticks = evenly(len(names), 14)
        axis.set_ticks(ticks, [names[tick] for tick in ticks], rotation=90 * (axis is axes.xaxis), size=8)
    if max(values.shape) <= 7:
        for (row, column), value in np.ndenumerate(values.numpy()):
            color = "black" if value > 0.6 else "white"
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", size=7.5, color=color)
    axes.set_aspect("equal")
    return image
