"""The covariance of neighbourhoods in plain torch, for the gradient of normals and for their reference."""

import torch
from torch import Tensor

# As in csrc/common/normals.h.
THINNEST = 2.0**-40
LEVEL = 2.0**-10


def spread_of(neighbors: Tensor, found: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For ``neighbors (..., k, 3)``, of which ``found (..., k)`` marks the real ones: their offsets from
    their mean, the sum of those offsets' outer products over its trace, and that trace, or one for zero."""
    found = found.unsqueeze(-1)
    offsets = torch.where(found, neighbors - neighbors[..., :1, :], 0)
    mean = offsets.sum(-2, keepdim=True) / found.sum(-2, keepdim=True).clamp(min=1)
    offsets = torch.where(found, offsets - mean, 0)
    trace = offsets.square().sum((-2, -1), keepdim=True)
    trace = torch.where(trace > 0, trace, 1)
    return offsets, offsets.mT @ offsets / trace, trace
