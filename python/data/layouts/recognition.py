"""Recognising a dataset: which files belong to which split, and what their classes are called."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ..config import DataConfig
from ..files import holds_only_runs, listing, point_files, without_features
from ..synthetic.generated import is_generated, named_shapes
from ..video.depth_benchmarks import MSR_NAME, NTU_NAME, NVGESTURE_NAME, is_shrec
from . import benchmarks, label_files, segmentation_benchmarks, video_benchmarks
from .folders import folder_layout
from .label_table import apply_table, read_table
from .sources import Layout, Source
from .up_axis import known_up

PathLike = str | os.PathLike[str]


def recognise(data: PathLike, config: DataConfig, video: bool) -> Layout:
    if is_generated(data):
        return _generated(os.fspath(data), video)
    path = Path(os.path.abspath(data))
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder")
    if not video and _is_benchmark_video(path):
        raise ValueError(f"{path} is a video, but single clouds are expected here")
    if not path.is_dir() or _is_benchmark_video(path):
        return _single(path, config, video)
    table = read_table(config) if config.labels else None
    layout = _benchmark(path, config, video)
    if layout is None:
        layout = folder_layout(path, config, video, table is not None and table.has_splits)
        layout.up = known_up(layout.sources)
    return apply_table(layout, table, path, config) if table else layout


def _generated(name: str, video: bool) -> Layout:
    named_shapes(name)  # refuses a malformed name
    if video:
        raise ValueError(f"{name} holds single clouds, but videos are expected here")
    return Layout("generated shapes", [Source(name)], up="z", scenes=False)


def _single(path: Path, config: DataConfig, video: bool) -> Layout:
    sources = [Source(str(path))]
    if not video and (end := label_files.label_suffix(config)):
        matched, _ = label_files.match_labels([str(path)], label_files.labels_around(path, end), end)
        sources = label_files.attach_labels(sources, matched, end, path.parent, config)
    return Layout("video" if video else "file", sources, stored_labels=True, up=known_up(sources))


def is_video_benchmark(path: PathLike) -> bool:
    """Whether this is a video benchmark or one of its videos, and so cannot be meant as clouds."""
    path = Path(os.path.abspath(path))
    return _is_benchmark_video(path) or any(_video_benchmark(*level) for level in _levels(path))


def _is_benchmark_video(path: Path) -> bool:
    named = MSR_NAME.fullmatch(path.name) or NTU_NAME.fullmatch(path.name) or path.name == NVGESTURE_NAME
    return bool(named) or is_shrec(path)


def _benchmark(path: Path, config: DataConfig, video: bool) -> Layout | None:
    for root, folders, files in _levels(path):
        layout = _video_benchmark(root, folders, files)
        if layout and not video:
            raise ValueError(f"{path} holds the videos of {layout.name}, but single clouds are expected here")
        for recogniser in () if video else (*benchmarks.RECOGNISERS, *segmentation_benchmarks.RECOGNISERS):
            layout = layout or recogniser(root, folders, files, config)
        if layout:
            start = len(os.path.join(root, ""))
            used = {source.path[start:].split(os.sep)[0] for source in layout.sources}
            layout.ignored = [str(root / name) for name in folders + files if name not in used]
            return layout
    return None


def _video_benchmark(root: Path, folders: list[str], files: list[str]) -> Layout | None:
    found = (recogniser(root, folders, files) for recogniser in video_benchmarks.RECOGNISERS)
    return next(filter(None, found), None)


def _levels(path: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """A folder with its listing, and so on down while it only wraps another, as unpacking leaves it."""
    for _ in range(4 if path.is_dir() else 0):
        folders, files = listing(path)
        yield path, folders, files
        inner = list(islice((name for name in folders if not holds_only_runs(path / name)), 2))
        if len(inner) != 1 or point_files(without_features(path, files)):
            return
        path /= inner[0]
