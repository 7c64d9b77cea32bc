"""The formulas of distances."""

import torch
from torch import Tensor


def distance2(a: Tensor, b: Tensor) -> Tensor:
    """Squared distances between broadcast points, summed axis by axis so that they round as the kernels'."""
    total = (a[..., 0] - b[..., 0]).square()
    for axis in range(1, a.shape[-1]):
        total += (a[..., axis] - b[..., axis]).square()
    return total


def distance_power(dist2: Tensor, power: float) -> Tensor:
    """``distance ** power``, with a zero gradient at coincident points."""
    apart = dist2 > 0
    return torch.where(apart, torch.where(apart, dist2, 1) ** (power / 2), 0.0**power)
