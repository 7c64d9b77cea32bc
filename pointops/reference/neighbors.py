"""Neighbour search by brute force."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad as pad_tensor

from .._index import Index, searched
from .._views import compute_type, with_batch_axis
from ..results import Neighbors, Pairs
from .arithmetic import distance2
from .grouping import gather, group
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


def _batches(query: Tensor, points: Tensor | Index, *ragged: Tensor | None) -> tuple[Batch, Batch]:
    lengths, ptr, query_lengths, query_ptr = ragged
    points, lengths, ptr, _ = searched(query, points, lengths, ptr)
    query = with_batch_axis(query, points, query_ptr)
    return Batch(query, query_lengths, query_ptr), Batch(points, lengths, ptr)


def _without_own_rows(found: Neighbors) -> Neighbors:
    idx = found.idx
    own = torch.arange(idx.shape[-2], device=idx.device)[:, None]
    passed = (idx[..., :-1] == own).cumsum(-1) > 0
    return Neighbors(*(torch.where(passed, slots[..., 1:], slots[..., :-1]) for slots in found))


def _in_layout(found: Neighbors, queries: Batch, clouds: Batch) -> Neighbors:
    return Neighbors(queries.rows(clouds.indices(found.idx)), queries.rows(found.dist2))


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
    """See :func:`pointops.knn`."""
    queries, clouds = _batches(query, points, lengths, ptr, query_lengths, query_ptr)
    if exclude_self:
        return _without_own_rows(_in_layout(search(queries.points, clouds.points, k + 1), queries, clouds))
    return _in_layout(search(queries.points, clouds.points, k), queries, clouds)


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
    """See :func:`pointops.ball_query`."""
    queries, clouds = _batches(query, points, lengths, ptr, query_lengths, query_ptr)
    select = {"index": _first, "nearest": _nearest}[order]
    found = search(queries.points, clouds.points, k, radius * radius, select)
    if pad == "first":
        found = Neighbors(*(torch.where(found.idx < 0, slots[..., :1], slots) for slots in found))
    return _in_layout(found, queries, clouds)


def radius_query(
    query: Tensor,
    points: Tensor | Index,
    radius: float,
    *,
    lengths: Tensor | None = None,
    ptr: Tensor | None = None,
    query_lengths: Tensor | None = None,
    query_ptr: Tensor | None = None,
) -> Pairs:
    """See :func:`pointops.radius_query`."""
    queries, clouds = _batches(query, points, lengths, ptr, query_lengths, query_ptr)
    dtype = compute_type(queries.points, clouds.points)
    query, points = queries.points.to(dtype), clouds.points.to(dtype)
    (batch, count, _), size = query.shape, points.shape[1]
    step = max((_CPU_PAIRS if query.is_cpu else _ACCELERATOR_PAIRS) // max(size, 1), 1)
    hits = [torch.zeros(0, 3, dtype=torch.int64, device=query.device)]  # cloud, query and point
    for b in range(batch):
        for m in range(0, count, step):
            dist2 = distance2(query.detach()[b, m : m + step, None], points.detach()[b])
            hits.append((dist2[None] < radius * radius).nonzero() + hits[0].new_tensor([b, m, 0]))
    cloud, row, idx = torch.cat(hits).unbind(1)
    row = cloud * count + row
    dist2 = distance2(gather(query.flatten(0, 1), row), gather(points.flatten(0, 1), cloud * size + idx))
    counts = queries.rows(row.bincount(minlength=batch * count).view(batch, count)).flatten()
    if clouds.starts is not None:
        idx = idx + clouds.starts[cloud]
    return Pairs(idx.contiguous(), dist2, pad_tensor(counts.cumsum(0), (1, 0)))
