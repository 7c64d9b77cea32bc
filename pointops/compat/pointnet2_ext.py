"""``pointnet2_ops._ext`` and ``pointnet2._ext``: points ``(B, N, 3)``, features ``(B, C, N)``, int32 indices.

Channels-first features have kernels of their own, since transposing them for our ops and back is slow.
"""

from torch import Tensor

import pointops

from .._released_fps import released_fps
from .._views import check_shape
from ._columns import blend, singly, spread
from ._shared import check_rank, untracked_knn

__all__ = [
    "ball_query",
    "furthest_point_sampling",
    "gather_points",
    "gather_points_grad",
    "group_points",
    "group_points_grad",
    "three_interpolate",
    "three_interpolate_grad",
    "three_nn",
]


def furthest_point_sampling(points: Tensor, nsamples: int) -> Tensor:
    """``(B, nsamples)``. Starts at point 0, skips points near the origin, and repeats when none is left."""
    check_rank("points", points, "(B, N, 3)")
    return released_fps(points, nsamples).int()


def ball_query(new_xyz: Tensor, xyz: Tensor, radius: float, nsample: int) -> Tensor:
    """``(B, M, nsample)``: the first hits by index, padded with the first. An empty ball holds point 0."""
    check_rank("xyz", xyz, "(B, N, 3)")
    found = pointops.ball_query(new_xyz.detach(), xyz.detach(), radius, nsample, pad="first")
    return found.idx.int().clamp_min_(0)


def three_nn(unknowns: Tensor, knows: Tensor) -> tuple[Tensor, Tensor]:
    """Squared distances and indices of the three nearest known points, ``(B, n, 3)`` each."""
    idx, dist2 = untracked_knn(unknowns, knows, 3)
    return dist2, idx


def read_points(features: Tensor, idx: Tensor) -> Tensor:
    """The differentiable form of ``group_points``."""
    read = blend(features, singly(idx))
    return read if idx.dim() == 2 else read.unflatten(2, idx.shape[1:])


def group_points(points: Tensor, idx: Tensor) -> Tensor:
    """``(B, C, *idx.shape[1:])``."""
    # Callers return this from an autograd function and then change it in place, which a view would forbid.
    return read_points(points.detach(), idx).detach()


def group_points_grad(grad_out: Tensor, idx: Tensor, n: int) -> Tensor:
    """The gradient ``(B, C, n)`` of the features that ``group_points`` read."""
    check_shape("grad_out", grad_out, (*idx.shape[:1], *grad_out.shape[1:2], *idx.shape[1:]))
    return spread(grad_out.flatten(2), singly(idx), None, n)


gather_points, gather_points_grad = group_points, group_points_grad


def three_interpolate(points: Tensor, idx: Tensor, weight: Tensor) -> Tensor:
    """``(B, C, n)``: the sum of the features at ``idx (B, n, 3)`` times ``weight``."""
    return blend(points.detach(), idx, weight)


def three_interpolate_grad(grad_out: Tensor, idx: Tensor, weight: Tensor, m: int) -> Tensor:
    """The gradient ``(B, C, m)`` of the features that ``three_interpolate`` read."""
    return spread(grad_out, idx, weight, m)
