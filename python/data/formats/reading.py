"""The clouds in one file."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..config import DEFAULTS, DataConfig
from ..errors import blame
from ..identity import NO_SKETCH
from ..sampling import draw
from . import arrays, parse
from .geometry import Geometry, finite
from .meshes import sample_surface


class Cloud(NamedTuple):
    name: str  # the path, followed by "[i]" in a file of several clouds
    points: np.ndarray  # (N, 3), finite, at the file's precision
    label: int  # -1 if the file has none


class Sample(NamedTuple):
    """A cloud or a video, as the cache takes it."""

    points: np.ndarray  # (N, 3), frame after frame: finite coordinates, or uint16 (column, row, depth)
    stored: int  # finite points in the file
    faces: int = 0
    counts: tuple[int, ...] = ()  # points per frame of a video
    camera: tuple[float, ...] = ()  # fx, fy, cx, cy and depth scale, which turn pixels into points
    item: int = -1  # the position in a file of several
    label: int = -1
    sketch: np.ndarray = NO_SKETCH  # see identity.py
    fields: tuple[str, ...] = ()  # the names of all that the file holds per point, besides x, y and z
    channels: Mapping[str, np.ndarray] = {}  # those that `config.channels` names: finite float32 (N, width)
    point_labels: np.ndarray | None = None  # int32 (N,): the file's own codes, or -1 for no label


def read_points(path: str | os.PathLike[str], config: DataConfig = DEFAULTS) -> np.ndarray:
    """(N, 3): the finite points of a file, or the vertices of a mesh, at the file's own precision."""
    with blame(path := _existing(path)):
        return _some(parse(path, config).points, "it")


def read_clouds(path: str | os.PathLike[str], config: DataConfig = DEFAULTS) -> Iterator[Cloud]:
    """Each cloud of a file as a dataset gives it: meshes are sampled, large clouds thinned or cropped."""
    with blame(path := _existing(path)):
        for sample in read_samples(path, config):
            yield Cloud(sample_name(str(path), sample.item), draw(sample.points, config), sample.label)


def read_samples(path: Path, config: DataConfig) -> Iterator[Sample]:
    if path.suffix.lower() not in arrays.SUFFIXES:
        yield _single(parse(path, config), config)
        return
    with arrays.open_array(path, config) as (array, labels):
        if arrays.rank(array) == 2:
            yield _single(Geometry(arrays.coordinates(array, config)), config)
            return
        if arrays.rank(array) != 3 or not len(array):
            raise ValueError(f"expected shape (points, C) or (clouds, points, C), got {array.shape}")
        for i, (label, points) in enumerate(arrays.labelled_items(array, labels, config)):
            points = _some(points, f"cloud {i}")
            yield Sample(points, len(points), item=i, label=label)


def sample_name(path: str, item: int) -> str:
    return path if item < 0 else f"{path}[{item}]"


def _single(geometry: Geometry, config: DataConfig) -> Sample:
    points = _some(geometry.points, "it")
    surface = sample_surface(geometry, config.mesh_points)
    return Sample(points if surface is None else surface, len(points), len(geometry.sizes))


def _some(points: np.ndarray, name: str) -> np.ndarray:
    if not len(points := finite(points)):
        raise ValueError(f"{name} has no finite point")
    return points


def _existing(path: str | os.PathLike[str]) -> Path:
    if not os.path.exists(path):
        raise FileNotFoundError(f"{path}: no such file")
    if os.path.isdir(path):
        raise IsADirectoryError(f"{path}: expected a file, got a folder")
    return Path(path)
