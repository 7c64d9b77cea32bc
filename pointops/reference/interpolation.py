"""Inverse-distance interpolation."""

import torch
from torch import Tensor

from .._views import compute_type
from .arithmetic import power_of
from .grouping import gather
from .neighbors import knn


def interpolate(
    query: Tensor,
    points: Tensor,
    features: Tensor,
    k: int = 3,
    *,
    power: float = 1,
    eps: float = 0,
    lengths: Tensor | None = None,
    ptr: Tensor | None = None,
    query_lengths: Tensor | None = None,
    query_ptr: Tensor | None = None,
) -> Tensor:
    """See :func:`pointops.interpolate`."""
    dtype = compute_type(query, points, features)
    idx, dist2 = knn(
        query, points, k, lengths=lengths, ptr=ptr, query_lengths=query_lengths, query_ptr=query_ptr
    )
    found = idx >= 0
    distance = power_of(torch.where(found, dist2, 0).to(dtype), 0.5) + eps
    # Relative to the nearest neighbour's, no weight overflows. Neighbours at zero distance share them all.
    apart = distance > 0
    ratio = torch.where(apart, distance[..., :1] / torch.where(apart, distance, 1), 1)
    weights = found * power_of(torch.where(found, ratio, 1), power)
    total = weights.sum(-1, keepdim=True)
    weights = weights / torch.where(total > 0, total, 1)
    return (weights[..., None] * gather(features.to(dtype), idx)).sum(-2).to(features.dtype)
