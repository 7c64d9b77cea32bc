"""Recognising a dataset: which files belong to which split, and what their classes are called."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from . import video_benchmarks
from .config import DEFAULTS, DataConfig
from .depth_videos import MSR_NAME, NTU_NAME
from .files import is_note, listing, suffix
from .folders import folder_layout
from .formats import PARSERS
from .sources import Layout, Source

Split = Literal["train", "test", "all"]
PathLike = str | os.PathLike[str]


def recognise(data: PathLike, config: DataConfig, video: bool) -> Layout:
    path = Path(os.path.abspath(data))
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder")
    benchmark = _video_benchmark(path)
    if not video and (benchmark or _is_benchmark_video(path)):
        raise ValueError(f"{path} holds videos, but single clouds are expected here")
    if not path.is_dir():
        return Layout("file", [Source(str(path))], stored_labels=True)
    return benchmark or folder_layout(path, config, video)


def has_split(path: PathLike, split: Split, config: DataConfig = DEFAULTS, *, video: bool = False) -> bool:
    return split in recognise(path, config, video).by_split()


def is_video_benchmark(path: PathLike) -> bool:
    """Whether this is a video benchmark or one of its videos, and so cannot be meant as clouds."""
    return _is_benchmark_video(Path(path)) or _video_benchmark(Path(path)) is not None


def _is_benchmark_video(path: Path) -> bool:
    return bool(MSR_NAME.fullmatch(path.name) or NTU_NAME.fullmatch(path.name))


def _video_benchmark(path: Path) -> Layout | None:
    found = (recogniser(*level) for level in _levels(path) for recogniser in video_benchmarks.RECOGNISERS)
    return next(filter(None, found), None)


def _levels(path: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """A folder with its listing, and so on down while it only wraps another, as unpacking leaves it."""
    for _ in range(4 if path.is_dir() else 0):
        folders, files = listing(path)
        yield path, folders, files
        if len(folders) != 1 or any(suffix(name) in PARSERS and not is_note(name) for name in files):
            return
        path /= folders[0]
