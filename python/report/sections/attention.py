"""Attention painted on shapes, and how far it reaches."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ...models.analysis import attention_distance, attention_maps, spread_to_points
from ..exhibit import Exhibit
from ..material import Material
from ..plot import Plot, legend
from ..scene import Scale, Scene, evenly, frame
from ..style import COLORS, GREY, INK
from .examples import example_groups, example_numbers

SCALE = Scale("attention, as a multiple of an even share", {0.25: "≤ ¼", 0.5: "½", 1: "1", 2: "2", 4: "≥ 4"})
DISTANCE_SAMPLES = 512


def on_shapes(material: Material) -> Exhibit:
    blocks = evenly(max(encoder.backbone.config.depth for encoder in material.transformers().values()))
    frames, numbers, readings = {}, example_numbers(material), {}
    for run, encoder in material.transformers().items():
        points = material.points(run, material.clouds, material.examples)
        maps = attention_maps(encoder, points)
        attention = maps.per_patch()
        colors = SCALE.colors(spread_to_points(attention * maps.weights.shape[-1], maps.centers, points))
        frames[run] = [
            [
                frame(
                    (cloud, paint[block]),
                    note=f"CLS keeps {max(0, 1 - shares[block].sum()):.0%}"
                    if maps.has_cls
                    else "from all patches",
                )
                if block < len(paint)
                else frame((cloud, GREY), note="no such block")
                for block in blocks
            ]
            for cloud, paint, shares in zip(points, colors, attention, strict=True)
        ]
        numbers |= {
            f"{run.name}/points": points,
            f"{run.name}/centers": maps.centers,
            f"{run.name}/attention": attention,
        }
        readings[maps.has_cls] = (
            "Bright patches are those that the CLS token attends to, averaged over the heads; under each "
            "shape is the share that it keeps for itself."
            if maps.has_cls
            else "Without a CLS token, bright patches are those that the other patches attend to most."
        )
    steps = [str(block + 1) for block in blocks]
    return Exhibit(
        Scene(example_groups(material, frames), "block", steps, SCALE),
        " ".join(readings.values()) + " One flat colour means that the block reads the whole shape evenly.",
        numbers,
    )


def distances(material: Material) -> Exhibit:
    results = {}
    numbers: dict[str, np.ndarray] = {}
    for run, encoder in material.transformers().items():
        batches = (raw for raw, _ in material.batches(run, material.clouds, DISTANCE_SAMPLES))
        values, even = (part.numpy() for part in attention_distance(encoder, batches))
        results[run] = values, even
        numbers |= {f"{run.name}/distance": values, f"{run.name}/even": even}
    top = 1.15 * max(map(np.max, numbers.values())) or 1
    panels = [
        partial(_draw_distances, run.name, COLORS[material.runs.index(run)], values, even.item(), top)
        for run, (values, even) in results.items()
    ]
    first, (own, _) = next(iter(results.items()))
    return Exhibit(
        Plot(panels),
        "Each dot is how far one head looks: the distance between patch centres, weighted by attention and "
        f"averaged over {material.amount(DISTANCE_SAMPLES)}, in the units of the preprocessed cloud. A head "
        "below the dashed line favours nearby patches, and one above it distant ones.",
        numbers,
        f"The heads of {first.name} reach from {own.min():.2f} to {own.max():.2f}.",
    )


def _draw_distances(title: str, color: str, values: np.ndarray, even: float, top: float, axes: Axes) -> None:
    depth, heads = values.shape
    blocks = np.arange(1, depth + 1)
    places = blocks[:, None] + (np.arange(heads) - (heads - 1) / 2) * 0.5 / heads
    axes.plot(blocks, values.mean(1), color=GREY, label="mean of heads")
    axes.plot(places.ravel(), np.sort(values).ravel(), "o", color=color, label="one head")
    axes.axhline(even, color=INK, linestyle="--", linewidth=1, label="even attention")
    axes.set(
        title=title, xlabel="block", ylabel="mean attention distance", xlim=(0.5, depth + 0.5), ylim=(0, top)
    )
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    axes.grid(axis="y")
    legend(axes)
