"""kNN and ball query."""

import math

from .graph import END, INT64, Size, Value, arange, compute_type, constant, either, where
from .layout import Batch
from .pruning import LEAST_POINTS, LEAST_QUERIES, pruned_scan
from .scanning import Select, first, nearest, scan


def _marked(dist2: Value, idx: Value, limit: float) -> list[Value]:
    found = dist2 < limit
    return [dist2 if limit == math.inf else where(found, dist2, math.inf), where(found, idx, -1)]


def search_few(
    query: Value, points: Value, dim: int, k: Size, limit: float = math.inf, select: Select = nearest
) -> list[Value]:
    """``dist2`` and ``idx``, ``(B, M, k)``, of padded batches, by a full scan."""
    dist2, idx = scan(query, points, dim, k, limit, select)
    return _marked(dist2, idx, limit)


def search(
    queries: Batch, clouds: Batch, k: Size, limit: float = math.inf, select: Select = nearest
) -> list[Value]:
    """The same, but pruned if the clouds turn out to be large when the graph runs."""
    query, points = queries.points, clouds.points
    task = query, points, clouds.dim, k, limit, select
    if clouds.dim > 3 or queries.most_rows < LEAST_QUERIES or clouds.most_rows < LEAST_POINTS:
        return search_few(*task)
    large = (query.size(1) >= LEAST_QUERIES) & (points.size(1) >= LEAST_POINTS) & (query.size(0) * k > 0)
    dist2, idx = either(large, lambda: pruned_scan(*task), lambda: scan(*task))
    return _marked(dist2, idx, limit)


def repeat_first(slots: Value, idx: Value) -> Value:
    return where(idx < 0, slots.slice(0, 1, -1), slots)


def batches(query: Value, points: Value, *ragged: Value | None) -> tuple[Batch, Batch]:
    lengths, ptr, query_lengths, query_ptr = ragged
    dtype = compute_type(query, points)
    return Batch(query, query_lengths, query_ptr, dtype), Batch(points, lengths, ptr, dtype)


def knn(
    query: Value,
    points: Value,
    k: Size,
    lengths: Value | None,
    ptr: Value | None,
    query_lengths: Value | None,
    query_ptr: Value | None,
    exclude_self: bool = False,
    forest: Value | None = None,
) -> list[Value]:
    queries, clouds = batches(query, points, lengths, ptr, query_lengths, query_ptr)
    dist2, idx = search(queries, clouds, k + 1 if exclude_self else k)
    dist2, idx = queries.rows(dist2), queries.rows(clouds.indices(idx))
    if not exclude_self:
        return [dist2, idx]
    own = idx.slice(0, -1, -1).equals(arange(idx.size(-2)).unsqueeze(1))
    passed = own.cast(INT64).apply("CumSum", -1) > 0
    return [where(passed, slots.slice(1, END, -1), slots.slice(0, -1, -1)) for slots in (dist2, idx)]


def ball_query(
    query: Value,
    points: Value,
    radius: float,
    k: Size,
    order: str,
    pad: str,
    lengths: Value | None,
    ptr: Value | None,
    query_lengths: Value | None,
    query_ptr: Value | None,
    forest: Value | None = None,
) -> list[Value]:
    queries, clouds = batches(query, points, lengths, ptr, query_lengths, query_ptr)
    select = first if order == "index" else nearest
    dist2, idx = search(queries, clouds, k, radius * radius, select)
    if pad == "first":
        dist2, idx = repeat_first(dist2, idx), repeat_first(idx, idx)
    return [queries.rows(dist2), queries.rows(clouds.indices(idx))]


def build_forest(points: Value, lengths: Value | None, ptr: Value | None) -> Value:
    """A graph has no use for an Index's trees. No search reads this, so the exporter removes it."""
    return constant([])
