"""The formulas of distances."""

import torch
from torch import Tensor


def distance2(a: Tensor, b: Tensor) -> Tensor:
    """Squared distances between broadcast points, summed axis by axis so that they round as the kernels'."""
    total = (a[..., 0] - b[..., 0]).square()
    for axis in range(1, a.shape[-1]):
        total += (a[..., axis] - b[..., axis]).square()
    return total


def power_of(base: Tensor, exponent: float) -> Tensor:
    """``base ** exponent``, with a zero gradient where ``base`` is zero, as at coincident points."""
    positive = base > 0
    return torch.where(positive, torch.where(positive, base, 1) ** exponent, 0.0**exponent)


def in_float64(tensor: Tensor) -> Tensor:
    """Apple's GPUs have no float64, so their tensors move to the CPU."""
    return (tensor.cpu() if tensor.is_mps else tensor).double()
