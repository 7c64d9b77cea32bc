"""Taking fewer points from a large cloud."""

from typing import TypeVar

import numpy as np
from torch import Tensor

from .config import DataConfig

Ranks = TypeVar("Ranks", np.ndarray, Tensor)


def thin(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """At most `count` random rows, in their order."""
    if len(points) <= count:
        return points
    return points.take(np.sort(rng.choice(len(points), count, replace=False, shuffle=False)), 0)


def spread(slots: Ranks, total: Ranks | int, count: int) -> Ranks:
    """The rank of the point in each of `count` slots, when so many stand for a larger `total`.

    Each slot has its own stretch of the ranks, and an uneven place in it, so that the choice never falls in
    step with the rows of an image. In whole numbers, NumPy and torch agree on every device.
    """
    start, end = slots * total // count, (slots + 1) * total // count
    return start + (slots * 40503 % 65536) * (end - start) // 65536  # 40503 / 65536 is the golden ratio


def crop(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The `count` points nearest to a random one, in their order."""
    center = points[rng.integers(len(points))]
    offsets = (points[start : start + 2**16] - center for start in range(0, len(points), 2**16))
    dist2 = np.concatenate([np.einsum("ij,ij->i", block, block) for block in offsets])
    return points[np.sort(dist2.argpartition(count - 1)[:count])]


def draw(points: np.ndarray, config: DataConfig, key: tuple[int, ...] = (0,)) -> np.ndarray:
    """The points that stand for a cloud in a batch: a pure function of `key`."""
    count = config.crop_points or config.max_points
    if len(points) <= count:
        return points
    return (crop if config.crop_points else thin)(points, count, np.random.default_rng(key))
