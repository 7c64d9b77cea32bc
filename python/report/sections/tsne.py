"""The features of the largest classes, laid out in a plane."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from ...models.analysis import tsne
from ...models.analysis.tsne import MIN_SAMPLES
from ...training import inference
from ..exhibit import Exhibit
from ..material import Material, NotApplicable, class_of, title_of
from ..style import BLUE, MARKERS, panels

SAMPLES = 400
CLASSES = len(MARKERS)
# Paul Tol's "muted" colours, which are safe for colour blindness, and black.
COLORS = (
    "#332288",
    "#CC6677",
    "#117733",
    "#DDCC77",
    "#88CCEE",
    "#882255",
    "#44AA99",
    "#999933",
    "#AA4499",
    "k",
)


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

    figure, grid = panels(len(material.runs), height=5.4 if len(material.runs) < 3 else 4.1)
    for run, axes in zip(material.runs, grid, strict=True):
        features = inference.features(run.task.encoder, clouds.subset(chosen), material.devices)
        numbers[f"{run.name}/positions"] = positions = tsne(features).numpy()
        if groups:
            _draw_classes(axes, positions, groups)
        else:
            axes.plot(*positions.T, "o", color=BLUE, alpha=0.7, markeredgewidth=0)
        axes.set(title=run.name, xticks=[], yticks=[], box_aspect=1)
        axes.set_aspect("equal", "datalim")
        axes.spines[:].set(visible=True, color="#D5DAE0")
    if groups:
        names = [name for name, _ in groups]
        figure.legend(
            grid[0].lines, names, loc="outside lower center", ncols=3 if max(map(len, names)) > 12 else 5
        )
    return Exhibit(
        figure,
        f"Each mark is one of {len(chosen)} "
        f"samples{f' of the {len(groups)} largest classes' if groups else ''}, placed near those with "
        "similar features. Tight, separate groups mean that the features tell them apart. The sizes of "
        "groups and the gaps between them mean nothing.",
        numbers,
    )


def _draw_classes(axes: Axes, positions: np.ndarray, groups: list[tuple[str, np.ndarray]]) -> None:
    halo = [withStroke(linewidth=2.5, foreground="white")]
    room, named = np.ptp(positions, axis=0).max() * np.array([0.22, 0.05]), np.zeros((0, 2))
    for (name, members), color, marker in zip(groups, COLORS, MARKERS, strict=False):
        own = positions[members]
        axes.plot(*own.T, marker, color=color, alpha=0.85, markeredgewidth=0, markersize=5.5)
        central = own[np.linalg.norm(own - own[:, None], axis=2).sum(1).argmin()]
        if (abs(named - central) > room).any(1).all():  # where names would overlap, the legend must do
            named = np.vstack([named, central])
            axes.annotate(
                name, central, (0, 13), textcoords="offset points", ha="center", size=8, path_effects=halo
            )
