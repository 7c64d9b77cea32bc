"""Whether the classifier needs the patches that it attends to."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from torch import Tensor

from ...models.analysis import faithfulness
from ...models.analysis.faithfulness import SHARES
from ..exhibit import Exhibit
from ..material import Material, NotApplicable
from ..plot import Plot, legend, line_style
from ..style import BLUE, GREY, VERMILION

SAMPLES = 512


def make(material: Material) -> Exhibit:
    if material.run not in material.transformers():
        raise NotApplicable(f"the backbone of {material.run.name} is not a transformer")
    model, targets = (
        material.classifier(material.run),
        material.targets(material.run).to(material.devices.device),
    )
    curves = faithfulness(
        model,
        ((raw, targets[rows]) for raw, rows in material.batches(material.run, material.clouds, SAMPLES)),
    )
    most, chance, least = (curve[SHARES.index(0.5)] for curve in curves.values())
    return Exhibit(
        Plot([partial(_draw, curves)], (2.7, 2.4)),
        f"Patches are taken from {material.amount(SAMPLES)} in the order of their attention, "
        "averaged over the blocks. Attention is a faithful explanation as far as its curve falls below the "
        "random one. If the least attended fall below it too, losing a whole region is part of the harm.",
        {"shares": SHARES, **curves},
        f"Without the most attended half of the patches, {material.run.name} scores {most:.1%}; without a "
        f"random half, {chance:.1%}; without the least attended half, {least:.1%}.",
    )


def _draw(curves: dict[str, Tensor], axes: Axes) -> None:
    for number, (name, color) in enumerate(zip(curves, (VERMILION, GREY, BLUE), strict=True)):
        style = line_style(number, len(curves), color)
        axes.plot(100 * np.array(SHARES), 100 * curves[name].numpy(), label=name, clip_on=False, **style)
    axes.set(xlabel="patches removed (%)", ylabel="accuracy (%)", ylim=(0, 100))
    axes.grid(axis="y")
    legend(axes, title="removed first")
