"""Points on the surface of a mesh, and what they take from its vertices and faces."""

from typing import NamedTuple

import numpy as np

from ..config import option
from .geometry import Geometry

_BLOCK = 2**18
_SMALLEST_CLOUD = 16  # fewer loose vertices are strays
_LOOSE_SHARE, _OUTSIDE_SHARE = 0.5, 0.1  # of the vertices; the Stanford bunny has 3% on no face, all inside


class Surface(NamedTuple):
    vertices: np.ndarray  # float64
    triangles: np.ndarray
    areas: np.ndarray  # twice each triangle's; finite, and not all zero
    faces: np.ndarray  # of each triangle


class Spots(NamedTuple):
    """Points on a surface."""

    points: np.ndarray
    faces: np.ndarray
    corners: np.ndarray  # (count, 3): the vertices of each point's triangle
    u: np.ndarray  # (count, 1): the weight of the second corner
    v: np.ndarray  # and of the third

    def interpolate(self, values: np.ndarray) -> np.ndarray:
        """From (vertices, width)."""
        return _blend(values[self.corners.T], self.u, self.v)

    def nearest(self, vertices: np.ndarray) -> np.ndarray:
        """Each point's nearest corner."""
        distances = np.hypot.reduce(vertices[self.corners] - self.points[:, None], 2)
        return self.corners[np.arange(len(distances)), distances.argmin(1)]


def surface_of(mesh: Geometry) -> Surface | None:
    """None if there is no area."""
    if not (mesh.sizes >= 3).any():
        return None
    with np.errstate(invalid="ignore", over="ignore"):  # a face with a non-finite corner has no area
        vertices = np.asarray(mesh.points, np.float64)
        triangles, faces = _triangulate(vertices, mesh.sizes, mesh.corners)
        areas = np.linalg.norm(_normals(vertices, triangles), axis=1)
    areas[~np.isfinite(areas)] = 0
    return Surface(vertices, triangles, areas, faces) if areas.any() else None


def draw_spots(surface: Surface, count: int, seed: int | np.random.Generator = 0) -> Spots:
    """Uniform by area."""
    total = np.cumsum(surface.areas)
    lot, u, v = np.random.default_rng(seed).random((3, count, 1))
    chosen = total.searchsorted(lot[:, 0] * total[-1], "right")
    corners, outside = surface.triangles[chosen], u + v > 1
    u, v = np.where(outside, 1 - u, u), np.where(outside, 1 - v, v)
    return Spots(_blend(surface.vertices[corners.T], u, v), surface.faces[chosen], corners, u, v)


def check_no_cloud_beside(mesh: Geometry) -> None:
    """Refuse a file that holds a cloud as well as a surface, since sampling would drop the cloud."""
    used = np.zeros(len(mesh.points), bool)
    used[mesh.corners] = True
    if used.mean() > 1 - _OUTSIDE_SHARE:
        return
    present = np.isfinite(mesh.points).all(1)
    loose, surface = mesh.points[present & ~used], mesh.points[present & used]
    if len(loose) < _SMALLEST_CLOUD or not len(surface):
        return
    outside = ((loose < surface.min(0)) | (loose > surface.max(0))).any(1).sum()
    if len(loose) > _LOOSE_SHARE * len(used) or outside > _OUTSIDE_SHARE * len(used):
        raise ValueError(
            f"{len(loose):,} of its {len(used):,} vertices are on no face, and sampling the faces would drop "
            f"them; save the cloud and the mesh apart, or set {option('mesh_points')} to 0 for all vertices"
        )


def face_normals(mesh: Geometry) -> np.ndarray:
    return _unit(_face_normals(mesh))


def vertex_normals(mesh: Geometry) -> np.ndarray:
    """From the faces around each vertex, weighted by their areas."""
    return _unit(_sums(mesh.corners, _face_normals(mesh).repeat(mesh.sizes, 0), len(mesh.points)))


def vertex_means(mesh: Geometry, face_values: np.ndarray) -> np.ndarray:
    sums = _sums(mesh.corners, face_values.repeat(mesh.sizes, 0), len(mesh.points))
    return sums / np.bincount(mesh.corners, minlength=len(sums)).clip(1)[:, None]


def _blend(corners: np.ndarray, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    a, b, c = corners
    return a + u * (b - a) + v * (c - a)


def _normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Each twice as long as its triangle's area."""
    normals = np.empty((len(triangles), 3))
    for start in range(0, len(triangles), _BLOCK):
        a, b, c = vertices[triangles[start : start + _BLOCK].T]
        normals[start : start + _BLOCK] = np.cross(b - a, c - a)
    return normals


def _fans(sizes: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Triangles around each face's first corner, and the face of each."""
    starts, counts = np.cumsum(sizes) - sizes, np.maximum(sizes - 2, 0)
    face = np.repeat(np.arange(len(sizes)), counts)
    second = starts[face] + np.arange(len(face)) - (np.cumsum(counts) - counts)[face] + 1
    return corners[np.stack([starts[face], second, second + 1], 1)], face


def _triangulate(
    vertices: np.ndarray, sizes: np.ndarray, corners: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A fan for each face, unless it would reach outside a concave one; and the face of each triangle."""
    if (sizes == 3).all():
        return corners.reshape(-1, 3), np.arange(len(sizes))
    fans, face = _fans(sizes, corners)
    normals = _normals(vertices, fans)
    face_normals = _sums(face, normals, len(sizes))
    folded = np.einsum("ij,ij->i", normals, face_normals[face]) < -1e-6 * (face_normals**2).sum(1)[face]
    concave, starts = np.unique(face[folded]), np.cumsum(sizes) - sizes
    parts = [
        _clip_ears(vertices, corners[starts[i] : starts[i] + sizes[i]], face_normals[i]) for i in concave
    ]
    convex = ~np.isin(face, concave)
    faces = np.concatenate([face[convex], concave.repeat([len(part) for part in parts])])
    return np.concatenate([fans[convex], *parts]), faces


def _sums(rows: np.ndarray, vectors: np.ndarray, count: int) -> np.ndarray:
    return np.stack([np.bincount(rows, axis, count) for axis in vectors.T], 1)


def _face_normals(mesh: Geometry) -> np.ndarray:
    """Each twice as long as its face's area."""
    fans, face = _fans(mesh.sizes, mesh.corners)
    with np.errstate(invalid="ignore", over="ignore"):
        normals = _sums(face, _normals(mesh.points.astype(np.float64), fans), len(mesh.sizes))
    return np.nan_to_num(normals, posinf=0, neginf=0)


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.hypot.reduce(vectors, 1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def _clip_ears(vertices: np.ndarray, corners: np.ndarray, normal: np.ndarray) -> np.ndarray:
    from mapbox_earcut import triangulate_float64

    flat = np.delete(vertices[corners] - vertices[corners[0]], np.abs(normal).argmax(), 1)
    triangles = triangulate_float64(np.ascontiguousarray(flat), np.array([len(flat)], np.uint32))
    return corners[triangles].reshape(-1, 3)
