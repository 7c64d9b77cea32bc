"""``torch_cluster``: packed ``(N, D)`` clouds, sorted ``batch`` vectors, and edges ``(2, E)`` of global rows.

``num_workers`` is accepted and ignored: the kernels use torch's threads.
"""

import math

import torch
from torch import Tensor

import pointops

from .._views import check_shape
from ._graphs import as_rows, edges, nearest_rows, neighbors
from ._shared import random_starts

__all__ = ["fps", "grid_cluster", "knn", "knn_graph", "nearest", "radius", "radius_graph"]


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
    """``neighbors``, from batch vectors."""
    ptr_x: Tensor | None
    ptr_y: Tensor | None
    if batch_x is None and batch_y is None:
        ptr_x = ptr_y = None
    elif x is y and batch_x is batch_y:
        ptr_x = ptr_y = _ptrs(batch_size, batch=(batch_x, as_rows("x", x)))[0]
    else:
        ptr_x, ptr_y = _ptrs(
            batch_size, batch_x=(batch_x, as_rows("x", x)), batch_y=(batch_y, as_rows("y", y))
        )
        if (batch_x is None or batch_y is None) and len(ptr_x) > 2:
            raise ValueError("batch_x and batch_y must both be given when there are several clouds")
    return neighbors(x, y, k, ptr_x, ptr_y, r, cosine)


def fps(
    src: Tensor,
    batch: Tensor | None = None,
    ratio: Tensor | float | None = None,
    random_start: bool = True,
    batch_size: int | None = None,
    ptr: Tensor | list[int] | None = None,
) -> Tensor:
    """The rows of ``ceil(ratio * n)`` farthest points of each cloud. ``ratio`` may be given per cloud."""
    src = as_rows("src", src.flatten(1) if isinstance(src, Tensor) and src.dim() > 2 else src)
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
    return edges(_neighbors(x, y, k, batch_x, batch_y, batch_size, cosine=cosine), k)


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
    return edges(idx, k, loop, flow)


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
    return edges(idx, max_num_neighbors, not ignore_same_index)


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
    return edges(idx, max_num_neighbors, loop, flow)


def nearest(x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None) -> Tensor:
    """The nearest row of ``y`` to each row of ``x``."""
    x, y = as_rows("x", x), as_rows("y", y)
    return nearest_rows(x, y, *_ptrs(None, batch_x=(batch_x, x), batch_y=(batch_y, y)))


def grid_cluster(pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None) -> Tensor:
    """Each point's cell in a grid from ``start`` to ``end``, by default the bounding box.

    The first axis varies fastest, and the numbers of empty cells are skipped.
    """
    axes = as_rows("pos", pos.flatten(1) if isinstance(pos, Tensor) and pos.dim() > 2 else pos).T.contiguous()
    for name, corner in (("size", size), ("start", start), ("end", end)):
        if corner is not None:
            check_shape(name, corner, axes.shape[:1])
    cells = torch.zeros(axes.shape[1], dtype=torch.int64, device=axes.device)
    if axes.numel() == 0:
        return cells
    low, high = axes.amin(1), axes.amax(1)
    if not (high - low).isfinite().all():
        raise ValueError("pos must be finite")
    start, end, size = (
        each.detach() for each in (low if start is None else start, high if end is None else end, size)
    )
    spans = ((end - start) / size).tolist()
    if not ((size > 0).all() and math.prod(span + 1 for span in spans) < 2**63):
        raise ValueError(f"size must be positive, and give fewer than 2^63 cells, got {size.tolist()}")
    stride = 1
    for positions, span in zip((axes - start[:, None]).div_(size[:, None]), spans, strict=True):
        cells.add_(positions.long(), alpha=stride)
        stride *= int(span) + 1
    return cells
