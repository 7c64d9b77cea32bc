"""``pointnet2_ops.pointnet2_utils``: the differentiable layer over ``_ext``."""

import torch
from torch import Tensor, nn

from . import pointnet2_ext as _ext
from ._columns import blend

__all__ = [
    "GroupAll",
    "QueryAndGroup",
    "ball_query",
    "furthest_point_sample",
    "gather_operation",
    "grouping_operation",
    "three_interpolate",
    "three_nn",
]

gather_operation = grouping_operation = _ext.read_points


def furthest_point_sample(xyz: Tensor, npoint: int) -> Tensor:
    return _ext.furthest_point_sampling(xyz, npoint)


def ball_query(radius: float, nsample: int, xyz: Tensor, new_xyz: Tensor) -> Tensor:
    return _ext.ball_query(new_xyz, xyz, radius, nsample)


def three_nn(unknown: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """Euclidean distances, where ``_ext`` gives squared ones, and indices."""
    dist2, idx = _ext.three_nn(unknown, known)
    return dist2.sqrt_(), idx


def three_interpolate(features: Tensor, idx: Tensor, weight: Tensor) -> Tensor:
    """``(B, C, n)``: the weighted sum of the features at ``idx (B, n, 3)``. The weights get no gradient."""
    return blend(features, idx, weight)


class QueryAndGroup(nn.Module):
    """Each ball's offsets from its centre, then its features: ``(B, 3 + C, M, nsample)``."""

    def __init__(self, radius: float, nsample: int, use_xyz: bool = True) -> None:
        super().__init__()
        self.radius, self.nsample, self.use_xyz = radius, nsample, use_xyz

    def forward(self, xyz: Tensor, new_xyz: Tensor, features: Tensor | None = None) -> Tensor:
        if features is None and not self.use_xyz:
            raise ValueError("features must be given when use_xyz is False")
        idx = ball_query(self.radius, self.nsample, xyz, new_xyz).long()
        if features is not None and not self.use_xyz:
            return grouping_operation(features, idx)
        channels = xyz.mT if features is None else torch.cat([xyz.mT, features], 1)
        grouped = gather_operation(channels, idx.flatten(1))
        centers = new_xyz.mT.repeat_interleave(self.nsample, 2).to(grouped.dtype)
        # Subtracting from a slice instead would make the backward pass copy the whole gradient.
        grouped.index_add_(1, torch.arange(xyz.shape[2], device=xyz.device), centers, alpha=-1)
        return grouped.unflatten(2, idx.shape[1:])


class GroupAll(nn.Module):
    """The whole cloud as one group, not centred: ``(B, 3 + C, 1, N)``."""

    def __init__(self, use_xyz: bool = True) -> None:
        super().__init__()
        self.use_xyz = use_xyz

    def forward(self, xyz: Tensor, new_xyz: Tensor | None, features: Tensor | None = None) -> Tensor:
        if features is None:
            return xyz.mT[:, :, None]
        return (torch.cat([xyz.mT, features], 1) if self.use_xyz else features)[:, :, None]
