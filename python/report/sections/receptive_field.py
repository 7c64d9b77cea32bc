"""The patches that one patch's final feature depends on."""

import torch

from ...models.analysis import receptive_field, spread_to_points
from ..exhibit import Exhibit
from ..material import Material
from ..scene import Scale, Scene, frame, rgb
from ..style import VERMILION
from .examples import example_numbers, example_views

SCALE = Scale(
    "gradient norm, relative to the strongest other patch",
    {0.125: "≤ ⅛", 0.25: "¼", 0.5: "½", 1: "1"},
    "Blues",
)
PATCHES = 3
DIRECTIONS = 32


def make(material: Material) -> Exhibit:
    encoders = material.transformers()
    patches = range(min(PATCHES, *(encoder.backbone.config.num_patches for encoder in encoders.values())))
    views, numbers = [], example_numbers(material)
    for run, encoder in encoders.items():
        points = material.points(run, material.clouds, material.examples)
        centers = encoder.backbone.patchify(points)[0]
        fields = torch.stack(
            [
                torch.stack([receptive_field(encoder, cloud, patch, DIRECTIONS) for patch in patches])
                for cloud in points
            ]
        )  # (B, patches, G)
        chosen = torch.eye(*fields.shape[1:]).to(fields).expand_as(fields)
        others = fields * (1 - chosen)
        colors = SCALE.colors(
            spread_to_points(others / others.amax(2, keepdim=True).clamp(min=1e-30), centers, points)
        )
        colors[spread_to_points(chosen, centers, points).bool().cpu().numpy()] = rgb(VERMILION)
        outside = others.square().sum(2) / fields.square().sum(2).clamp(min=1e-30)
        frames = [
            [frame((cloud, paint[patch]), note=f"{shares[patch]:.1%} from others") for patch in patches]
            for cloud, paint, shares in zip(points, colors, outside, strict=True)
        ]
        views += example_views(material, run, frames)
        numbers |= {f"{run.name}/points": points, f"{run.name}/centers": centers, f"{run.name}/field": fields}
    steps = [str(patch + 1) for patch in patches]
    return Exhibit(
        Scene(views, len(material.examples), "patch", steps, SCALE, {"chosen patch": VERMILION}),
        "Dark patches change the chosen patch's final feature most. Under each shape is the share of the "
        "squared gradient that falls outside the chosen patch. A model that reconstructs tends to draw on "
        "neighbouring and symmetric parts, and one that classifies on the whole shape.",
        numbers,
    )
