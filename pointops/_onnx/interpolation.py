"""Inverse-distance interpolation."""

from .graph import Size, Value, compute_type, where
from .grouping import gather
from .neighbors import knn


def interpolate(
    query: Value,
    points: Value,
    features: Value,
    k: Size,
    power: float,
    lengths: Value | None,
    ptr: Value | None,
    query_lengths: Value | None,
    query_ptr: Value | None,
    eps: float = 0.0,
) -> list[Value]:
    dist2, idx = knn(query, points, k, lengths, ptr, query_lengths, query_ptr)
    dtype = compute_type(query, points, features)
    distance = dist2.cast(dtype).sqrt() + eps
    # Relative to the nearest neighbour's, no weight overflows. Neighbours at zero distance share them all.
    ratio = where(distance > 0, distance.slice(0, 1, -1) / distance, 1)
    weights = where(idx < 0, 0, ratio**power)
    weights = weights / weights.sum(-1, keep=True).at_least(1)
    mixed = weights.unsqueeze(-2) @ gather(features, idx, 0).cast(dtype)
    return [mixed.squeeze(-2).cast(features.dtype), idx, dist2]
