"""Points on the surface of a mesh."""

import numpy as np

from .geometry import Geometry

_BLOCK = 2**18


def sample_surface(mesh: Geometry, count: int) -> np.ndarray | None:
    """float64 (count, 3), uniform by area and the same each time; None if there is no area."""
    if not (mesh.sizes >= 3).any():
        return None
    vertices = mesh.points.astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):  # a face with a non-finite corner has no area
        triangles = _triangulate(vertices, mesh.sizes, mesh.corners)
        areas = np.linalg.norm(_normals(vertices, triangles), axis=1)
    total = np.cumsum(np.where(np.isfinite(areas), areas, 0))
    if not len(total) or not total[-1]:
        return None
    lot, u, v = np.random.default_rng(0).random((3, count, 1))
    a, b, c = vertices[triangles[total.searchsorted(lot[:, 0] * total[-1], "right")].T]
    outside = u + v > 1
    return a + np.where(outside, 1 - u, u) * (b - a) + np.where(outside, 1 - v, v) * (c - a)


def _normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Each twice as long as its triangle's area."""
    normals = np.empty((len(triangles), 3))
    for start in range(0, len(triangles), _BLOCK):
        a, b, c = vertices[triangles[start : start + _BLOCK].T]
        normals[start : start + _BLOCK] = np.cross(b - a, c - a)
    return normals


def _triangulate(vertices: np.ndarray, sizes: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """A fan for each face, unless it would reach outside a concave one."""
    if (sizes == 3).all():
        return corners.reshape(-1, 3)
    starts, counts = np.cumsum(sizes) - sizes, np.maximum(sizes - 2, 0)
    face = np.repeat(np.arange(len(sizes)), counts)
    second = starts[face] + np.arange(len(face)) - (np.cumsum(counts) - counts)[face] + 1
    fans = corners[np.stack([starts[face], second, second + 1], 1)]

    normals, face_normals = _normals(vertices, fans), np.zeros((len(sizes), 3))
    np.add.at(face_normals, face, normals)
    folded = np.einsum("ij,ij->i", normals, face_normals[face]) < -1e-6 * (face_normals**2).sum(1)[face]
    concave = np.unique(face[folded])
    parts = [
        _clip_ears(vertices, corners[starts[i] : starts[i] + sizes[i]], face_normals[i]) for i in concave
    ]
    return np.concatenate([fans[~np.isin(face, concave)], *parts])


def _clip_ears(vertices: np.ndarray, corners: np.ndarray, normal: np.ndarray) -> np.ndarray:
    from mapbox_earcut import triangulate_float64

    flat = np.delete(vertices[corners] - vertices[corners[0]], np.abs(normal).argmax(), 1)
    triangles = triangulate_float64(np.ascontiguousarray(flat), np.array([len(flat)], np.uint32))
    return corners[triangles].reshape(-1, 3)
