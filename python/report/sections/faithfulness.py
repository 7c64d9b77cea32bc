"""Whether the classifier needs the patches that it attends to."""

import numpy as np

from ...models.analysis import faithfulness
from ...models.analysis.faithfulness import SHARES
from ..exhibit import Exhibit
from ..material import Material, NotApplicable
from ..style import BLUE, GREY, MARKERS, VERMILION, panels

SAMPLES = 512


def make(material: Material) -> Exhibit:
    if material.run not in material.transformers():
        raise NotApplicable("the backbone is not a transformer")
    model, targets = (
        material.classifier(material.run),
        material.targets(material.run).to(material.devices.device),
    )
    curves = faithfulness(
        model,
        ((raw, targets[rows]) for raw, rows in material.batches(material.run, material.clouds, SAMPLES)),
    )
    figure, (axes,) = panels(1, height=3.6)
    for (name, curve), color, marker in zip(curves.items(), (VERMILION, GREY, BLUE), MARKERS, strict=False):
        axes.plot(
            100 * np.array(SHARES), 100 * curve.numpy(), marker=marker, color=color, label=name, clip_on=False
        )
    axes.set(xlabel="patches removed (%)", ylabel="accuracy (%)", ylim=(0, 100))
    axes.grid(axis="y")
    axes.legend(title="removed first", alignment="left")
    most, chance, least = (curve[SHARES.index(0.5)] for curve in curves.values())
    return Exhibit(
        figure,
        f"Patches are taken from {min(SAMPLES, len(targets))} samples in the order of their attention, "
        "averaged over the blocks. Attention is a faithful explanation as far as its curve falls below the "
        "random one. If the least attended fall below it too, losing a whole region is part of the harm.",
        {"shares": SHARES, **curves},
        f"Without the most attended half of the patches, {material.run.name} scores {most:.1%}; without a "
        f"random half, {chance:.1%}; without the least attended half, {least:.1%}.",
    )
