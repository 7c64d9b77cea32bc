"""``torch_cluster``: packed ``(N, D)`` clouds, sorted ``batch`` vectors, and edges ``(2, E)`` of global rows.

``num_workers`` is accepted and ignored: the kernels use torch's threads.
"""

import torch
from torch import Tensor

import pointops

from .._views import check_choice, check_count, check_shape
from ._shared import check_rank, random_starts

__all__ = ["fps", "knn", "knn_graph", "nearest", "radius", "radius_graph"]


def _rows(name: str, points: Tensor) -> Tensor:
    if isinstance(points, Tensor) and points.dim() == 1:
        points = points[:, None]
    check_rank(name, points, "(N, D)")
    return points.detach() if points.is_floating_point() else points.double()


def _count_clouds(name: str, batch: Tensor | None, points: Tensor) -> int:
    """Checks a batch vector. None puts every point in cloud 0."""
    if batch is None:
        return 1
    check_shape(name, batch, points.shape[:1])
    if batch.numel() == 0:
        return 1
    if int(batch[0]) < 0 or (batch[1:] < batch[:-1]).any():
        raise ValueError(f"{name} must be sorted and not negative")
    return int(batch[-1]) + 1


def _ptrs(batch_size: int | None, **batches: tuple[Tensor | None, Tensor]) -> list[Tensor]:
    """Offsets for each (batch vector, points), with equally many clouds."""
    needed = max(_count_clouds(name, *pair) for name, pair in batches.items())
    if batch_size is not None and batch_size < needed:
        raise ValueError(f"batch_size must be at least {needed}, got {batch_size}")
    ptrs = []
    for batch, points in batches.values():
        clouds = torch.arange((batch_size or needed) + 1, device=points.device)
        ptrs.append(
            clouds.sign() * len(points) if batch is None else torch.searchsorted(batch.contiguous(), clouds)
        )
    return ptrs


def _neighbors(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None,
    batch_y: Tensor | None,
    batch_size: int | None,
    r: float | None = None,
    cosine: bool = False,
) -> Tensor:
    """Up to ``k`` rows of ``x`` for each row of ``y``, then -1: the nearest, or the first within ``r``."""
    is_graph = x is y and batch_x is batch_y
    x = _rows("x", x)
    y = x if is_graph else _rows("y", y)
    if batch_x is None and batch_y is None:
        ptr = query_ptr = None
    elif is_graph:
        ptr = query_ptr = _ptrs(batch_size, batch=(batch_x, x))[0]
    else:
        ptr, query_ptr = _ptrs(batch_size, batch_x=(batch_x, x), batch_y=(batch_y, y))
        if (batch_x is None or batch_y is None) and len(ptr) > 2:
            raise ValueError("batch_x and batch_y must both be given when there are several clouds")
    k = min(k, x.shape[0])
    if r is not None:
        return pointops.ball_query(y, x, r, k, ptr=ptr, query_ptr=query_ptr).idx
    if cosine:  # Between unit vectors, distance rises as the cosine falls.
        x, y = x / x.norm(dim=1, keepdim=True), y / y.norm(dim=1, keepdim=True)
    return pointops.knn(y, x, k, ptr=ptr, query_ptr=query_ptr).idx


def _edges(idx: Tensor, k: int, loop: bool = True, flow: str = "target_to_source") -> Tensor:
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


def fps(
    src: Tensor,
    batch: Tensor | None = None,
    ratio: Tensor | float | None = None,
    random_start: bool = True,
    batch_size: int | None = None,
    ptr: Tensor | list[int] | None = None,
) -> Tensor:
    """The rows of ``ceil(ratio * n)`` farthest points of each cloud. ``ratio`` may be given per cloud."""
    src = _rows("src", src.flatten(1) if isinstance(src, Tensor) and src.dim() > 2 else src)
    ptr = _ptrs(batch_size, batch=(batch, src))[0] if ptr is None else torch.as_tensor(ptr, device=src.device)
    # The original rounds the product to float32 before it takes the ceiling.
    ratios = torch.as_tensor(0.5 if ratio is None else ratio, dtype=torch.float32)
    if not all(0 <= value <= 1 for value in ratios.flatten().tolist()):
        raise ValueError(f"ratio must be between 0 and 1, got {ratio}")
    lengths = ptr.diff()
    if ratios.numel() != 1:
        check_shape("ratio", ratios, lengths.shape)
    counts = (lengths * ratios.to(src.device)).ceil().long()
    start = random_starts(lengths) if random_start else 0
    idx = pointops.fps(src, max(counts.tolist(), default=0), start=start, counts=counts, ptr=ptr)
    return idx.masked_select(idx >= 0)


def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Edges (row of ``y``, row of ``x``) to the ``k`` nearest points of ``x``, nearest first."""
    return _edges(_neighbors(x, y, k, batch_x, batch_y, batch_size, cosine=cosine), k)


def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Edges (neighbour, centre) to each point's ``k`` nearest."""
    idx = _neighbors(x, x, k + (not loop), batch, batch, batch_size, cosine=cosine)
    return _edges(idx, k, loop, flow)


def radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
    ignore_same_index: bool = False,
) -> Tensor:
    """Edges (row of ``y``, row of ``x``) to the first points of ``x`` that are nearer than ``r``."""
    idx = _neighbors(x, y, max_num_neighbors + ignore_same_index, batch_x, batch_y, batch_size, r)
    return _edges(idx, max_num_neighbors, not ignore_same_index)


def radius_graph(
    x: Tensor,
    r: float,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Edges (neighbour, centre) to the first points that are nearer than ``r`` to each point."""
    idx = _neighbors(x, x, max_num_neighbors + (not loop), batch, batch, batch_size, r)
    return _edges(idx, max_num_neighbors, loop, flow)


def nearest(x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None) -> Tensor:
    """The nearest row of ``y`` to each row of ``x``."""
    x, y = _rows("x", x), _rows("y", y)
    query_ptr, ptr = _ptrs(None, batch_x=(batch_x, x), batch_y=(batch_y, y))
    idx = pointops.knn(x, y, 1, ptr=ptr, query_ptr=query_ptr).idx.flatten()
    if (idx < 0).any():
        raise ValueError("each point of x must be finite, and have a finite point of y in its cloud")
    return idx
