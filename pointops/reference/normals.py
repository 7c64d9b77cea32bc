"""Normals by an eigendecomposition."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.linalg import vecdot
from torch.nn.functional import normalize

from .._spread import LEVEL, THINNEST, spread_of
from .._views import compute_type
from ..results import Normals
from .arithmetic import in_float64
from .grouping import gather
from .layout import Batch
from .neighbors import knn


def _least(covariance: Tensor) -> tuple[Tensor, Tensor]:
    """The axis of least variance, and that variance."""
    variances, axes = torch.linalg.eigh(covariance.detach())
    gaps = variances[..., 1:] - variances[..., :1]
    distinct = (gaps.prod(-1) > THINNEST)[..., None, None]
    covariance = torch.where(distinct, covariance, covariance.detach())
    inverse = torch.where(distinct, axes[..., 1:] / gaps[..., None, :] @ axes[..., 1:].mT, 0)
    # The gradient of eigh is NaN where the two larger variances are equal, as on a square grid. These Newton
    # steps leave the axis where it is, and each makes one more order of its derivatives right.
    normals = axes[..., 0]
    for _ in range(2):
        image = vecdot(covariance, normals[..., None, :])
        residual = image - vecdot(normals, image)[..., None] * normals
        normals = normalize(normals - vecdot(inverse, residual[..., None, :]), dim=-1)
    least = vecdot(normals, vecdot(covariance, normals[..., None, :])).clamp(min=0)

    line = torch.where(variances[..., 2:] > 0, axes[..., 2], 0)
    _, y, z = torch.eye(3, dtype=line.dtype, device=line.device)
    toward = torch.where(1 - line[..., 2:].square() <= LEVEL**2, y, z)
    across = normalize(toward - vecdot(toward, line)[..., None] * line, dim=-1)
    thin = variances[..., 1] <= THINNEST
    return torch.where(thin[..., None], across, normals), torch.where(thin, 0, least)


def estimate_normals(
    points: Tensor,
    k: int = 16,
    *,
    viewpoint: Tensor | Sequence[float] | None = None,
    lengths: Tensor | None = None,
    ptr: Tensor | None = None,
) -> Normals:
    """See :func:`pointops.estimate_normals`."""
    batch = Batch(points, lengths, ptr)
    wide, searched = in_float64(batch.points), batch.points.detach()
    idx = knn(searched, searched, k).idx.to(wide.device)
    normals, curvature = _least(spread_of(gather(wide, idx), idx >= 0)[1])

    x, y, z = normals.unbind(-1)
    facing = torch.where(z.abs() > LEVEL, z, torch.where(y.abs() > LEVEL, y, x))
    if viewpoint is not None:
        eye = in_float64(viewpoint) if isinstance(viewpoint, Tensor) else wide.new_tensor(viewpoint)
        seen = vecdot(normals, eye[..., None, :] - wide)
        facing = torch.where(seen.abs() > 0, seen, facing)
    normals = torch.where(idx[..., :1] < 0, 0, torch.where(facing[..., None] < 0, -normals, normals))
    return Normals(*(batch.rows(out.to(compute_type(points)).to(points)) for out in (normals, curvature)))
