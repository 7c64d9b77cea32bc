"""How well each layer's features separate the classes."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes

from ...data import Batch, Clouds
from ...data.splits import stratified
from ...models.analysis import accuracy_by_layer, layer_features
from ...training.text import listed
from ..exhibit import Exhibit
from ..material import Material, NotApplicable
from ..plot import Plot, legend, line_style
from ..runs import ShownRun
from ..scene import evenly
from ..style import COLORS

SAMPLES = 1000  # to fit on, and to test on
MAX_CLASSES = 100


def make(material: Material) -> Exhibit:
    train, test = _split(material)
    results: dict[ShownRun, dict[str, float]] = {}
    numbers: dict[str, Any] = {}
    for run in material.layered():
        results[run] = scores = accuracy_by_layer(
            *_features(material, run, train), *_features(material, run, test)
        )
        numbers |= {f"{run.name}/layers": list(scores), f"{run.name}/accuracy": list(scores.values())}
    first, of = next(iter(results)), "crops of " if material.scenes else ""
    return Exhibit(
        Plot([partial(_draw, material.runs, results)], (2.7, 2.4)),
        f"A linear probe is fitted to each layer's pooled tokens on {of}{len(train):,} samples and scored "
        f"on {of}{len(test):,} others.",
        numbers,
        _finding(first.name, results[first]),
    )


def _features(
    material: Material, run: ShownRun, clouds: Clouds
) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
    """Each layer's features, and the labels."""
    labels: list[torch.Tensor] = []

    def batches() -> Iterator[Batch]:
        for raw, owners in material.batches(run, clouds):
            labels.append(torch.tensor(np.asarray(clouds.labels)[owners]))
            yield raw

    return layer_features(run.task.encoder, batches()), torch.cat(labels)


def _finding(name: str, scores: dict[str, float]) -> str:
    top = f"{max(scores.values()):.1%}"
    best = [layer for layer, score in scores.items() if f"{score:.1%}" == top]
    if len(best) == 1:
        return f"The best layer of {name} is {best[0]}, at {top}."
    return f"The best layers of {name} tie at {top}: {listed(best)}."


def _draw(runs: list[ShownRun], results: dict[ShownRun, dict[str, float]], axes: Axes) -> None:
    layers = list(dict.fromkeys(layer for scores in results.values() for layer in scores))
    for run, scores in results.items():
        style = line_style(runs.index(run), len(runs), COLORS[runs.index(run)])
        places = [layers.index(layer) for layer in scores]
        axes.plot(places, 100 * np.array(list(scores.values())), label=run.name, **style)
    ticks = evenly(len(layers), 14)
    axes.set_xticks(ticks, [layers[tick] for tick in ticks], rotation=45, ha="right", rotation_mode="anchor")
    axes.set(xlabel="layer", ylabel="accuracy of a linear probe (%)")
    axes.grid(axis="y")
    legend(axes)


def _split(material: Material) -> tuple[Clouds, Clouds]:
    """Samples of the largest classes: from the data's two parts if their classes agree, else two halves."""
    labels, train, test = material.labels(), material.training, material.clouds
    if (
        train is None
        or train.classes != test.classes
        or np.isin(labels, np.asarray(train.labels)).mean() < 0.5
    ):
        half = stratified(labels, 0.5, seed=0, ties=test.ties)
        train, test = test.subset(np.flatnonzero(half)), test.subset(np.flatnonzero(~half))
    train, test = (
        part.subset(
            np.flatnonzero(np.isin(np.asarray(part.labels), material.largest_classes[:MAX_CLASSES]))[:SAMPLES]
        )
        for part in (train, test)
    )
    if len(np.unique(np.asarray(train.labels))) < 2 or not len(test):
        raise NotApplicable("the data has too few samples or classes to fit a probe")
    return train, test
