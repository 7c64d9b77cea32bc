"""One op on given inputs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ..contender import Contender


@dataclass
class Problem:
    call: Callable[[Any], Any]  # Takes pointops or pointops.reference.
    rivals: Callable[[], Iterable[Contender]]
    pairs: int = 0  # How many pairs of points brute force compares.
    agrees: Callable[[Any], bool] | None = None  # By default, results are compared element by element.
    inputs: tuple[Tensor, ...] = ()  # What to differentiate by; the last output is differentiated.
    capturable: bool = True  # In a CUDA graph. An op that waits for the device is not.


def tracked(backward: bool, *tensors: Tensor) -> tuple[Tensor, ...]:
    return tuple(tensor.detach().requires_grad_(backward) for tensor in tensors)
