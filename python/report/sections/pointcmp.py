"""PointCMP's dominant tokens, and the similarities that its global loss works on."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from torch import Tensor

from ...models import PointCMP
from ...models.analysis import dominant_points, pair_similarities
from ..exhibit import Exhibit
from ..material import Material, NotApplicable
from ..plot import Plot
from ..runs import ShownRun
from ..scene import Frame, Scene, evenly, frame
from ..style import BLUE, GREY, INK, VERMILION
from .examples import example_groups, example_numbers

SAMPLES = 512


def _models(material: Material) -> dict[ShownRun, PointCMP]:
    if models := {run: run.task for run in material.runs if isinstance(run.task, PointCMP)}:
        return models
    raise NotApplicable("no run is a PointCMP pretraining")


def dominant_tokens(material: Material) -> Exhibit:
    models = _models(material)
    times = evenly(max(model.encoder.cutting.frames for model in models.values()), 16)
    by_run, numbers = {}, example_numbers(material)
    for run, model in models.items():
        points = material.points(run, material.clouds, material.examples)
        result = dominant_points(model, points)
        frames: list[list[Frame]] = [[] for _ in points]
        for clip, time in np.ndindex(len(points), len(times)):
            at = clip, min(times[time], points.shape[1] - 1)  # a shorter clip stays at its last frame
            cloud, dominant, masked = points[at], result.dominant[at], result.masked[at].float().mean()
            note = "masked segment" if masked == 1 else f"{masked:.0%} masked" if masked else ""
            frames[clip].append(frame((cloud[dominant], VERMILION), (cloud[~dominant], GREY), note=note))
        by_run[run] = frames
        numbers |= {
            f"{run.name}/{name}": part for name, part in {"points": points, **result._asdict()}.items()
        }
    steps, legend = [str(time + 1) for time in times], {"dominant": VERMILION, "other": GREY}
    return Exhibit(
        Scene(example_groups(material, by_run), "frame", steps, legend=legend),
        "Each video's middle clip. Dominant tokens are those most like the clip's global token, and each "
        "point shows its nearest token. By default, pretraining "
        "masks the segment that holds most of them.",
        numbers,
    )


def similarities(material: Material) -> Exhibit:
    models = _models(material)
    if len(material.clouds) < 2:
        raise NotApplicable("the data has too few samples")
    numbers: dict[str, Any] = {}
    findings, panels = [], []
    for run, model in models.items():
        pairs = pair_similarities(model, (raw for raw, _ in material.batches(run, material.clouds, SAMPLES)))
        for (name, values), color in zip(pairs.items(), (BLUE, GREY, VERMILION), strict=True):
            numbers[f"{run.name}/{name}"] = values
            title = f"{run.name}: {name}" if len(material.runs) > 1 else name
            panels.append(partial(_histogram, title, values, color))
        means = ", ".join(f"{name} {values.mean():.2f}" for name, values in pairs.items())
        findings.append(f"Mean similarities in {run.name}: {means}.")
    return Exhibit(
        Plot(panels, (2.7, 1.8)),
        "A clip's global token is compared with its own masked prediction (positive), with those of other "
        "videos (negative), and with itself without its principal channels (hard negative); dashes mark the "
        "means. Positives should lie well to the right of negatives. Hard negatives still teach something as "
        "long as they lie between the two.",
        numbers,
        " ".join(findings),
    )


def _histogram(title: str, values: Tensor, color: str, axes: Axes) -> None:
    counts, edges = np.histogram(values.clamp(-1, 1), 50, (-1, 1))
    axes.stairs(100 * counts / len(values), edges, fill=True, color=color)
    axes.axvline(values.mean().item(), color=INK, linestyle="--", linewidth=1)
    axes.set(title=title, xlabel="cosine similarity", ylabel="share of the pairs (%)")
    axes.grid(axis="y")
