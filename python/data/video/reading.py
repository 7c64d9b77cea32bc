"""The videos in one file or one folder of frames."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ..config import DataConfig, option
from ..files import suffix
from ..formats import arrays, parse
from ..formats.geometry import Geometry, finite
from ..formats.meshes import sample_surface
from ..formats.reading import Sample
from ..sampling import thin
from . import depth_benchmarks
from .depth import pixels, read_png
from .frames import check_length, frame_files, read_each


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
        yield _from_depth(*depth_benchmarks.read_msr(path), config)
    elif path.suffix.lower() in arrays.SUFFIXES:
        yield from _read_array(path, config)
    else:
        raise ValueError(f"a video is a folder of frames or an array in a {', '.join(arrays.SUFFIXES)} file")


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
                yield _from_depth(array, (), config)
            else:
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
    return _collect(map(finite, frames), config)


def _from_depth(images: Iterable[np.ndarray], intrinsics: tuple[float, ...], config: DataConfig) -> Sample:
    if not (intrinsics := tuple(config.intrinsics or intrinsics)):
        raise ValueError(f"depth images need their camera: set {option('intrinsics')} to [fx,fy,cx,cy]")
    frames = (pixels(image, config.depth_scale, config.depth_range) for image in images)
    return _collect(frames, config)._replace(camera=(*intrinsics, config.depth_scale))


def _collect(frames: Iterable[np.ndarray], config: DataConfig) -> Sample:
    rng, kept, stored = np.random.default_rng(0), [], 0
    for frame in frames:
        kept.append(thin(frame, config.frame_points, rng))
        stored += len(frame)
        check_length(len(kept))
    if not stored:
        within = f" within {option('depth_range')}" if config.depth_range else ""
        raise ValueError(f"no frame has a point{within}")
    return Sample(np.concatenate(kept), stored, counts=tuple(map(len, kept)))
