"""Which classes are taken for which: of samples for a classifier, and of points for a segmenter."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from torch import Tensor

from ...models import Segmenter
from ...models.analysis import confusion_matrix
from ...training.text import label
from ..exhibit import Exhibit
from ..material import Material
from ..plot import Plot
from .segmentation import scored

MAX_CLASSES = 60
NARROW_CLASSES = 10  # so many fit a phone
NUMBERED_CLASSES = 41  # the cells of a larger matrix have no room for their numbers
SMALL = 2.3, 2.3
OTHERS = "(all others)"


class Matrix(NamedTuple):
    names: list[str]
    shares: np.ndarray
    counts: Tensor
    named: int  # if this is less than there are names, the last stands for all other classes


def make(material: Material) -> Exhibit:
    classes, targets, predicted = _answers(material)
    matrix = _matrix(classes, targets, predicted, MAX_CLASSES)
    noun = "points" if isinstance(material.run.task, Segmenter) else "samples"
    finding = f"{material.run.name} gets {(predicted == targets).sum():,} of {len(targets):,} {noun} right."
    between = (matrix.shares * (1 - np.eye(len(matrix.names))))[: matrix.named, : matrix.named]
    mentioned: list[int] = []
    if between.any():
        worst = np.argwhere(between == between.max())
        true, called = (label(matrix.names[number]) for number in worst[0])
        mentioned = [classes.index(matrix.names[number]) for number in worst[0]]
        lead = (
            "Its worst confusion" if len(worst) == 1 else f"One of its {len(worst)} equally worst confusions"
        )
        finding += f" {lead}: {between.max():.1%} of {true} is called {called}."
    if len(matrix.names) <= NARROW_CLASSES + 1:
        plot = Plot([partial(_draw, matrix, 14)], SMALL)
    else:
        few = _matrix(classes, targets, predicted, NARROW_CLASSES, mentioned)
        side = min(7.8, 0.26 * len(matrix.names))
        plot = Plot([partial(_draw, matrix, 20)], (side, side), Plot([partial(_draw, few, 14)], SMALL))
    return Exhibit(
        plot,
        f"Each row shows where the {noun} of one class went, in percent, so a perfect model fills only the "
        "diagonal. The colours follow a square root, to keep rare mistakes visible.",
        {"matrix": matrix.shares, "classes": matrix.names, "counts": matrix.counts},
        finding,
    )


def _answers(material: Material) -> tuple[list[str], Tensor, Tensor]:
    """The classes, and the numbers of the true and the predicted ones."""
    run = material.run
    if not isinstance(run.task, Segmenter):
        return material.classifier(run).classes, material.targets(run), material.answers(run)[0]
    labelling = scored(material)[run]
    true, predicted = np.concatenate(labelling.true), np.concatenate(labelling.predicted)
    codes, numbers = torch.from_numpy(np.stack([true, predicted])[:, true >= 0]).unique(return_inverse=True)
    return [material.point_class(code) for code in codes.tolist()], numbers[0], numbers[1]


def _matrix(
    classes: list[str], targets: Tensor, predicted: Tensor, most: int, wanted: Sequence[int] = ()
) -> Matrix:
    """Of more than `most` classes, it names the `wanted` and then those with the most mistakes."""
    shown, others = torch.cat([targets, predicted]).unique(), []
    if len(shown) > most:
        wrong = predicted != targets
        errors = torch.bincount(torch.cat([targets[wrong], predicted[wrong]]), minlength=len(classes))
        errors[list(wanted)] = errors.max() + 1
        shown = shown[errors[shown].argsort(descending=True, stable=True)[:most]].sort().values
        others = [OTHERS]
    names = [classes[number] for number in shown] + others
    place = torch.full((len(classes),), len(shown)).index_put((shown,), torch.arange(len(shown)))
    shares = confusion_matrix(place[targets], place[predicted], len(names)).numpy()
    return Matrix(names, shares, torch.bincount(place[targets], minlength=len(names)), len(shown))


def _draw(matrix: Matrix, longest: int, axes: Axes) -> None:
    size, percent = len(matrix.names), 100 * matrix.shares
    ticks, labels = np.arange(size), [label(name, longest) for name in matrix.names]
    image = axes.pcolormesh(
        ticks, ticks, np.ma.masked_less(percent, 0.05), cmap="Blues", norm=PowerNorm(0.5, 0, 100)
    )
    axes.set_xticks(ticks, labels, rotation=90, size=8)
    axes.set_yticks(ticks, labels, size=8)
    axes.set(aspect="equal", xlabel="predicted class", ylabel="true class", ylim=(size - 0.5, -0.5))
    axes.spines[:].set_visible(True)
    if matrix.named < size:
        axes.set_title(f"{matrix.named} often confused classes")
    if size > NUMBERED_CLASSES:
        bar = axes.inset_axes((1.02, 0.2, 0.02, 0.6))
        axes.figure.colorbar(image, cax=bar, label="share of the true class (%)", ticks=[0, 5, 25, 50, 100])
        return
    for row, column in np.argwhere(percent >= 0.05):
        share = percent[row, column]
        style = {"color": "white" if share > 40 else "black", "size": 7.5}
        axes.text(column, row, f"{share:.0f}" if share >= 1 else "<1", style, ha="center", va="center")
