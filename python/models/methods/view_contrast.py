"""Our addition to PointCMP: a clip, and each of its segments, must pick out its own second view.

The paper's losses compare a clip only with itself, so they can be met by whatever tells clips apart,
such as a person's build. What the augmentation changes between two views is of no use here.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def cosines(queries: Tensor, keys: Tensor) -> Tensor:
    """(..., Q, C) and (..., K, C) -> (..., Q, K), in float32: a low temperature magnifies rounding."""
    with torch.autocast(queries.device.type, enabled=False):
        return F.normalize(queries.float(), dim=-1) @ F.normalize(keys.float(), dim=-1).mT


def projection_head(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, inputs, bias=False), nn.BatchNorm1d(inputs), nn.ReLU(), nn.Linear(inputs, outputs)
    )


class ViewContrast(nn.Module):
    def __init__(self, inputs: int, dim: int, temperature: float) -> None:
        super().__init__()
        self.clip_head, self.segment_head = projection_head(inputs, dim), projection_head(inputs, dim)
        self.temperature = temperature

    def forward(self, features: Tensor) -> Tensor:
        """The loss for each segment's mean features (2 B, L, C): all first views, then all second ones."""
        clips, segments = self.clip_head(features.amax(1)), self.segment_head(features.flatten(0, 1))
        return self._find_partners(clips) + self._find_partners(segments)

    def _find_partners(self, rows: Tensor) -> Tensor:
        """Each row must pick out, among all others, the one at its place in the other half."""
        numbers = torch.arange(len(rows), device=rows.device)
        logits = (cosines(rows, rows) / self.temperature).masked_fill(numbers[:, None] == numbers, -torch.inf)
        return F.cross_entropy(logits, numbers.roll(len(rows) // 2))
