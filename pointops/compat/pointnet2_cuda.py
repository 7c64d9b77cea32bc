"""``pointnet2_batch_cuda`` and ``pointnet2_cuda``: ``_ext``'s layouts, in tensors that the caller allocates.

The sizes that lead each call repeat the tensors' shapes, and ``temp`` is scratch that we do not need.
"""

import torch
from torch import Tensor

import pointops

from . import pointnet2_ext as _ext
from ._columns import blend_into, singly
from ._shared import add_to, check_rank, fill, lengths_for

__all__ = [
    "ball_query_wrapper",
    "farthest_point_sampling_wrapper",
    "furthest_point_sampling_wrapper",
    "gather_points_grad_wrapper",
    "gather_points_wrapper",
    "group_points_grad_wrapper",
    "group_points_wrapper",
    "three_interpolate_grad_wrapper",
    "three_interpolate_wrapper",
    "three_nn_wrapper",
]


def furthest_point_sampling_wrapper(b: int, n: int, m: int, xyz: Tensor, temp: Tensor, idx: Tensor) -> None:
    """Starts at point 0, and repeats the first sample when none is left. No point is skipped."""
    check_rank("xyz", xyz, "(B, N, 3)")
    picks = pointops.fps(xyz, m, lengths=lengths_for(m, xyz))
    fill("idx", idx, torch.where(picks < 0, picks[:, :1].clamp_min(0), picks))


farthest_point_sampling_wrapper = furthest_point_sampling_wrapper  # OpenPCDet's spelling


def ball_query_wrapper(
    b: int, n: int, m: int, radius: float, nsample: int, new_xyz: Tensor, xyz: Tensor, idx: Tensor
) -> None:
    fill("idx", idx, _ext.ball_query(new_xyz, xyz, radius, nsample))


def gather_points_wrapper(
    b: int, c: int, n: int, npoints: int, points: Tensor, idx: Tensor, out: Tensor
) -> None:
    blend_into(out, points, singly(idx), None, idx.shape[1:])


def gather_points_grad_wrapper(
    b: int, c: int, n: int, npoints: int, grad_out: Tensor, idx: Tensor, grad_points: Tensor
) -> None:
    add_to("grad_points", grad_points, _ext.group_points_grad(grad_out, idx, n))


def group_points_wrapper(
    b: int, c: int, n: int, npoints: int, nsample: int, points: Tensor, idx: Tensor, out: Tensor
) -> None:
    gather_points_wrapper(b, c, n, npoints, points, idx, out)


def group_points_grad_wrapper(
    b: int, c: int, n: int, npoints: int, nsample: int, grad_out: Tensor, idx: Tensor, grad_points: Tensor
) -> None:
    gather_points_grad_wrapper(b, c, n, npoints, grad_out, idx, grad_points)


def three_nn_wrapper(
    b: int, n: int, m: int, unknown: Tensor, known: Tensor, dist2: Tensor, idx: Tensor
) -> None:
    found_dist2, found_idx = _ext.three_nn(unknown, known)
    fill("dist2", dist2, found_dist2)
    fill("idx", idx, found_idx)


def three_interpolate_wrapper(
    b: int, c: int, m: int, n: int, points: Tensor, idx: Tensor, weight: Tensor, out: Tensor
) -> None:
    blend_into(out, points, idx, weight, idx.shape[1:2])


def three_interpolate_grad_wrapper(
    b: int, c: int, n: int, m: int, grad_out: Tensor, idx: Tensor, weight: Tensor, grad_points: Tensor
) -> None:
    add_to("grad_points", grad_points, _ext.three_interpolate_grad(grad_out, idx, weight, m))
