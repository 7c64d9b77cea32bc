"""Neighbours within a radius."""

from torch import Tensor

from ._forest import forest_of
from ._index import Index, searched
from ._library import define_differentiable, needs_reference, run_reference
from ._native import Launch
from ._search import RAGGED, differentiate_search, query_and_points, save_search, search, squared_radius
from ._views import check_choice, check_count, with_batch_axis
from .results import Neighbors


def _run(
    launch: Launch,
    query: Tensor,
    points: Tensor,
    radius: float,
    k: int,
    order: str,
    pad: str,
    lengths: Tensor | None,
    ptr: Tensor | None,
    query_lengths: Tensor | None,
    query_ptr: Tensor | None,
    forest: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    queries, source = query_and_points(query, points, lengths, ptr, query_lengths, query_ptr)
    check_count("k", k)
    check_choice("order", order, ("index", "nearest"))
    check_choice("pad", pad, ("none", "first"))
    trees = None if forest is None else forest_of(source, forest)
    return search(launch, queries, source, k, squared_radius(radius), order == "index", pad == "first", trees)


_op = define_differentiable(
    "ball_query(Tensor query, Tensor points, float radius, SymInt k, str order, str pad, "
    f"{RAGGED}, Tensor? forest=None) -> (Tensor dist2, Tensor idx)",
    _run,
    save_search,
    differentiate_search,
)


def ball_query(
    query: Tensor,
    points: Tensor | Index,
    radius: float,
    k: int,
    *,
    order: str = "index",
    pad: str = "none",
    lengths: Tensor | None = None,
    ptr: Tensor | None = None,
    query_lengths: Tensor | None = None,
    query_ptr: Tensor | None = None,
) -> Neighbors:
    """Up to ``k`` points with ``dist2 < radius ** 2`` around each query. Shapes are those of ``knn``.

    Args:
        order: ``"index"`` keeps the first ``k`` by index, ``"nearest"`` the nearest ``k``.
        pad: spare slots are -1 and inf with ``"none"``, and repeat the first hit with ``"first"``.
            An empty ball is -1 and inf either way.
    """
    points, lengths, ptr, forest = searched(query, points, lengths, ptr)
    if needs_reference(query=query, points=points):
        del forest
        return run_reference(ball_query, locals())
    query = with_batch_axis(query, points, query_ptr)
    dist2, idx = _op(query, points, radius, k, order, pad, lengths, ptr, query_lengths, query_ptr, forest)
    return Neighbors(idx, dist2)
