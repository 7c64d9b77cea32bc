"""What was logged during training."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.ticker import MaxNLocator

from ..exhibit import Exhibit
from ..material import Material, NotApplicable
from ..runs import ShownRun
from ..scene import evenly
from ..style import COLORMAP, COLORS, legend, panels
from ..text import label

NOT_DRAWN = {"epoch", "step", "seconds", "clouds_per_second", "data_wait"}
TITLES = {
    "accuracy": "training accuracy",
    "cka": "CKA to the pretrained encoder",
    "contrastive": "contrastive loss",
    "global": "global contrastive loss",
    "local": "local contrastive loss",
    "lr": "learning rate",
    "position": "Chamfer error of predicted positions",
    "reconstruction": "reconstruction loss",
    "spread": "spread of the queries (0 is collapse)",
}


class Curve(NamedTuple):
    run: ShownRun
    name: str
    color: Any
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
                f"{run.description.task} loss"
                if key == "loss"
                else TITLES.get(key, label(key).replace("_", " "))
            )
            plots.setdefault(title, []).append(Curve(run, run.name, color, series["epoch"], series[key]))
        shown = [layers[number] for number in evenly(len(layers), 6)]
        for key, shade in zip(shown, colormaps[COLORMAP](np.linspace(0, 0.85, len(shown))), strict=True):
            curve = Curve(run, label(key[4:]).replace("_", " "), shade, series["epoch"], series[key])
            plots.setdefault(f"CKA of {run.name}, by layer", []).append(curve)
    if not plots:
        raise NotApplicable("no run has logged an epoch")

    figure, grid = panels(len(plots), height=2.7)
    unfrozen = False
    for title, axes in zip(sorted(plots, key=lambda title: title == TITLES["lr"]), grid, strict=True):
        for run, name, color, epochs, values in plots[title]:
            axes.plot(epochs, values, color=color, label=name, marker="o" if len(epochs) <= 10 else "")
            if 0 < (frozen := run.description.options.get("unfreeze_epoch") or 0) < len(epochs):
                axes.axvline(frozen + 0.5, color="0.55", linestyle=":", linewidth=1)
                unfrozen = True
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.grid(axis="y")
        if len(material.runs) > 1 or len(plots[title]) > 1:
            legend(axes, fontsize=8)
    return Exhibit(
        figure,
        "Losses and training accuracy are means over each epoch's augmented batches."
        + " The dotted line marks where the backbone was unfrozen." * unfrozen
        + " CKA falls as fine-tuning overwrites what was pretrained." * (TITLES["cka"] in plots)
        + " A local loss that drops to 0 early means that positions leak." * (TITLES["local"] in plots),
        numbers,
    )
