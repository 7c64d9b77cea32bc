"""Farthest point sampling, and the patches around its samples."""

import torch
from torch import Tensor

from .._views import compute_type
from ..results import Patches
from .arithmetic import distance2
from .grouping import gather, group
from .layout import Batch
from .neighbors import search


def _sample(points: Tensor, k: int, start: int | Tensor) -> Tensor:
    batch, size, _ = points.shape
    idx = torch.full((batch, k), -1, device=points.device)
    if size == 0:
        return idx
    present = points.isfinite().all(-1)
    points = torch.where(present[..., None], points.detach(), 0).to(compute_type(points))
    points = points.mT.contiguous().mT
    # Each point's squared distance to the nearest sample, or -1 once it cannot be picked.
    gap = torch.where(present, torch.inf, -1).to(points.dtype)
    is_start = torch.arange(size, device=points.device) == (
        start[:, None] if isinstance(start, Tensor) else start
    )
    for step in range(min(k, size)):
        best, pick = (gap if step else torch.where(present, is_start.to(gap.dtype), -1)).max(-1, keepdim=True)
        idx[:, step : step + 1] = torch.where(best < 0, -1, pick)
        gap = gap.minimum(distance2(points, points.take_along_dim(pick[..., None], 1))).scatter_(1, pick, -1)
    return idx


def fps(
    points: Tensor,
    k: int,
    *,
    start: int | Tensor = 0,
    counts: Tensor | None = None,
    lengths: Tensor | None = None,
    ptr: Tensor | None = None,
) -> Tensor:
    """See :func:`pointops.fps`."""
    clouds = Batch(points, lengths, ptr)
    idx = _sample(clouds.points, k, start)
    if counts is not None:
        idx = torch.where(torch.arange(k, device=idx.device) < counts[:, None], idx, -1)
    return clouds.indices(idx)


def patchify(
    points: Tensor,
    num_patches: int,
    patch_size: int,
    *,
    start: int | Tensor = 0,
    lengths: Tensor | None = None,
    ptr: Tensor | None = None,
) -> Patches:
    """See :func:`pointops.patchify`."""
    clouds = Batch(points, lengths, ptr)
    centers = gather(clouds.points, _sample(clouds.points, num_patches, start), fill=torch.nan)
    idx = search(centers.detach(), clouds.points.detach(), patch_size).idx
    return Patches(centers, group(clouds.points, idx, centers), clouds.indices(idx))
