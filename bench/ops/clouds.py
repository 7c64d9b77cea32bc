"""A batch of clouds in each form that a peer wants, so that no peer is timed converting its input."""

import numpy as np
import torch
from torch import Tensor


class Clouds:
    def __init__(self, points: Tensor, lengths: Tensor | None = None) -> None:
        self.points, self.lengths = points.detach().contiguous(), lengths
        self.batch, self.size, self.dim = points.shape
        self.device = points.device
        self.counts = torch.full((self.batch,), self.size, device=self.device) if lengths is None else lengths
        self.mask = torch.arange(self.size, device=self.device) < self.counts[:, None]
        self.packed = self.points[self.mask]
        self.ptr = torch.cat([self.counts.new_zeros(1), self.counts.cumsum(0)])
        self.tensors = self.packed.split(self.counts.tolist())
        self.arrays: list[np.ndarray] = [cloud.numpy() for cloud in self.tensors] if points.is_cpu else []


def flat_indices(idx: Tensor, size: int) -> Tensor:
    """Per-cloud indices ``(B, ...)`` as rows of the flattened batch."""
    return idx + torch.arange(0, len(idx) * size, size, device=idx.device).view(-1, *[1] * (idx.ndim - 1))


def take(values: Tensor, idx: Tensor) -> Tensor:
    """``values[b, idx[b]]`` in plain torch."""
    rows = flat_indices(idx, values.shape[1]).flatten()
    return values.flatten(0, 1).index_select(0, rows).view(*idx.shape, values.shape[-1])
