"""k nearest neighbours."""

import math

import torch
from torch import Tensor

from ._forest import Forest, forest_of
from ._index import Index, searched
from ._library import define_differentiable, needs_reference, run_reference
from ._native import Launch
from ._search import RAGGED, differentiate_search, query_and_points, save_search, search
from ._views import Clouds, check_count, exceeds, with_batch_axis
from .results import Neighbors


def _search_others(
    launch: Launch, queries: Clouds, source: Clouds, k: int, forest: Forest | None
) -> tuple[Tensor, Tensor]:
    """Finds one neighbour more, then drops the query's own row, which duplicates may have pushed anywhere."""
    data, shape = queries["data"], source["data"].shape
    if data.shape != shape:
        raise ValueError(
            f"exclude_self needs query and points of one shape, got {tuple(data.shape)} and {tuple(shape)}"
        )
    if source["lengths"] is None and source["ptr"] is None and exceeds(k + 1, source["rows"]):
        raise ValueError(
            f"with exclude_self, k must be below the number of points, {source['rows']}, got {k}"
        )
    found_dist2, found_idx = search(launch, queries, source, k + 1, forest=forest)
    dist2 = data.new_empty(size=(*shape[:-1], k))
    idx = torch.empty_like(dist2, dtype=torch.int64)
    launch(
        "drop_self",
        data,
        lists=math.prod(shape[:-1]),
        rows=source["rows"],
        k=k,
        found_idx=found_idx,
        found_dist2=found_dist2,
        idx=idx,
        dist2=dist2,
    )
    return dist2, idx


def _run(
    launch: Launch,
    query: Tensor,
    points: Tensor,
    k: int,
    lengths: Tensor | None,
    ptr: Tensor | None,
    query_lengths: Tensor | None,
    query_ptr: Tensor | None,
    exclude_self: bool = False,
    forest: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    queries, source = query_and_points(query, points, lengths, ptr, query_lengths, query_ptr)
    check_count("k", k, source)
    trees = None if forest is None else forest_of(source, forest)
    if exclude_self:
        return _search_others(launch, queries, source, k, trees)
    return search(launch, queries, source, k, forest=trees)


_op = define_differentiable(
    f"knn(Tensor query, Tensor points, SymInt k, {RAGGED}, bool exclude_self=False, Tensor? forest=None) "
    "-> (Tensor dist2, Tensor idx)",
    _run,
    save_search,
    differentiate_search,
)


def knn(
    query: Tensor,
    points: Tensor | Index,
    k: int,
    *,
    exclude_self: bool = False,
    lengths: Tensor | None = None,
    ptr: Tensor | None = None,
    query_lengths: Tensor | None = None,
    query_ptr: Tensor | None = None,
) -> Neighbors:
    """The exact ``k`` nearest points to each query, nearest first. Ties go to the lowest index.

    Args:
        query: ``(B, M, D)`` with optional ``query_lengths``, or ``(M, D)`` with optional ``query_ptr``.
        points: ``(B, N, D)`` with optional ``lengths``, or ``(N, D)`` with optional ``ptr``, or an ``Index``.
        exclude_self: point i is no neighbour of query i. Other points at the same place still are.

    Returns:
        ``idx`` and differentiable ``dist2``, ``(B, M, k)`` or ``(M, k)``, padded with -1 and inf. They
        have a batch axis if either input has.
    """
    if (
        isinstance(points, Index)
        and exclude_self is False
        and lengths is ptr is query_lengths is query_ptr is None
    ):
        found = points._nearest_at_once(query, k)
        if found is not None:
            return found
        del found  # from the locals below
    points, lengths, ptr, forest = searched(query, points, lengths, ptr)
    if needs_reference(query=query, points=points):
        del forest
        return run_reference(knn, locals())
    query = with_batch_axis(query, points, query_ptr)
    dist2, idx = _op(query, points, k, lengths, ptr, query_lengths, query_ptr, exclude_self, forest)
    return Neighbors(idx, dist2)
