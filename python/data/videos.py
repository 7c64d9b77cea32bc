"""The videos in one file or one folder of frames."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from natsort import natsorted, ns

from . import depth_videos
from .config import DataConfig, option
from .depth import pixels, read_png
from .files import is_note, listing, suffix
from .formats import PARSERS, arrays, blame, parse
from .formats.geometry import finite
from .readers import Sample
from .sampling import thin

MAX_FRAMES = 50_000


def read_videos(path: Path, config: DataConfig, span: tuple[int, int] | None = None) -> Iterator[Sample]:
    if path.is_dir():
        yield _read_folder(path, config)
    elif depth_videos.MSR_NAME.fullmatch(path.name):
        yield _from_depth(*depth_videos.read_msr(path), config)
    elif path.suffix.lower() in arrays.SUFFIXES:
        yield from _read_array(path, config)
    else:
        raise ValueError(f"a video is a folder of frames or an array in a {', '.join(arrays.SUFFIXES)} file")


def frame_names(names: list[str]) -> list[str]:
    """Those of a folder's files that are frames: its point files, or else its PNG images."""
    points = [name for name in names if suffix(name) in PARSERS and not is_note(name)]
    return points or [name for name in names if suffix(name) == ".png"]


def _read_folder(folder: Path, config: DataConfig) -> Sample:
    names = frame_names(listing(folder)[1])
    _check_length(len(names))
    if len(kinds := sorted({suffix(name) for name in names})) > 1:
        raise ValueError(f"the frames of a video must have one format, got {' and '.join(kinds)}")
    names = natsorted(names, alg=ns.FLOAT | ns.NOEXP | ns.IGNORECASE)  # 2 before 10, and 0.25 before 0.5

    def frames() -> Iterator[np.ndarray]:
        for name in names:
            with blame(name):
                yield read_png(folder / name) if kinds == [".png"] else parse(folder / name, config).points

    return _from_depth(frames(), (), config) if kinds == [".png"] else _from_points(frames(), config)


def _read_array(path: Path, config: DataConfig) -> Iterator[Sample]:
    with arrays.open_array(path, config) as (array, labels):
        if arrays.rank(array) == 3:
            _check_length(len(array))
            if array.ndim == 3 and array.shape[2] > arrays.MAX_COLUMNS and not config.xyz_columns:
                yield _from_depth(array, (), config)
            else:
                yield _from_points(arrays.unstack(array, config), config)
        elif arrays.rank(array) == 4 and len(array):
            _check_length(array.shape[1])
            stack = zip(arrays.stack_labels(labels, len(array)), arrays.unstack(array, config), strict=True)
            for i, (label, video) in enumerate(stack):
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
        _check_length(len(kept))
    if not stored:
        within = f" within {option('depth_range')}" if config.depth_range else ""
        raise ValueError(f"no frame has a point{within}")
    return Sample(np.concatenate(kept), stored, counts=tuple(map(len, kept)))


def _check_length(frames: int) -> None:
    if frames > MAX_FRAMES:
        raise ValueError(
            f"the video has more than {MAX_FRAMES:,} frames, which is the limit; cut it into parts"
        )
