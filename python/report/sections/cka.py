"""How alike the layers are, within each run and between the first and the others."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ...models.analysis import Alignment, layer_cka
from ...models.analysis.cka import MIN_BATCH
from ...training.text import listed
from ..exhibit import Exhibit
from ..material import Material, NotApplicable
from ..plot import Plot
from ..scene import evenly
from ..style import COLORMAP

SAMPLES = 256
SIZE = 2.05, 2.05


def make(material: Material) -> Exhibit:
    if material.input_count(SAMPLES) < MIN_BATCH:
        raise NotApplicable("the data has too few samples")
    runs = material.layered()
    forms = {run.description.options.get("pstnet", {}).get("form") for run in runs if run.description.video}
    if len(forms - {None}) > 1:
        raise NotApplicable("the two forms of PSTNet take clips of different lengths")
    pairs = [(runs[0], other) for other in runs[1:]] + [(run, run) for run in runs]
    numbers: dict[str, Any] = {}
    panels, findings = [], []
    for first, second in pairs:
        batches = (raw for raw, _ in material.batches(first, material.clouds, SAMPLES))
        alignment = layer_cka(first.task.encoder, second.task.encoder, batches)
        numbers |= {
            f"{first.name}/layers": alignment.rows,
            f"{first.name}/with {second.name}": alignment.values,
        }
        panels.append(partial(_draw, first.name, second.name, alignment))
        if first is not second:
            findings.append(f"{alignment.values[-1, -1]:.2f} with that of {second.name}")
    reading = (
        "Each cell compares two layers: 1 if they arrange the samples alike, up to rotation and scale, and "
        f"0 if they are unrelated. It is estimated from {material.amount(SAMPLES)}."
    )
    if not findings:
        return Exhibit(Plot(panels, SIZE), reading, numbers)
    return Exhibit(
        Plot(panels, SIZE),
        f"{reading} Between two runs, a bright diagonal means that matching layers are alike.",
        numbers,
        f"The last layer of {runs[0].name} has a CKA of {listed(findings)}.",
    )


def _draw(first: str, second: str, alignment: Alignment, axes: Axes) -> None:
    values, rows, columns = alignment
    image = axes.pcolormesh(
        np.arange(len(columns)), np.arange(len(rows)), values, cmap=COLORMAP, vmin=0, vmax=1
    )
    for axis, names in ((axes.xaxis, columns), (axes.yaxis, rows)):
        ticks = evenly(len(names), 14)
        axis.set_ticks(ticks, [names[tick] for tick in ticks], size=8)
    axes.tick_params(axis="x", rotation=90)
    if max(values.shape) <= 6:
        for (row, column), value in np.ndenumerate(values.numpy()):
            color = "black" if value > 0.6 else "white"
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", size=7.5, color=color)
    other = "itself" if first == second else second
    title = f"{first} with {other}" if len(first + other) <= 22 else f"{first}\nwith {other}"
    axes.set(aspect="equal", title=title, xlabel=second, ylabel=first)
    axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.04, 1)), ticks=[0, 1])
