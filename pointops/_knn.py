"""k nearest neighbours."""

from torch import Tensor

from ._library import define_differentiable, needs_reference, run_reference
from ._native import Launch
from ._search import RAGGED, differentiate_search, query_and_points, save_search, search
from ._views import check_count
from .results import Neighbors


def _run(
    launch: Launch, query: Tensor, points: Tensor, k: int, *ragged: Tensor | None
) -> tuple[Tensor, Tensor]:
    queries, source = query_and_points(query, points, *ragged)
    check_count("k", k, source)
    return search(launch, queries, source, k)


_op = define_differentiable(
    f"knn(Tensor query, Tensor points, SymInt k, {RAGGED}) -> (Tensor dist2, Tensor idx)",
    _run,
    save_search,
    differentiate_search,
)


def knn(
    query: Tensor,
    points: Tensor,
    k: int,
    *,
    lengths: Tensor | None = None,
    ptr: Tensor | None = None,
    query_lengths: Tensor | None = None,
    query_ptr: Tensor | None = None,
) -> Neighbors:
    """The exact ``k`` nearest points to each query, nearest first. Ties go to the lowest index.

    Args:
        query: ``(B, M, D)`` with optional ``query_lengths``, or ``(M, D)`` with optional ``query_ptr``.
        points: ``(B, N, D)`` with optional ``lengths``, or ``(N, D)`` with optional ``ptr``.

    Returns:
        ``idx`` and differentiable ``dist2``, ``(B, M, k)`` or ``(M, k)``, padded with -1 and inf.
    """
    if needs_reference(query=query, points=points):
        return run_reference(knn, locals())
    dist2, idx = _op(query, points, k, lengths, ptr, query_lengths, query_ptr)
    return Neighbors(idx, dist2)
