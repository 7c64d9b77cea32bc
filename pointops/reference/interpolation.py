"""Inverse-distance interpolation."""

import torch
from torch import Tensor

from .._views import compute_type
from .arithmetic import distance_power
from .grouping import gather
from .neighbors import knn


def interpolate(
    query: Tensor,
    points: Tensor,
    features: Tensor,
    k: int = 3,
    *,
    power: float = 1,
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
    weights = (idx >= 0) / (distance_power(torch.where(idx < 0, 1, dist2).to(dtype), power) + 1e-8)
    total = weights.sum(-1, keepdim=True)
    weights = weights / torch.where(total > 0, total, 1)
    return (weights[..., None] * gather(features.to(dtype), idx)).sum(-2).to(features.dtype)
