"""Neighbours within a radius."""

from torch import Tensor

from ._library import define_differentiable, needs_reference, run_reference
from ._native import Launch
from ._search import RAGGED, differentiate_search, query_and_points, save_search, search, squared_radius
from ._views import check_choice, check_count
from .results import Neighbors


def _run(
    launch: Launch,
    query: Tensor,
    points: Tensor,
    radius: float,
    k: int,
    order: str,
    pad: str,
    *ragged: Tensor | None,
) -> tuple[Tensor, Tensor]:
    queries, source = query_and_points(query, points, *ragged)
    check_count("k", k)
    check_choice("order", order, ("index", "nearest"))
    check_choice("pad", pad, ("none", "first"))
    return search(launch, queries, source, k, squared_radius(radius), order == "index", pad == "first")


_op = define_differentiable(
    "ball_query(Tensor query, Tensor points, float radius, SymInt k, str order, str pad, "
    f"{RAGGED}) -> (Tensor dist2, Tensor idx)",
    _run,
    save_search,
    differentiate_search,
)


def ball_query(
    query: Tensor,
    points: Tensor,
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
    if needs_reference(query=query, points=points):
        return run_reference(ball_query, locals())
    dist2, idx = _op(query, points, radius, k, order, pad, lengths, ptr, query_lengths, query_ptr)
    return Neighbors(idx, dist2)
