"""Simple solids as triangles (T, 3, 3), and ways to arrange them. Lengths are relative, and z is up."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from ..formats.geometry import Geometry
from ..formats.meshes import draw_spots, surface_of

Solid = np.ndarray
X, Y, Z = range(3)


def outline(corners: int, squareness: float = 2) -> np.ndarray:
    """(corners + 1, 2): a closed curve of radius 1, which is a circle at 2 and ever more square above."""
    angles = np.linspace(0, 2 * np.pi, corners + 1) + np.pi / corners
    circle = np.stack([np.cos(angles), np.sin(angles)], 1)
    return circle / np.linalg.norm(circle, squareness, axis=1, keepdims=True)


ROUND, COARSE, SQUARE = outline(20), outline(6), outline(4, np.inf)


def skin(rings: np.ndarray) -> Solid:
    """The surface through a grid of points (R, C, 3)."""
    a, b, c, d = rings[:-1, :-1], rings[:-1, 1:], rings[1:, 1:], rings[1:, :-1]
    return np.stack([a, b, c, a, c, d], 2).reshape(-1, 3, 3)


def sweep(radii: ArrayLike, heights: ArrayLike, section: np.ndarray = ROUND) -> Solid:
    """A section that moves along z and changes its size. A radius of 0 closes an end."""
    plans = np.multiply.outer(radii, section)
    rings = np.empty((*plans.shape[:2], 3))
    rings[..., :2], rings[..., 2] = plans, np.reshape(heights, (-1, 1))
    return skin(rings)


def prism(section: np.ndarray, taper: float = 1) -> Solid:
    """Closed, one high and one across, around the origin."""
    return sweep([0, 0.5, 0.5 * taper, 0], [-0.5, -0.5, 0.5, 0.5], section)


def dome(cut: float = 1, section: np.ndarray = ROUND) -> Solid:
    """A ball one across, from its top down to this share of its meridian."""
    angles = np.linspace(0, cut * np.pi, 9)
    return sweep(np.sin(angles) / 2, np.cos(angles) / 2, section)


def ring(radius: float, thickness: float) -> Solid:
    return sweep(radius + thickness * COARSE[:, 0], thickness * COARSE[:, 1])


CUBE, CYLINDER, BALL = prism(SQUARE), prism(ROUND), dome()


def box(size: ArrayLike, at: ArrayLike = 0, solid: Solid = CUBE) -> Solid:
    return solid * np.asarray(size) + np.asarray(at)


def tube(path: ArrayLike, radii: ArrayLike, section: np.ndarray = COARSE) -> Solid:
    """A section along a path (P, 3), open at its ends."""
    path = np.asarray(path, float)
    along = _unit(np.gradient(path, axis=0))
    side = _unit(np.cross(along, np.eye(3)[np.abs(along).max(0).argmin()]))
    frames = np.stack([side, np.cross(along, side)], 1) * np.reshape(radii, (-1, 1, 1))
    return skin(path[:, None] + section @ frames)


def turned(solid: Solid, axis: int, angle: float) -> Solid:
    first, second = (axis + 1) % 3, (axis + 2) % 3
    rotation = np.eye(3)
    rotation[first, first] = rotation[second, second] = np.cos(angle)
    rotation[first, second], rotation[second, first] = np.sin(angle), -np.sin(angle)
    return solid @ rotation


def lying(solid: Solid, axis: int) -> Solid:
    """With its z along this axis."""
    return np.roll(solid, axis + 1, -1)


def mirrored(solid: Solid, *axes: int) -> Solid:
    """The solid and its mirror images."""
    for axis in axes:
        solid = np.concatenate([solid, solid * np.where(np.arange(3) == axis, -1, 1)])
    return solid


def around(solid: Solid, count: int) -> Solid:
    """Copies, evenly about the z axis."""
    return np.concatenate([turned(solid, Z, 2 * np.pi * i / count) for i in range(count)])


def repeated(solid: Solid, axis: int, places: ArrayLike) -> Solid:
    return (solid + np.multiply.outer(places, np.eye(3)[axis])[:, None, None]).reshape(-1, 3, 3)


def surface_points(parts: Sequence[Solid], count: int, rng: Generator) -> np.ndarray:
    """(count, 3), evenly by area."""
    corners = np.concatenate(parts).reshape(-1, 3)
    surface = surface_of(Geometry(corners, np.full(len(corners) // 3, 3), np.arange(len(corners))))
    assert surface is not None
    return draw_spots(surface, count, rng).points


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)
