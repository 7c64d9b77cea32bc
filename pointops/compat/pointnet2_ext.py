"""``pointnet2_ops._ext`` and ``pointnet2._ext``: points ``(B, N, 3)``, features ``(B, C, N)``, int32 indices.

Features are grouped with torch's own indexing, which is faster than transposing them for our ops and back.
"""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

import pointops

from .._released_fps import released_fps
from .._views import check_shape, integers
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


def _for_each_channel(idx: Tensor, features: Tensor) -> Tensor:
    check_rank("features", features, "(B, C, N)")
    if idx.dim() < 2 or len(idx) != len(features):
        raise ValueError(f"idx must have shape ({len(features)}, M, ...), got {tuple(idx.shape)}")
    return integers("idx", idx, features).flatten(1)[:, None].expand(-1, features.shape[1], -1)


def read_points(features: Tensor, idx: Tensor) -> Tensor:
    """The differentiable form of ``group_points``."""
    read = features.gather(2, _for_each_channel(idx, features))
    return read if idx.dim() == 2 else read.unflatten(2, idx.shape[1:])


def group_points(points: Tensor, idx: Tensor) -> Tensor:
    """``(B, C, *idx.shape[1:])``."""
    # Callers return this from an autograd function and then change it in place, which a view would forbid.
    return read_points(points, idx).detach()


def group_points_grad(grad_out: Tensor, idx: Tensor, n: int) -> Tensor:
    """The gradient ``(B, C, n)`` of the features that ``group_points`` read."""
    check_shape("grad_out", grad_out, (*idx.shape[:1], *grad_out.shape[1:2], *idx.shape[1:]))
    grad = grad_out.new_zeros(*grad_out.shape[:2], n)
    return grad.scatter_add_(2, _for_each_channel(idx, grad), grad_out.flatten(2))


gather_points, gather_points_grad = group_points, group_points_grad


def three_interpolate(points: Tensor, idx: Tensor, weight: Tensor) -> Tensor:
    """``(B, C, n)``: the sum of the features at ``idx (B, n, 3)`` times ``weight``."""
    check_rank("features", points, "(B, C, m)")
    check_rank("idx", idx, "(B, n, 3)")
    (batch, channels, size), (_, count, k) = points.shape, idx.shape
    check_shape("weight", weight, idx.shape)
    # Looking the rows up, where adding offsets would do, refuses an index that points into another cloud.
    rows = torch.arange(batch * size, device=points.device).view(batch, 1, size)
    blended = embedding_bag(
        read_points(rows, idx).view(-1, k),
        points.detach().mT.flatten(0, 1).contiguous(),
        mode="sum",
        per_sample_weights=weight.detach().to(points.dtype).reshape(-1, k),
    )
    return blended.view(batch, count, channels).mT.contiguous().detach()  # not a view, as in group_points


def three_interpolate_grad(grad_out: Tensor, idx: Tensor, weight: Tensor, m: int) -> Tensor:
    """The gradient ``(B, C, m)`` of the features that ``three_interpolate`` read."""
    check_rank("idx", idx, "(B, n, 3)")
    check_shape("weight", weight, idx.shape)
    check_shape("grad_out", grad_out, (idx.shape[0], *grad_out.shape[1:2], idx.shape[1]))
    grad = grad_out.new_zeros(*grad_out.shape[:2], m, dtype=torch.promote_types(grad_out.dtype, weight.dtype))
    # One neighbour at a time, so that no product is larger than grad_out.
    for rows, weights in zip(idx.unbind(2), weight.mT.contiguous().unbind(1), strict=True):
        grad.scatter_add_(2, _for_each_channel(rows, grad), grad_out * weights[:, None])
    return grad
