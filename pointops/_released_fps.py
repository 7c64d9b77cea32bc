"""Farthest point sampling by the rule of PointNet++'s released CUDA code, which published weights expect."""

import torch
from torch import Tensor

from ._fps import fps
from ._gather import gather
from ._knn import knn

_ORIGIN_DIST2 = 1e-3  # the original's, so this rule depends on the unit of length


def released_fps(points: Tensor, k: int) -> Tensor:
    """``(B, k)`` int64 indices into ``points (B, N, D)``, none of them missing.

    The first is point 0, wherever it lies. After it, points within 0.0316 of the origin are never picked.
    When no other is left, the first eligible point is repeated, or point 0 if there is none.
    """
    points = points.detach()
    batch, size, dim = points.shape
    if size == 0:
        raise ValueError(f"points must hold at least one point, got shape {tuple(points.shape)}")
    from_origin = knn(points, points.new_zeros(batch, 1, dim), 1).dist2.squeeze(2)
    eligible = from_origin.nan_to_num_(posinf=0) > _ORIGIN_DIST2  # and finite
    rows = torch.where(eligible, torch.arange(size, device=points.device), -1)
    rows.select(1, 0).zero_()  # under torch 2.6, a slice would put a guard on the batch size
    candidates = gather(points, rows, fill=torch.nan)
    # With lengths, fps pads where k exceeds the cloud. A trace must not ask, or it would fix the answer.
    may_run_short = torch.compiler.is_compiling() or k > size
    idx = fps(candidates, k, lengths=rows.new_full((batch,), size) if may_run_short else None)
    first_eligible = eligible.int().argmax(1, keepdim=True)  # ONNX has no ArgMax of booleans
    return torch.where(idx < 0, first_eligible, idx)
