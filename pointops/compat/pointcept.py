"""The functions that Pointcept's models call on its own library, which also imports as ``pointops``.

Clouds are packed ``(N, 3)``, an ``offset`` holds each cloud's end, and indices are global rows in int32.
"""

import torch
from torch import Tensor

import pointops

from .._views import compute_type
from ._shared import ptr_of

_MISSING_DISTANCE = 1e5
_EPS = 1e-8


def _widened(feat: Tensor, *others: Tensor) -> Tensor:
    """Features in the type that the original's results have: float32 at least, even from half precision."""
    return feat.to(compute_type(feat, *others))


def offset2batch(offset: Tensor) -> Tensor:
    """The cloud of each row."""
    return torch.repeat_interleave(ptr_of("offset", offset).diff())


def batch2offset(batch: Tensor) -> Tensor:
    """The end of each cloud."""
    return batch.bincount().cumsum(0).int()


def farthest_point_sampling(xyz: Tensor, offset: Tensor, new_offset: Tensor) -> Tensor:
    """``(new_offset[-1],)`` rows. Each cloud starts at its first point, and repeats it when none is left."""
    counts = ptr_of("new_offset", new_offset).diff()
    sizes = counts.tolist()
    idx = pointops.fps(xyz, max(sizes, default=0), counts=counts, ptr=ptr_of("offset", offset))
    rows = idx.masked_select(idx >= 0)
    if rows.numel() < sum(sizes):
        wanted = torch.arange(idx.shape[1], device=idx.device) < counts[:, None]
        rows = torch.where(idx < 0, idx[:, :1], idx).masked_select(wanted)
        if (rows < 0).any():
            raise ValueError("new_offset asks for samples from a cloud that has no finite point")
    return rows.int()


def knn_query(
    nsample: int, xyz: Tensor, offset: Tensor, new_xyz: Tensor | None = None, new_offset: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Indices and Euclidean distances ``(M, nsample)``, nearest first, padded with -1 and 1e5."""
    if new_xyz is None or new_offset is None:
        new_xyz, new_offset = xyz, offset
    ptr, query_ptr = ptr_of("offset", offset), ptr_of("new_offset", new_offset)
    idx, dist2 = pointops.knn(new_xyz.detach(), xyz.detach(), nsample, ptr=ptr, query_ptr=query_ptr)
    return idx.int(), dist2.sqrt_().nan_to_num_(posinf=_MISSING_DISTANCE)


def grouping(
    idx: Tensor, feat: Tensor, xyz: Tensor, new_xyz: Tensor | None = None, with_xyz: bool = False
) -> Tensor:
    """Features ``(M, K, C)``, after the offsets from ``new_xyz`` if ``with_xyz``. Index -1 gives zeros."""
    if with_xyz:
        return pointops.group(xyz, idx, xyz if new_xyz is None else new_xyz, _widened(feat, xyz))
    return pointops.gather(_widened(feat), idx)


def knn_query_and_group(
    feat: Tensor,
    xyz: Tensor,
    offset: Tensor | None = None,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
    idx: Tensor | None = None,
    nsample: int | None = None,
    with_xyz: bool = False,
) -> tuple[Tensor, Tensor]:
    """``grouping``, and its indices: ``idx`` if given, else those of ``knn_query``."""
    if idx is None:
        if nsample is None or offset is None:
            raise ValueError("nsample and offset must be given when idx is not")
        idx = knn_query(nsample, xyz, offset, new_xyz, new_offset)[0]
    return grouping(idx, feat, xyz, new_xyz, with_xyz), idx


def interpolation(
    xyz: Tensor, new_xyz: Tensor, feat: Tensor, offset: Tensor, new_offset: Tensor, k: int = 3
) -> Tensor:
    """The inverse-distance mean ``(M, C)`` of the ``k`` nearest features. Positions get no gradient."""
    ptr, query_ptr = ptr_of("offset", offset), ptr_of("new_offset", new_offset)
    return pointops.interpolate(
        new_xyz.detach(), xyz.detach(), feat.to(compute_type(xyz)), k, eps=_EPS, ptr=ptr, query_ptr=query_ptr
    )
