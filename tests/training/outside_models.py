"""A backbone and a pretraining method as another package would define them."""

from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from pointops.models import Backbone, Method, Tokens, register
from torch import nn

import pointops


@dataclass
class BallsConfig:
    width: int = 16
    balls: int = 8


@register("balls")
class Balls(Backbone):
    options: ClassVar = {"balls": BallsConfig}

    def __init__(self, config, channels):
        super().__init__(config, channels)
        self.width = config.width
        self.layer, self.norm = nn.Linear(3 + channels, config.width), nn.BatchNorm1d(config.width)

    def forward(self, points, cls=False):
        centers, _, idx = pointops.patchify(points[..., :3], self.config.balls, 8)
        features = self.layer(pointops.gather(points, idx)).relu().amax(2)
        return Tokens(centers, self.norm(features.flatten(0, 1)).view_as(features))


@dataclass
class UprightConfig:
    weight: float = 1.0


@register("upright")
class Upright(Method):
    """Tell which clouds were turned upside down."""

    options: ClassVar = {"upright": UprightConfig}

    def __init__(self, encoder, config):
        super().__init__(encoder)
        self.config, self.head = config, nn.Linear(encoder.dim, 1)

    def loss(self, views):
        points = views[0].joined()
        turned = (torch.rand(len(points), 1, device=points.device) < 0.5).float()
        logits = self.head(self.encoder.encode(points * (1 - 2 * turned[..., None])))
        return {"loss": self.config.weight * F.binary_cross_entropy_with_logits(logits, turned)}
