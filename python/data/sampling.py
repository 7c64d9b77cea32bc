"""Taking fewer points from a large cloud."""

from typing import TypeVar

import numpy as np
from torch import Tensor

Ranks = TypeVar("Ranks", np.ndarray, Tensor)


def random_rows(total: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` of `total` rows, in their order."""
    return np.sort(rng.choice(total, count, replace=False, shuffle=False))


def spread(slots: Ranks, total: Ranks | int, count: int) -> Ranks:
    """The rank of the point in each of `count` slots, when so many stand for a larger `total`.

    Each slot has its own stretch of the ranks, and an uneven place in it, so that the choice never falls in
    step with the rows of an image. In whole numbers, NumPy and torch agree on every device.
    """
    start, end = slots * total // count, (slots + 1) * total // count
    return start + (slots * 40503 % 65536) * (end - start) // 65536  # 40503 / 65536 is the golden ratio
