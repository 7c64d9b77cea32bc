"""kNN by Manhattan distance."""

from typing import Any

import torch
from torch import Tensor

from .._group import group, group_backward
from .._library import define_differentiable, needs_reference, on_meta
from .._native import Launch
from .._search import query_and_points, save_search, search
from .._views import check_count, compute_type
from ..reference.layout import Batch
from ..reference.neighbors import scan


def _run(
    launch: Launch,
    query: Tensor,
    points: Tensor,
    k: int,
    lengths: Tensor | None,
    query_lengths: Tensor | None,
) -> tuple[Tensor, Tensor]:
    queries, source = query_and_points(query, points, lengths, None, query_lengths, None)
    check_count("k", k, source)
    return search(launch, queries, source, k, kernel="manhattan_search")


def _differentiate(ctx: Any, grad: Tensor, _: None) -> tuple[Tensor, Tensor]:
    query, points, idx = ctx.saved_tensors
    slopes = group(points.detach().to(grad.dtype), idx, query.detach()).sign_() * grad.unsqueeze(-1)
    want_query, want_points = ctx.needs_input_grad[:2]
    grad_points, grad_query, _ = group_backward(
        slopes, idx, None, points.shape[:-1], points.shape[-1], want_points, want_query, False
    )
    return grad_query, grad_points


_op = define_differentiable(
    "manhattan_knn(Tensor query, Tensor points, SymInt k, Tensor? lengths, Tensor? query_lengths) "
    "-> (Tensor distances, Tensor idx)",
    _run,
    save_search,
    _differentiate,
)


def _manhattan(a: Tensor, b: Tensor) -> Tensor:
    total = (a[..., 0] - b[..., 0]).abs()
    for axis in range(1, a.shape[-1]):
        total = total + (a[..., axis] - b[..., axis]).abs()
    return total


def brute_force(
    query: Tensor, points: Tensor, k: int, *, lengths: Tensor | None, query_lengths: Tensor | None
) -> tuple[Tensor, Tensor]:
    """``manhattan_knn`` for a device without kernels."""
    _op(*on_meta((query, points, k, lengths, query_lengths)))  # checks the arguments
    dtype = compute_type(query, points)
    query, points = query.to(dtype), points.to(dtype)
    queries, source = Batch(query.detach(), query_lengths, None), Batch(points.detach(), lengths, None)
    idx = scan(queries.points, source.points, k, metric=_manhattan)
    offsets = group(points, idx, query)
    return idx, _manhattan(offsets, offsets.new_zeros(offsets.shape[-1])).masked_fill(idx < 0, torch.inf)


def manhattan_knn(
    query: Tensor, points: Tensor, k: int, *, lengths: Tensor | None, query_lengths: Tensor | None
) -> tuple[Tensor, Tensor]:
    """``pointops.knn`` for padded batches, with differentiable Manhattan distances in place of ``dist2``."""
    if needs_reference(query=query, points=points):
        return brute_force(query, points, k, lengths=lengths, query_lengths=query_lengths)
    distances, idx = _op(query, points, k, lengths, query_lengths)
    return idx, distances
