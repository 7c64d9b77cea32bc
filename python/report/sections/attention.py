"""Attention painted on shapes, and how far it reaches."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from ...models.analysis import attention_distance, attention_maps, spread_to_points
from ..exhibit import Exhibit
from ..material import Material
from ..scene import Scale, Scene, evenly, frame
from ..style import COLORS, GREY, panels
from .examples import example_numbers, example_views

SCALE = Scale("attention, as a multiple of an even share", {0.25: "≤ ¼", 0.5: "½", 1: "1", 2: "2", 4: "≥ 4"})
DISTANCE_SAMPLES = 512


def on_shapes(material: Material) -> Exhibit:
    blocks = evenly(max(encoder.backbone.config.depth for encoder in material.transformers().values()))
    views, numbers, readings = [], example_numbers(material), {}
    for run, encoder in material.transformers().items():
        points = material.points(run, material.clouds, material.examples)
        maps = attention_maps(encoder, points)
        attention = maps.per_patch()
        colors = SCALE.colors(spread_to_points(attention * maps.weights.shape[-1], maps.centers, points))
        frames = [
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
        views += example_views(material, run, frames)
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
        Scene(views, len(material.examples), "block", steps, SCALE),
        " ".join(readings.values()) + " One flat colour means that the block reads the whole shape evenly.",
        numbers,
    )


def distances(material: Material) -> Exhibit:
    encoders = material.transformers()
    figure, grid = panels(len(encoders), height=3.3, sharey=True)
    numbers: dict[str, np.ndarray] = {}
    for (run, encoder), axes, color in zip(encoders.items(), grid, COLORS, strict=False):
        batches = (raw for raw, _ in material.batches(run, material.clouds, DISTANCE_SAMPLES))
        values, even = (part.numpy() for part in attention_distance(encoder, batches))
        numbers |= {f"{run.name}/distance": values, f"{run.name}/even": even}
        depth, heads = values.shape
        blocks = np.arange(1, depth + 1)
        places = blocks[:, None] + (np.arange(heads) - (heads - 1) / 2) * 0.5 / heads
        axes.plot(blocks, values.mean(1), color=GREY, label="mean of the heads")
        axes.plot(places.ravel(), np.sort(values).ravel(), "o", color=color, label="one head")
        axes.axhline(even.item(), color=GREY, linestyle="--", linewidth=1, label="even attention")
        axes.set(title=run.name, xlabel="block", xlim=(0.5, depth + 0.5))
        axes.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
        axes.grid(axis="y")
    grid[0].set(ylabel="mean attention distance", ylim=(0, 1.15 * max(map(np.max, numbers.values())) or 1))
    grid[0].legend(loc="lower right")
    own = numbers[f"{material.run.name}/distance"]
    return Exhibit(
        figure,
        "Each dot is how far one head looks: the distance between patch centres, weighted by attention and "
        f"averaged over {min(DISTANCE_SAMPLES, len(material.clouds))} of the samples, in the units of the "
        "preprocessed cloud. Low heads work locally, like a convolution; high ones read the whole shape.",
        numbers,
        f"The heads of {material.run.name} reach from {own.min():.2f}, in block {own.min(1).argmin() + 1}, "
        f"to {own.max():.2f}, in block {own.max(1).argmax() + 1}.",
    )
