"""What a scanner makes of a surface: one side of it, unevenly, with noise and with its surroundings."""

import numpy as np
from numpy.random import Generator

PIXELS = 28  # across the object; few enough that the nearest surface has a point in each
FEWEST_POINTS = 96


def scan(points: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    """At most `count` of (N, 3) surface points that lie in the unit sphere, with z up."""
    if rng.random() < 0.35:
        points = np.concatenate([points, _surroundings(points, rng)])
    if rng.random() < 0.8:
        views = [visible(points, _direction(rng)) for _ in range(rng.integers(1, 4))]
        points = points[np.any(views, 0)]
    if rng.random() < 0.25:
        depth = points @ rng.normal(size=3)
        points = points[depth <= np.quantile(depth, rng.uniform(0.65, 0.95))]
    if rng.random() < 0.35:
        count = round(FEWEST_POINTS * (count / FEWEST_POINTS) ** rng.random())
    density = np.exp(points @ rng.normal(0, 0.8, 3))
    kept = np.argsort(rng.exponential(size=len(points)) / density)[:count]
    return points[kept] + rng.normal(0, 0.002 * 10 ** rng.random(), (len(kept), 3))


def _direction(rng: Generator) -> np.ndarray:
    """Towards a scanner in the air or on the ground."""
    elevation = rng.uniform(1, 1.5) if rng.random() < 0.4 else rng.uniform(0, 0.9)
    heading = rng.uniform(0, 2 * np.pi)
    return np.array([np.cos(heading), np.sin(heading), np.tan(elevation)]) * np.cos(elevation)


def visible(points: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Which points are about the nearest in their pixel."""
    side = np.array([-direction[1], direction[0], 0]) / np.hypot(*direction[:2])
    image = points @ np.stack([side, np.cross(direction, side)], 1)
    cells = ((image - image.min(0)) * (PIXELS / 2)).astype(np.int64)
    pixels, nearness = np.ravel_multi_index(cells.T, cells.max(0) + 1), points @ direction
    front = np.full(pixels.max() + 1, -np.inf)
    np.maximum.at(front, pixels, nearness)
    return nearness > front[pixels] - 3 / PIXELS


def _surroundings(points: np.ndarray, rng: Generator) -> np.ndarray:
    """A patch of floor or wall, and a clump of clutter."""
    low, high = points.min(0), points.max(0)
    margin = rng.uniform(0, 0.25)
    patch = rng.uniform(low - margin, high + margin, (int(len(points) * rng.uniform(0.03, 0.25)), 3))
    axis = 2 if rng.random() < 0.75 else rng.integers(2)
    patch[:, axis] = low[axis]
    clump = rng.normal(
        rng.uniform(low, high), rng.uniform(0.02, 0.15, 3), (rng.integers(len(points) // 20), 3)
    )
    return np.concatenate([patch, clump])
