"""What was logged during training."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ...training.text import label
from ..exhibit import Exhibit
from ..material import Material, NotApplicable
from ..plot import Plot, legend, line_style
from ..runs import ShownRun
from ..scene import evenly
from ..style import COLORS, GREY

NOT_DRAWN = {"epoch", "step", "seconds", "clouds_per_second", "data_wait"}
TITLES = {
    "accuracy": "training accuracy",
    "cka": "CKA to the pretrained encoder",
    "contrastive": "contrastive loss",
    "global": "global contrastive loss",
    "local": "local contrastive loss",
    "lr": "learning rate",
    "position": "Chamfer error of positions",
    "reconstruction": "reconstruction loss",
    "spread": "spread of queries (0 is collapse)",
    "validation_instance_miou": "validation instance mIoU",
    "validation_miou": "validation mIoU",
}


class Curve(NamedTuple):
    run: ShownRun
    name: str
    color: str
    epochs: np.ndarray
    values: np.ndarray


def make(material: Material) -> Exhibit:
    plots: dict[str, list[Curve]] = {}
    numbers: dict[str, Any] = {}
    for run, color in zip(material.runs, COLORS, strict=False):
        history = run.history()
        series = {key: np.array([row.get(key, np.nan) for row in history]) for row in history for key in row}
        numbers |= {f"{run.name}/{key}": values for key, values in series.items()}
        layers = [key for key in series if key.startswith("cka_")]
        for key in (key for key in series if key not in NOT_DRAWN and key not in layers):
            title = (
                f"{run.description.task.replace('_', ' ')} loss"
                if key == "loss"
                else TITLES.get(key, label(key).replace("_", " "))
            )
            plots.setdefault(title, []).append(Curve(run, run.name, color, series["epoch"], series[key]))
        shown = [layers[number] for number in evenly(len(layers), 6)]
        for key, shade in zip(shown, COLORS, strict=False):
            curve = Curve(run, label(key[4:]).replace("_", " "), shade, series["epoch"], series[key])
            plots.setdefault(f"CKA of {run.name}, by layer", []).append(curve)
    if not plots:
        raise NotApplicable("no run has logged an epoch")

    titles = sorted(plots, key=lambda title: title == TITLES["lr"])
    panels = [partial(_draw, title, plots[title], len(material.runs) > 1) for title in titles]
    reading = ["Losses and training accuracy are means over each epoch's augmented batches."]
    if any(map(_frozen_epochs, material.runs)):
        reading.append("The upright dotted line marks where the backbone was unfrozen.")
    if TITLES["cka"] in plots:
        reading.append("A CKA of 1 means that the layers are as they were pretrained.")
    if TITLES["local"] in plots:
        reading.append("If the local loss drops to 0 early, positions leak.")
    return Exhibit(Plot(panels, (2.7, 1.8)), " ".join(reading), numbers)


def _frozen_epochs(run: ShownRun) -> int:
    """After how many epochs the backbone began to train; 0 if it always or never did."""
    frozen = run.description.options.get("unfreeze_epoch") or 0
    return frozen if frozen < len(run.history()) else 0


def _draw(title: str, curves: list[Curve], named: bool, axes: Axes) -> None:
    for number, (run, name, color, epochs, values) in enumerate(curves):
        style = line_style(number, len(curves), color, marked=len(epochs) <= 10)
        axes.plot(epochs, values, label=name, **style)
        if frozen := _frozen_epochs(run):
            axes.axvline(frozen + 0.5, color=GREY, linestyle=":", linewidth=1)
    axes.set(title=title, xlabel="epoch")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.grid(axis="y")
    if named or len(curves) > 1:
        legend(axes)
