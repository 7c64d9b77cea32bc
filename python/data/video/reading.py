"""The videos in one file or one folder of frames."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..config import DEFAULTS, DataConfig, option
from ..files import suffix
from ..formats import arrays, parse
from ..formats.columns import MAX_COLUMNS, places_axes
from ..formats.geometry import finite
from ..formats.reading import array_frames, frame_sample
from ..formats.samples import Sample
from ..identity import anchor_rows, point_sketch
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
    video = join_frames(read_each(files, lambda file: frame_sample(file, config)), config)
    if not video.faces:
        return video
    # The points on a mesh depend on how many are drawn, so the sketch is made of vertices.
    filled = [file for file, count in zip(files, video.counts, strict=True) if count]
    meshes = (finite(parse(filled[i], config).points) for i in anchor_rows(len(filled)))
    anchors = [vertices[anchor_rows(len(vertices))[i]] for i, vertices in enumerate(meshes)]
    return video._replace(sketch=point_sketch(np.array(anchors), video.stored))


def _read_array(path: Path, config: DataConfig) -> Iterator[Sample]:
    with arrays.open_arrays(path, config) as file:
        array = file.array
        if arrays.rank(array) == 3:
            check_length(len(array))
            if array.ndim == 3 and array.shape[2] > MAX_COLUMNS and not places_axes(config):
                yield _from_depth_array(array, config)
                return
            if array.ndim == 3 and config.intrinsics and "intrinsics" not in config.inherited:
                check_axis_order(array.shape, config.intrinsics)  # depths, with few frames in the last axis
            yield join_frames(next(array_frames(file, config)), config)
        elif arrays.rank(array) == 4 and len(array):
            check_length(array.shape[1])
            labels = arrays.item_labels(file.labels(), len(array))
            for i, frames in enumerate(array_frames(file, config)):
                yield join_frames(frames, config)._replace(item=i, label=labels[i])
        else:
            raise ValueError(
                f"expected shape (frames, points, C) or (videos, frames, points, C), got {array.shape}"
            )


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
    if video.points.dtype != np.uint16:
        points = np.ascontiguousarray(back_project(video.points, video.camera))
        video = video._replace(points=points, camera=())
    return video._replace(from_depth=True)
