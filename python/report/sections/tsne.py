"""The features of the largest classes, laid out in a plane."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from ...models.analysis import tsne
from ...models.analysis.tsne import MIN_SAMPLES
from ...training import inference
from ..exhibit import Exhibit
from ..material import Material, NotApplicable, class_of, title_of
from ..plot import Plot, legend
from ..style import BLUE, CLASS_COLORS, GRID, MARKERS, PAPER

SAMPLES = 400
CLASSES = len(MARKERS)


def make(material: Material) -> Exhibit:
    clouds, chosen = material.clouds, np.arange(len(material.clouds))
    if clouds.labels is not None:
        chosen = chosen[np.isin(clouds.labels, material.largest_classes[:CLASSES])]
    if len(chosen := chosen[:SAMPLES]) < MIN_SAMPLES:
        raise NotApplicable("the data has too few samples")
    numbers: dict[str, Any] = {"names": clouds.names[chosen]}
    groups = []
    if clouds.labels is not None:
        labels = clouds.labels[chosen]
        numbers["classes"] = [class_of(clouds, index) for index in chosen.tolist()]
        groups = [(title_of(clouds, chosen[labels == own][0]), labels == own) for own in np.unique(labels)]

    panels = []
    for run in material.runs:
        features = inference.features(run.task.encoder, clouds.subset(chosen), material.devices)
        numbers[f"{run.name}/positions"] = positions = tsne(features).numpy()
        panels.append(partial(_draw, run.name, positions, groups))
    which = f" of the {CLASSES} largest classes" if groups and len(material.largest_classes) > CLASSES else ""
    return Exhibit(
        Plot(panels, (3.1, 3.1)),
        f"Each mark is one of {len(chosen)} samples{which}, placed near those with similar features. The "
        "sizes of groups and the gaps between them mean nothing.",
        numbers,
    )


def _draw(title: str, positions: np.ndarray, groups: list[tuple[str, np.ndarray]], axes: Axes) -> None:
    axes.set(title=title, xticks=[], yticks=[], box_aspect=1)
    axes.margins(0.12)
    axes.set_aspect("equal", "datalim")
    axes.spines[:].set(visible=True, color=GRID)
    if groups:
        _draw_classes(axes, positions, groups)
        legend(axes, handlelength=1)
    else:
        axes.plot(*positions.T, "o", color=BLUE, alpha=0.7, markeredgewidth=0)


def _draw_classes(axes: Axes, positions: np.ndarray, groups: list[tuple[str, np.ndarray]]) -> None:
    halo = [withStroke(linewidth=2.5, foreground=PAPER)]
    room, named = np.ptp(positions, axis=0).max() * np.array([0.28, 0.07]), np.zeros((0, 2))
    for (name, members), color, marker in zip(groups, CLASS_COLORS, MARKERS, strict=False):
        own = positions[members]
        axes.plot(*own.T, marker, color=color, alpha=0.85, markeredgewidth=0, markersize=5, label=name)
        central = own[np.linalg.norm(own - own[:, None], axis=2).sum(1).argmin()]
        if (abs(named - central) > room).any(1).all():  # where names would overlap, the legend must do
            named = np.vstack([named, central])
            axes.annotate(
                name, central, (0, 13), textcoords="offset points", ha="center", size=8, path_effects=halo
            )
