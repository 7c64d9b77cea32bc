"""The small PointNet that turns each patch into one token."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .linear import for_onnx, linear

CACHED_POINTS = 4096  # so many points' features stay in a processor's cache from one layer to the next


def max_over_points(features: Tensor) -> Tensor:
    """(P, K, C) -> (P, C). As channels-last pooling it is vectorised on CPU, which `Tensor.max` is not."""
    if for_onnx():
        return features.amax(1)
    return F.max_pool2d(features[:, None].permute(0, 3, 1, 2), (1, features.shape[1])).flatten(1)


class PatchEmbedding(nn.Module):
    """Point-MAE's patch embedding, rearranged to do less work per point.

    The paper's layers are: 3 -> h, BatchNorm, ReLU, h -> 2h; concatenate [patch maximum, point];
    4h -> 4h, BatchNorm, ReLU, 4h -> width; maximum. Here the 4h -> 4h layer is split. Its pooled half
    runs once per patch. Its per-point half follows h -> 2h with nothing in between, so the two weights
    are multiplied first. Biases commute with a maximum and are added after it.
    """

    def __init__(self, hidden: int, width: int, channels: int = 0) -> None:
        super().__init__()
        self.lift = nn.Linear(3, hidden, bias=False)
        self.lift_norm = nn.BatchNorm1d(hidden)
        self.local = nn.Linear(hidden, 2 * hidden)
        self.mix = nn.Linear(4 * hidden, 4 * hidden, bias=False)
        self.mix_norm = nn.BatchNorm1d(4 * hidden)
        self.out = nn.Linear(4 * hidden, width)
        self.lift_channels = nn.Linear(channels, hidden, bias=False) if channels else None

    def forward(self, points: Tensor) -> Tensor:
        """Each patch's offsets from its centre and its channels, (B, G, K, 3 + C) -> (B, G, width)."""
        patches = points.flatten(0, 1)
        needs_whole_batch = self.lift_norm.training or self.mix_norm.training
        if needs_whole_batch or not points.is_cpu or torch.compiler.is_compiling():
            tokens = self._embed(patches)
        else:
            count = max(1, CACHED_POINTS // patches.shape[1])
            tokens = torch.cat([self._embed(some) for some in patches.split(count)])
        return tokens.view(*points.shape[:2], -1)

    def _embed(self, patches: Tensor) -> Tensor:
        """(P, K, 3 + C) -> (P, width)."""
        by_patch, rows = (*patches.shape[:2], -1), patches.flatten(0, 1)
        x = self.lift(rows[:, :3].contiguous())
        if self.lift_channels:
            x = x + self.lift_channels(rows[:, 3:])
        x = self.lift_norm(x).relu_().view(by_patch)  # (P, K, h)
        pooled = max_over_points(linear(x, self.local.weight)) + self.local.bias

        from_pooled, from_point = self.mix.weight.chunk(2, dim=1)
        shared = F.linear(pooled, from_pooled, from_point @ self.local.bias)  # (P, 4h)
        x = linear(x, from_point @ self.local.weight) + shared[:, None]
        x = self.mix_norm(x.flatten(0, 1)).relu_().view(by_patch)  # (P, K, 4h)

        return max_over_points(linear(x, self.out.weight)) + self.out.bias
