"""Recognising a sample in another file, format, unit or precision, so that no copy crosses a split unseen.

An identity has two hashes for exact copies and a sketch for near ones. A sketch is a short vector, free of
position and unit, that rounding moves by less than `TOLERANCE`. It is taken before any point is left out.
"""

from collections.abc import Sequence

import numpy as np
import torch

import pointops

ANCHORS = 8
TOLERANCE = 0.1  # holds a cloud of radius 1 that was rounded to 0.01
MESH_GAIN = 20  # different meshes can be more alike than different samplings, so they must agree closer
SKETCH_SIZE = 3 * ANCHORS + 5
IDENTITY = np.dtype([("exact", "<i8"), ("unordered", "<i8"), ("sketch", "<f2", SKETCH_SIZE)])
NO_SKETCH = np.full(SKETCH_SIZE, np.nan)

_BLOCK = 2048  # vertices whose projections stay in the processor's cache
_GOLDEN = (5**0.5 - 1) / 2
_SPOTS = np.arange(1, ANCHORS + 1) * _GOLDEN % 1  # in no step with the rows of an organised scan
_MANY_SPOTS = np.arange(1, 257) * _GOLDEN % 1
_SIGNS = np.random.RandomState(0).permutation(np.repeat([-0.2, 0.2], 128))  # this generator never changes
_NO_DETAIL = np.zeros(3)
_HEIGHTS, _ANGLES = (
    np.linspace(-0.95, 0.95, 3 * ANCHORS - 4),
    2 * np.pi * _GOLDEN * np.arange(3 * ANCHORS - 4),
)
_RADII = np.sqrt(1 - _HEIGHTS**2)
_DIRECTIONS = np.stack([_RADII * np.cos(_ANGLES), _RADII * np.sin(_ANGLES), _HEIGHTS], 1)


def anchor_rows(count: int) -> np.ndarray:
    """Which of so many points a sketch is made of."""
    return (_SPOTS * count).astype(np.int64)


def point_sketch(anchors: np.ndarray, count: int, detail: np.ndarray = _NO_DETAIL) -> np.ndarray:
    """Of a cloud or video with `count` points, from `ANCHORS` of them that are chosen by their rank."""
    offsets = anchors.astype(np.float64) - anchors[0]
    offsets -= offsets.sum(0) / ANCHORS
    size = np.sqrt(np.square(offsets).sum() / ANCHORS)
    if not 0 < size < np.inf or count < 2 * ANCHORS:  # so few points can agree by chance
        return NO_SKETCH
    lengths = np.concatenate([offsets.ravel(), detail]) / size
    return np.concatenate([lengths.clip(-1e4, 1e4), [count % 1021, count // 1021 % 1021]])


def cloud_sketch(points: np.ndarray) -> np.ndarray:
    """All anchors of a fixed sensor's scans may be background, so a sum of many more points joins them.

    Its signs are random, so that rounding errors cancel where a real difference does not.
    """
    many = points.take((_MANY_SPOTS * len(points)).astype(np.int64), 0).astype(np.float64)
    return point_sketch(many[:ANCHORS], len(points), _SIGNS @ (many - many[0]))


def mesh_sketch(vertices: np.ndarray, triangles: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """The surface's reach in fixed directions, its centroid and its area, none of which depends on the order
    of the faces or on how they are cut into triangles. `areas` are finite, and not all zero."""
    weights = np.bincount(triangles.ravel(), areas.repeat(3), len(vertices))
    if not weights.all():
        vertices, weights = vertices[weights > 0], weights[weights > 0]
    directions = np.vstack([_DIRECTIONS, np.eye(3), -np.eye(3)])
    blocks = range(0, len(vertices), _BLOCK)
    farthest = np.max([(directions @ vertices[start : start + _BLOCK].T).max(1) for start in blocks], 0)
    reach, high, low = np.split(farthest - directions @ (weights @ vertices / weights.sum()), [-6, -3])
    size = reach.mean()
    middle = (high - low) / 2 / size
    measures = np.concatenate([reach / size - 1, middle, [np.log(areas.sum() / size**2) / 4]])
    return np.concatenate([MESH_GAIN * measures, [0, 0, 0, -1, -1]])


def unordered_hash(rows: np.ndarray) -> int:
    """Of float32 points (N, 3), in whatever order."""
    x, y, z = np.ascontiguousarray(rows, "<f4").view("<u4").T
    mixed = (x * np.uint64(0x9E3779B97F4A7C15) + y) * np.uint64(0xBF58476D1CE4E5B9) + z
    return int(((mixed ^ (mixed >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)).sum().view(np.int64))


def is_among(identities: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which of `identities` have a copy in `others`."""
    found = np.isin(identities["exact"], others["exact"])
    found |= np.isin(identities["unordered"], others["unordered"])
    found[~found] = _first_near(identities[~found], others) >= 0
    return found


def copy_keys(identities: np.ndarray) -> list[np.ndarray]:
    """Arrays of numbers, in at least one of which a sample and its copy are equal."""
    near = _first_near(identities, identities)
    return [identities["exact"], identities["unordered"], np.where(near < 0, np.arange(len(near)), near)]


def union(parts: Sequence[np.ndarray]) -> np.ndarray:
    joined = np.concatenate(parts)
    return joined[np.unique(joined["exact"], return_index=True)[1]]


def _first_near(identities: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each, the first of `others` with nearly its sketch, or -1."""
    query, points = (torch.from_numpy(part["sketch"].astype(np.float32)) for part in (identities, others))
    return pointops.ball_query(query, points, TOLERANCE, 1).idx[:, 0].numpy()
