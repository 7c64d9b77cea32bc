"""Neighbour search by brute force."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad as pad_tensor

from .._views import compute_type
from ..results import Neighbors
from .arithmetic import distance2
from .grouping import group
from .layout import Batch

# Pairs compared at a time: few enough for a CPU's cache, and enough to keep an accelerator busy.
_CPU_PAIRS = 1 << 20
_ACCELERATOR_PAIRS = 1 << 26

_Select = Callable[[Tensor, float, int], Tensor]


def _smallest(keys: Tensor, k: int) -> Tensor:
    """Where the k smallest of the non-negative keys are, in order, with ties going to the lowest index."""
    if k == 1:
        return keys.argmin(-1, keepdim=True)
    if keys.dtype == torch.float64:
        return keys.argsort(dim=-1, stable=True)[..., :k]
    # Non-negative floats order as their bits do, which leaves room for the index as a tie-break.
    ranked = torch.arange(keys.shape[-1], device=keys.device).add(keys.view(torch.int32), alpha=1 << 32)
    return ranked.topk(k, largest=False).indices


def _nearest(dist2: Tensor, limit: float, k: int) -> Tensor:
    """Where the k smallest distances below ``limit`` are, then -1."""
    idx = _smallest(dist2.nan_to_num(torch.inf, torch.inf), k)
    return torch.where(dist2.gather(-1, idx) < limit, idx, -1)


def _first(dist2: Tensor, limit: float, k: int) -> Tensor:
    """Where the first k distances below ``limit`` are, then -1."""
    count = dist2.shape[-1]
    slots = torch.arange(count, dtype=torch.int32, device=dist2.device)
    idx = torch.where(dist2 < limit, slots, count).topk(k, largest=False).values.long()
    return torch.where(idx < count, idx, -1)


def scan(
    query: Tensor,
    points: Tensor,
    k: int,
    limit: float = torch.inf,
    select: _Select = _nearest,
    metric: Callable[[Tensor, Tensor], Tensor] = distance2,
) -> Tensor:
    """For ``query (B, M, D)``, the indices of the k ``points (B, N, D)`` that ``select`` picks."""
    (batch, count, _), size = query.shape, points.shape[1]
    idx = torch.full((batch, count, k), -1, device=query.device)
    if min(k, size, count) == 0:
        return idx
    pairs = _CPU_PAIRS if query.is_cpu else _ACCELERATOR_PAIRS
    clouds, queries = max(pairs // (size * count), 1), max(pairs // size, 1)
    by_axis = points.mT.contiguous().mT
    for b in range(0, batch, clouds):
        for m in range(0, count, queries):
            block = slice(b, b + clouds), slice(m, m + queries)
            found = select(metric(query[block][:, :, None], by_axis[block[0], None]), limit, min(k, size))
            idx[block] = pad_tensor(found, (0, k - found.shape[-1]), value=-1)
    return idx


def search(
    query: Tensor, points: Tensor, k: int, limit: float = torch.inf, select: _Select = _nearest
) -> Neighbors:
    """The indices of ``scan``, with differentiable squared distances."""
    dtype = compute_type(query, points)
    query, points = query.to(dtype), points.to(dtype)
    idx = scan(query.detach(), points.detach(), k, limit, select)
    offsets = group(points, idx, query)
    dist2 = distance2(offsets, offsets.new_zeros(offsets.shape[-1]))
    return Neighbors(idx, torch.where(idx < 0, torch.inf, dist2))


def _in_layout(found: Neighbors, queries: Batch, clouds: Batch) -> Neighbors:
    return Neighbors(queries.rows(clouds.indices(found.idx)), queries.rows(found.dist2))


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
    """See :func:`pointops.knn`."""
    queries, clouds = Batch(query, query_lengths, query_ptr), Batch(points, lengths, ptr)
    return _in_layout(search(queries.points, clouds.points, k), queries, clouds)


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
    """See :func:`pointops.ball_query`."""
    queries, clouds = Batch(query, query_lengths, query_ptr), Batch(points, lengths, ptr)
    select = {"index": _first, "nearest": _nearest}[order]
    found = search(queries.points, clouds.points, k, radius * radius, select)
    if pad == "first":
        found = Neighbors(*(torch.where(found.idx < 0, slots[..., :1], slots) for slots in found))
    return _in_layout(found, queries, clouds)
