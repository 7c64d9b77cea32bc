"""A segmenter's labels on the scans, and its IoU for each class."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ...models.placement import strays
from ...training.text import counted, label, listed
from ..exhibit import Exhibit
from ..labelling import Labelling
from ..material import EXAMPLES, Material, NotApplicable, class_of, file_of
from ..plot import Plot, legend
from ..runs import ShownRun
from ..scene import MAX_POINTS, SCENE_POINTS, Frame, Group, Scene, View, rgb, thinned
from ..style import CLASS_COLORS, COLORS, PALE

SCENES = 3
WRONG, UNSCORED, RARE = "#E8112D", "#59626E", "#F2E6D9"
BARS = 24  # in a panel


def on_scans(material: Material) -> Exhibit:
    labellings, scans = material.segmenters(), material.scans
    indices = [index for index in material.examples if index < len(scans)]
    indices = (indices or list(range(len(scans))))[: SCENES if material.scenes else EXAMPLES]
    shown = {index: _shown_points(material, index) for index in indices}
    truth = next(iter(labellings.values())).true
    sources = [truth, *(labelling.predicted for labelling in labellings.values())]
    codes = np.concatenate([source[index][rows] for source in sources for index, (_, rows) in shown.items()])
    palette = _palette(codes)

    groups = []
    numbers: dict[str, Any] = {"names": scans.names[indices]}
    for number, (index, (points, rows)) in enumerate(shown.items()):
        numbers |= {f"points {number}": points, f"true {number}": truth[index][rows]}
        for run, labelling in labellings.items():
            views = _views(points, rows, truth[index], labelling.predicted[index], palette)
            groups.append(Group(_title(material, run, index), views))
            numbers[f"{run.name}/predicted {number}"] = labelling.predicted[index][rows]

    key = {material.point_class(code): palette[code] for code in palette}
    if len(palette) < len(np.unique(codes[codes >= 0])):
        key["rarer classes"] = RARE
    reading = "The scans have no labels to compare with, so the prediction stands alone."
    if labelled := [truth[index] for index in indices if (truth[index] >= 0).any()]:
        key |= {"right": PALE, "wrong": WRONG}
        reading = "The errors are the points whose predicted class is not their true one."
        if any((true < 0).any() for true in labelled):
            key["not scored"] = UNSCORED
            reading += " Points with no label, or an ignored one, are not scored."
    if any(len(rows) < len(truth[index]) for index, (_, rows) in shown.items()):
        most = max(len(rows) for _, rows in shown.values())
        reading += f" A view draws up to {most:,} points; the number under it counts those left out too."
    return Exhibit(Scene(groups, legend=key, scans=material.scenes, in_rows=True), reading, numbers)


def _shown_points(material: Material, index: int) -> tuple[np.ndarray, np.ndarray]:
    """The points that are drawn, and their rows. A stray one would shrink all others to a dot."""
    points = material.scans.batch(np.array([index])).points
    rows = np.flatnonzero(~strays(points)[0].numpy())
    rows = rows[thinned(len(rows), SCENE_POINTS if material.scenes else MAX_POINTS)]
    return points[0].numpy()[rows], rows


def _palette(codes: np.ndarray) -> dict[int, str]:
    """A colour for each of the most frequent codes."""
    present, counts = np.unique(codes[codes >= 0], return_counts=True)
    frequent = present[np.argsort(-counts, kind="stable")[: len(CLASS_COLORS)]]
    return dict(zip(sorted(frequent.tolist()), CLASS_COLORS, strict=False))


def _paint(codes: np.ndarray, palette: dict[int, str]) -> np.ndarray:
    present, places = np.unique(codes, return_inverse=True)
    return np.array([rgb(UNSCORED if code < 0 else palette.get(code, RARE)) for code in present])[places]


def _views(
    points: np.ndarray, rows: np.ndarray, true: np.ndarray, predicted: np.ndarray, palette: dict[int, str]
) -> list[View]:
    def view(title: str, colors: np.ndarray, note: str = "") -> View:
        return View(title, [Frame(points, colors, note)])

    prediction = view("prediction", _paint(predicted[rows], palette), counted(len(predicted), "point"))
    if not (known := true >= 0).any():
        return [prediction]
    wrong = known & (true != predicted)
    verdicts = np.where(known, wrong, -1)[rows]
    return [
        view("truth", _paint(true[rows], palette), f"{known.sum():,} labelled"),
        prediction,
        view("errors", _paint(verdicts, {0: PALE, 1: WRONG}), f"{wrong.sum() / known.sum():.1%} wrong"),
    ]


def _title(material: Material, run: ShownRun, index: int) -> str:
    scans = material.scans
    title = file_of(scans, index)
    if category := class_of(scans, index):
        title = f"{label(category)}, {title}"
    if material.scenes and scans.sizes[index] < scans.whole_sizes[index]:
        title = f"the middle of {title}"
    return f"{run.name}: {title}" if len(material.runs) > 1 else title


def scored(material: Material) -> dict[ShownRun, Labelling]:
    labellings = material.segmenters()
    if not all(labelling.scores for labelling in labellings.values()):
        raise NotApplicable("no point has a label")
    return labellings


def by_class(material: Material) -> Exhibit:
    ious: dict[ShownRun, dict[int, float]] = {}
    numbers: dict[str, Any] = {}
    means = []
    for run, labelling in scored(material).items():
        assert labelling.scores
        classes = labelling.scores["per_class"]
        ious[run] = {int(code): entry["iou"] for code, entry in classes.items()}
        numbers |= {
            f"{run.name}/classes": list(ious[run]),
            f"{run.name}/iou": list(ious[run].values()),
            f"{run.name}/points": [entry["points"] for entry in classes.values()],
        }
        means.append(f"{labelling.scores['miou']:.1%} for {run.name}")
    codes = np.array(sorted({code for own in ious.values() for code in own}))
    parts = np.array_split(codes, -(-len(codes) // max(1, BARS // len(ious))))
    height = len(parts[0]) * (0.1 + 0.16 * len(ious))
    return Exhibit(
        Plot([partial(_draw_bars, material, ious, part.tolist()) for part in parts], (2.0, height)),
        "A class's IoU is the points that have it and were given it, as a share of those that have it or "
        "were given it. Each class counts the same in the mean, however few points it has.",
        numbers,
        f"The mean is {listed(means)}.",
    )


def _draw_bars(
    material: Material, ious: dict[ShownRun, dict[int, float]], codes: list[int], axes: Axes
) -> None:
    thickness = 0.8 / len(ious)
    for number, (run, own) in enumerate(ious.items()):
        places = np.arange(len(codes)) - 0.4 + (number + 0.5) * thickness
        values = [100 * own.get(code, 0) for code in codes]
        bars = axes.barh(places, values, thickness, color=COLORS[material.runs.index(run)], label=run.name)
        texts = [f"{value:.1f}" if code in own else "" for code, value in zip(codes, values, strict=True)]
        axes.bar_label(bars, texts, padding=2, size=8)
    axes.set_yticks(range(len(codes)), [material.point_class(code) for code in codes], size=8)
    axes.set(xlabel="IoU (%)", xlim=(0, 100), ylim=(len(codes) - 0.5, -0.5))
    axes.grid(axis="x")
    if len(material.runs) > 1:
        legend(axes, axes.containers)
