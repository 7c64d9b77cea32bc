"""The patches that one patch's final feature depends on."""

import torch

from ...models.analysis import receptive_field, spread_to_points
from ...training.text import listed
from ..exhibit import Exhibit
from ..material import Material
from ..scene import Scale, Scene, frame, rgb
from ..style import VERMILION
from .examples import example_groups, example_numbers

SCALE = Scale(
    "gradient norm, relative to the chosen patch's own",
    {0.003: "≤ 0.3%", 0.03: "3%", 0.3: "≥ 30%"},
)
PATCHES = 3
DIRECTIONS = 32


def make(material: Material) -> Exhibit:
    encoders = material.transformers()
    patches = range(min(PATCHES, *(encoder.backbone.config.num_patches for encoder in encoders.values())))
    frames, numbers, findings = {}, example_numbers(material), []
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
            spread_to_points(
                others / (fields * chosen).sum(2, keepdim=True).clamp(min=1e-30), centers, points
            )
        )
        colors[spread_to_points(chosen, centers, points).bool().cpu().numpy()] = rgb(VERMILION)
        outside = others.square().sum(2) / fields.square().sum(2).clamp(min=1e-30)
        frames[run] = [
            [frame((cloud, paint[patch]), note=f"{shares[patch]:.1%} from others") for patch in patches]
            for cloud, paint, shares in zip(points, colors, outside, strict=True)
        ]
        findings.append(f"{outside.mean():.1%} in {run.name}")
        numbers |= {f"{run.name}/points": points, f"{run.name}/centers": centers, f"{run.name}/field": fields}
    steps = [str(patch + 1) for patch in patches]
    return Exhibit(
        Scene(example_groups(material, frames), "patch", steps, SCALE, {"chosen patch": VERMILION}),
        "The brighter a patch, the more it changes the chosen patch's final feature. All views share one "
        "scale. Under each is the share of the squared gradient that falls on other patches.",
        numbers,
        f"On average over these views, other patches account for {listed(findings)}.",
    )
