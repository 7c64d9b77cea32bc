"""Which classes are taken for which."""

import numpy as np
import torch
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from ...models.analysis import confusion_matrix
from ..exhibit import Exhibit
from ..material import Material
from ..text import label

MAX_CLASSES = 60


def make(material: Material) -> Exhibit:
    classes, targets = material.classifier(material.run).classes, material.targets(material.run)
    predicted = material.answers(material.run)[0]
    wrong = predicted != targets
    shown = torch.cat([targets, predicted]).unique()
    if crowded := len(shown) > MAX_CLASSES:
        errors = torch.bincount(torch.cat([targets[wrong], predicted[wrong]]), minlength=len(classes))
        shown = shown[errors[shown].argsort(descending=True, stable=True)[:MAX_CLASSES]].sort().values
    names = [classes[number] for number in shown] + ["(all others)"] * crowded
    place = torch.full((len(classes),), len(shown)).index_put((shown,), torch.arange(len(shown)))
    matrix = confusion_matrix(place[targets], place[predicted], len(names)).numpy()

    side = min(9.5, 4.2 + 0.115 * len(names))
    figure = Figure((side + 0.9, side), layout="constrained")
    axes, ticks = figure.subplots(), np.arange(len(names))
    image = axes.pcolormesh(ticks, ticks, 100 * matrix, cmap="Blues", norm=PowerNorm(0.5, 0, 100))
    labels = [label(name, 20) for name in names]
    axes.set_xticks(ticks, labels, rotation=90, size=8)
    axes.set_yticks(ticks, labels, size=8)
    axes.set(aspect="equal", xlabel="predicted class", ylabel="true class", ylim=(len(names) - 0.5, -0.5))
    axes.spines[:].set_visible(True)
    for row, column in np.argwhere(matrix >= (0.1 if len(names) > 20 else 0.005)):
        share = matrix[row, column]
        style = {"color": "white" if share > 0.4 else "black", "size": 5.5 if len(names) > 20 else 8}
        axes.text(column, row, f"{100 * share:.0f}", style, ha="center", va="center")
    figure.colorbar(image, label="share of the true class (%)", shrink=0.6, ticks=[0, 5, 10, 25, 50, 75, 100])

    finding = f"{material.run.name} gets {len(wrong) - wrong.sum():,} of {len(wrong):,} right."
    between = (matrix * (1 - np.eye(len(names))))[: len(shown), : len(shown)]
    if between.any():
        row, column = divmod(int(between.argmax()), len(shown))
        finding += f" Its worst confusion: {between.max():.0%} of {labels[row]} is called {labels[column]}."
    return Exhibit(
        figure,
        "Each row shows where the samples of one class went, in percent, so a perfect classifier fills "
        "only the diagonal. The colours follow a square root, to keep rare mistakes visible."
        + f" Only the {MAX_CLASSES} classes with the most mistakes are named."
        * crowded,
        {"matrix": matrix, "classes": names, "counts": torch.bincount(place[targets], minlength=len(names))},
        finding,
    )
