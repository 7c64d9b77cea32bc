"""Any number of varied shapes without labels, to pretrain on."""

import os
import re

import numpy as np
from numpy.random import Generator

from .families import FAMILIES
from .parts import Dice
from .scanning import scan
from .solids import X, Y, Z, surface_points, turned

POINTS = 1024
MAX_SHAPES = 5_000_000  # which take 60 GB in the cache
_NAME = re.compile(r"generated:(\d+)(?::(\d+))?")
SCANNED, Y_UP, TUMBLED = 0.3, 0.1, 0.05  # shares of the shapes; those that are not turned have z up


class GeneratedShapes:
    """Clouds (N, 3) of up to 1,024 points. Each depends on the seed and its own index alone."""

    def __init__(self, count: int, seed: int = 0) -> None:
        self.count, self.seed = count, seed

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> np.ndarray:
        return _shape(np.random.default_rng([self.seed, range(self.count)[index]])).astype(np.float32)


def is_generated(data: str | os.PathLike[str]) -> bool:
    """Whether this is meant as `generated:COUNT` or `generated:COUNT:SEED`, and not as a path."""
    return os.fspath(data).startswith("generated:") and not os.path.exists(data)


def named_shapes(name: str) -> GeneratedShapes:
    match = _NAME.fullmatch(name)
    if not match or not 1 <= int(match[1]) <= MAX_SHAPES:
        raise ValueError(
            f"{name}: expected generated:COUNT or generated:COUNT:SEED, with a count from 1 to {MAX_SHAPES:,}"
        )
    return GeneratedShapes(int(match[1]), int(match[2] or 0))


def _shape(rng: Generator) -> np.ndarray:
    family = list(FAMILIES)[rng.choice(len(FAMILIES), p=list(FAMILIES.values()))]
    scanned = rng.random() < SCANNED
    points = surface_points(family(Dice(rng)), 4 * POINTS if scanned else POINTS, rng)
    points -= points.mean(0)
    points /= np.linalg.norm(points, axis=1).max()
    if scanned:
        points = scan(points, POINTS, rng)
    points = turned(points, Z, rng.integers(4) * np.pi / 2)
    pose = rng.random()
    if pose < Y_UP:
        return turned(points, X, -np.pi / 2)
    if pose < Y_UP + TUMBLED:
        for axis in (Z, Y, Z):
            points = turned(points, axis, rng.uniform(0, 2 * np.pi))
    return points
