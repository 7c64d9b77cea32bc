"""Searches of packed clouds as edges ``(2, E)``, for ``torch_cluster`` and for PyG's operators."""

import torch
from torch import Tensor

import pointops

from .._views import check_choice, check_count
from ._shared import check_rank


def as_rows(name: str, points: Tensor) -> Tensor:
    """Untracked floating-point ``(N, D)``, also from ``(N,)``."""
    if isinstance(points, Tensor) and points.dim() == 1:
        points = points[:, None]
    check_rank(name, points, "(N, D)")
    return points.detach() if points.is_floating_point() else points.double()


def neighbors(
    x: Tensor,
    y: Tensor,
    k: int,
    ptr_x: Tensor | None,
    ptr_y: Tensor | None,
    r: float | None = None,
    cosine: bool = False,
) -> Tensor:
    """Up to ``k`` rows of ``x`` for each row of ``y``, then -1: the nearest, or the first within ``r``."""
    is_graph = x is y  # One tensor on both sides lets the kernels build one tree.
    x = _searched("x", x, cosine)
    y = x if is_graph else _searched("y", y, cosine)
    k = min(k, x.shape[0])
    if r is None:
        return pointops.knn(y, x, k, ptr=ptr_x, query_ptr=ptr_y).idx
    return pointops.ball_query(y, x, r, k, ptr=ptr_x, query_ptr=ptr_y).idx


def _searched(name: str, points: Tensor, cosine: bool) -> Tensor:
    points = as_rows(name, points)
    # Between unit vectors, distance rises as the cosine falls.
    return points / points.norm(dim=1, keepdim=True) if cosine else points


def nearest_rows(x: Tensor, y: Tensor, ptr_x: Tensor | None, ptr_y: Tensor | None) -> Tensor:
    """The nearest row of ``y`` to each row of ``x``."""
    idx = neighbors(as_rows("y", y), as_rows("x", x), 1, ptr_y, ptr_x).flatten()
    if len(idx) < len(x) or (idx < 0).any():
        raise ValueError("each point of x must be finite, and have a finite point of y in its cloud")
    return idx


def edges(idx: Tensor, k: int, loop: bool = True, flow: str = "target_to_source") -> Tensor:
    """The (query, neighbour) pairs of the slots that are not -1; the reverse for the other flow.

    Without ``loop`` the lists hold up to ``k + 1``, and each loses its query's own index or else its last.
    """
    check_choice("flow", flow, ("source_to_target", "target_to_source"))
    check_count("k", k)
    order = 1 if flow == "target_to_source" else -1
    queries = torch.arange(idx.shape[0], device=idx.device).unsqueeze(1)
    if not loop and torch.equal(idx[:, :1], queries):
        idx, loop = idx[:, 1:], True
    if loop and idx.numel() and int(idx[:, -1].amin()) >= 0:  # every list is full
        return torch.stack([queries.expand_as(idx), idx][::order]).flatten(1)
    kept = idx >= 0
    if not loop:
        kept &= idx != queries
    counts = kept.sum(1)
    if idx.shape[1] > k:
        kept[:, k].logical_and_(counts <= k)
        counts.clamp_max_(k)
    neighbors = idx.masked_select(kept)
    return torch.stack([torch.repeat_interleave(counts, output_size=neighbors.numel()), neighbors][::order])
