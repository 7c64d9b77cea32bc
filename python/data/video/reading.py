"""The videos in one file or one folder of frames."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..config import DEFAULTS, DataConfig, option
from ..files import suffix
from ..formats import arrays, parse
from ..formats.geometry import Geometry, finite
from ..formats.meshes import sample_surface
from ..formats.reading import Sample
from . import depth_benchmarks
from .depth import back_project, check_axis_order, check_fit, pixels, read_png
from .frames import check_length, frame_files, read_each
from .matlab import read_mat
from .thinning import join_frames


def read_videos(path: Path, config: DataConfig, span: tuple[int, int] | None = None) -> Iterator[Sample]:
    if depth_benchmarks.is_shrec(path):
        yield _from_depth(*depth_benchmarks.read_shrec(path), config)
    elif depth_benchmarks.NTU_NAME.fullmatch(path.name):
        yield _from_depth(*depth_benchmarks.read_ntu(path), config)
    elif path.is_dir():
        yield _read_folder(path, config)
    elif path.name == depth_benchmarks.NVGESTURE_NAME:
        yield _from_depth(*depth_benchmarks.read_nvgesture(path, span), config)
    elif depth_benchmarks.MSR_NAME.fullmatch(path.name):
        yield _from_depth(*depth_benchmarks.read_msr(path, config), config)
    elif suffix(path.name) == ".mat":
        yield _from_depth_array(read_mat(path, config), config)
    elif suffix(path.name) in arrays.SUFFIXES:
        yield from _read_array(path, config)
    else:
        raise ValueError(
            f"a video is a folder of frames or an array in a {', '.join(arrays.SUFFIXES)} or .mat file"
        )


def _read_folder(folder: Path, config: DataConfig) -> Sample:
    files = frame_files(folder)
    if suffix(files[0].name) == ".png":
        return _from_depth(read_each(files, read_png), (), config)
    return _from_points(read_each(files, lambda file: _frame_points(parse(file, config), config)), config)


def _frame_points(geometry: Geometry, config: DataConfig) -> np.ndarray:
    surface = sample_surface(geometry, config.frame_points)
    return geometry.points if surface is None else surface


def _read_array(path: Path, config: DataConfig) -> Iterator[Sample]:
    with arrays.open_array(path, config) as (array, labels):
        if arrays.rank(array) == 3:
            check_length(len(array))
            if array.ndim == 3 and array.shape[2] > arrays.MAX_COLUMNS and not config.xyz_columns:
                yield _from_depth_array(array, config)
            else:
                if array.ndim == 3 and config.intrinsics and "intrinsics" not in config.inherited:
                    check_axis_order(array.shape, config.intrinsics)  # few frames, in the last axis
                yield _from_points(arrays.unstack(array, config), config)
        elif arrays.rank(array) == 4 and len(array):
            check_length(array.shape[1])
            for i, (label, video) in enumerate(arrays.labelled_items(array, labels, config)):
                yield _from_points(video, config)._replace(item=i, label=label)
        else:
            raise ValueError(
                f"expected shape (frames, points, C) or (videos, frames, points, C), got {array.shape}"
            )


def _from_points(frames: Iterable[np.ndarray], config: DataConfig) -> Sample:
    return join_frames((Sample(points, len(points)) for points in map(finite, frames)), config)


def _from_depth_array(array: Any, config: DataConfig) -> Sample:
    if config.intrinsics:
        check_fit(array.shape, config.intrinsics)
    return _from_depth(array, (), config)


def _from_depth(
    images: Iterable[np.ndarray], own_intrinsics: tuple[float, ...], config: DataConfig
) -> Sample:
    """A benchmark has its own camera and unit, which outrank those taken over from a run on other files."""
    outranked = config.inherited if own_intrinsics else ()
    intrinsics = own_intrinsics if "intrinsics" in outranked else config.intrinsics or own_intrinsics
    scale = DEFAULTS.depth_scale if "depth_scale" in outranked else config.depth_scale
    limits = None if "depth_range" in outranked else config.depth_range
    if not intrinsics:
        raise ValueError(f"depth images need their camera: set {option('intrinsics')} to [fx,fy,cx,cy]")
    if config.channels:
        raise ValueError(f"depth images have no channel {config.channels[0]}, only x, y and z")
    frames = (pixels(image, scale, limits) for image in images)
    video = join_frames((Sample(found, len(found)) for found in frames), config, (*intrinsics, scale))
    if video.points.dtype == np.uint16:
        return video
    return video._replace(points=np.ascontiguousarray(back_project(video.points, video.camera)), camera=())
