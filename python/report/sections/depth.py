"""How well each layer's features separate the classes."""

from typing import Any

import numpy as np
import torch

from ...data import Clouds
from ...data.splits import stratified
from ...models.analysis import accuracy_by_layer, layer_features
from ..exhibit import Exhibit
from ..material import Material, NotApplicable
from ..style import COLORS, MARKERS, legend, panels

SAMPLES = 1000  # to fit on, and to test on
MAX_CLASSES = 100


def make(material: Material) -> Exhibit:
    train, test = _split(material)
    figure, (axes,) = panels(1, height=3.6)
    numbers: dict[str, Any] = {}
    for run, color, marker in zip(material.runs, COLORS, MARKERS, strict=False):
        (fitted, train_labels), (tested, test_labels) = (
            (
                layer_features(run.task.encoder, (raw for raw, _ in material.batches(run, part))),
                torch.tensor(part.labels),
            )
            for part in (train, test)
        )
        scores = accuracy_by_layer(fitted, train_labels, tested, test_labels)
        axes.plot(
            list(scores), 100 * np.array(list(scores.values())), marker=marker, color=color, label=run.name
        )
        numbers |= {f"{run.name}/layers": list(scores), f"{run.name}/accuracy": list(scores.values())}
    axes.set_ylabel("accuracy of a linear probe (%)")
    axes.tick_params(axis="x", rotation=90 * (len(axes.get_xticks()) > 7))
    axes.grid(axis="y")
    legend(axes)
    layers, accuracies = (numbers[f"{material.run.name}/{name}"] for name in ("layers", "accuracy"))
    return Exhibit(
        figure,
        f"A linear probe is fitted to each layer's pooled tokens on {len(train):,} "
        f"samples and scored on {len(test):,} others. Where the curve "
        "flattens, later layers add little.",
        numbers,
        f"The best layer of {material.run.name} is {layers[np.argmax(accuracies)]}, "
        f"at {max(accuracies):.1%}.",
    )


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
