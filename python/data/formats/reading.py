"""The clouds in one file."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..config import DEFAULTS, DataConfig
from ..errors import blame
from . import arrays, parse
from .fields import EVERYTHING, Wanted, field_columns, field_values
from .geometry import Geometry, finite, finite_rows
from .meshes import check_no_cloud_beside
from .point_labels import LabelFile, read_label_file
from .samples import Sample, field_labels, make_sample, only_rows, vertex_colors


class Cloud(NamedTuple):
    """The points of a file, and all else that it holds for each."""

    points: np.ndarray  # (N, 3), finite, at the file's precision
    channels: dict[str, np.ndarray]  # (N,) or (N, width)


class Item(NamedTuple):
    """One of a file's clouds."""

    geometry: Geometry
    position: int = -1  # in a stack
    label: int = -1
    stack: int = 0  # how many clouds that holds


def read_points(path: str | os.PathLike[str], config: DataConfig = DEFAULTS) -> np.ndarray:
    """(N, 3): the finite points of a file, or the vertices of a mesh, at the file's own precision."""
    with blame(path := _existing(path)):
        return _some(finite(parse(path, config).points))


def read_cloud(path: str | os.PathLike[str], config: DataConfig = DEFAULTS) -> Cloud:
    """The points as `read_points` gives them, and their channels by name.

    `color` (N, 3) and `intensity` (N,) are float32 from 0 to 1, and `normal` is float32 (N, 3). Every other
    field has its name in lower case, and the file's own values and type.
    """
    with blame(path := _existing(path)):
        geometry = parse(path, config, EVERYTHING)
        points, rows = _some(finite(geometry.points)), finite_rows(geometry.points)
        cloud = only_rows(geometry, rows)
        channels = {name: field_values(cloud, name) for name in field_columns(cloud.names)}
        if geometry.face_colors is not None and "color" not in channels:
            channels["color"] = vertex_colors(geometry)[rows]
        return Cloud(points, channels)


def read_samples(path: Path, config: DataConfig, label_file: LabelFile | None = None) -> Iterator[Sample]:
    """Each cloud of a file, with the channels and point labels that `config` names; or with those of
    `label_file`."""
    field = None if label_file else config.point_labels
    wanted, beside = Wanted((*config.channels, field) if field else tuple(config.channels)), None
    with blame(path):
        for item in read_items(path, config, wanted):
            count = len(_some(item.geometry.points, item.position))
            labels = field_labels(item.geometry, field, config.channels) if field else None
            if label_file:
                if beside is None:
                    beside = read_label_file(label_file, (item.stack, count) if item.stack else (count,))
                labels = beside[item.position] if item.stack else beside
            yield item_sample(path, item, config, config.mesh_points, labels)


def frame_sample(path: Path, config: DataConfig) -> Sample:
    """A file as one frame of a video, with `config.channels`. A mesh gives `frame_points` points.

    A frame may be empty, and then has no channels.
    """
    return _sample(
        path, parse(path, config, Wanted(tuple(config.channels))), config, config.frame_points, None
    )


def array_frames(file: arrays.ArrayFile, config: DataConfig) -> Iterator[Iterator[Sample]]:
    """For each video of an array (frames, points, C) or (videos, frames, points, C), its frames as
    `frame_sample` gives them."""
    items = arrays.geometries(file, config, Wanted(tuple(config.channels)))
    videos = [items] if arrays.rank(file.array) == 3 else map(_frames, items)
    for frames in videos:
        yield (make_sample(frame, config, 0) for frame in frames)


def read_items(path: Path, config: DataConfig, wanted: Wanted) -> Iterator[Item]:
    if path.suffix.lower() not in arrays.SUFFIXES:
        yield Item(parse(path, config, wanted))
        return
    with arrays.open_arrays(path, config) as file:
        stack, geometries = arrays.stack_size(file.array), arrays.geometries(file, config, wanted)
        if not stack:
            yield Item(next(geometries))
            return
        for position, label in enumerate(arrays.item_labels(file.labels(), stack)):
            yield Item(next(geometries), position, label, stack)


def item_sample(
    path: Path, item: Item, config: DataConfig, mesh_points: int, labels: np.ndarray | None = None
) -> Sample:
    sample = _sample(path, item.geometry, config, mesh_points, labels)
    _some(sample.points, item.position)
    return sample._replace(item=item.position, label=item.label)


def sample_name(path: str, item: int) -> str:
    return path if item < 0 else f"{path}[{item}]"


def _sample(
    path: Path, geometry: Geometry, config: DataConfig, count: int, labels: np.ndarray | None
) -> Sample:
    count = count if config.mesh_points else 0
    sample = make_sample(geometry, config, count, labels)
    # An OFF file is one surface. Its loose vertices, common in CAD models, are left over from lines.
    if count and sample.faces and path.suffix.lower() != ".off":
        check_no_cloud_beside(geometry)
    return sample


def _frames(video: Geometry) -> Iterator[Geometry]:
    return (only_rows(video, i)._replace(points=points) for i, points in enumerate(video.points))


def _some(points: np.ndarray, position: int = -1) -> np.ndarray:
    if not len(points):
        raise ValueError(f"{'it' if position < 0 else f'cloud {position}'} has no finite point")
    return points


def _existing(path: str | os.PathLike[str]) -> Path:
    if not os.path.exists(path):
        raise FileNotFoundError(f"{path}: no such file")
    if os.path.isdir(path):
        raise IsADirectoryError(f"{path}: expected a file, got a folder")
    return Path(path)
