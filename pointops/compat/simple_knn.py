"""``simple_knn._C``, with which Gaussian splatting chooses its first scales."""

import torch
from torch import Tensor

from ._shared import check_rank, untracked_knn

__all__ = ["distCUDA2"]


def distCUDA2(points: Tensor) -> Tensor:
    """``(P,)``: the mean squared distance to the three nearest others. A missing one is the largest float."""
    check_rank("points", points, "(P, 3)")
    cloud = points.float()[None]
    dist2 = untracked_knn(cloud, cloud, 4).dist2[0].clamp_max_(torch.finfo(torch.float32).max)
    return (dist2[:, 1] + dist2[:, 2] + dist2[:, 3]) / 3
