"""The files that are the frames of one video."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from ..errors import blame
from ..files import listing, point_files, suffix
from .frame_order import in_order

MAX_FRAMES = 50_000
Frame = TypeVar("Frame")


def frame_names(names: list[str]) -> list[str]:
    """Those of a folder's files that are frames: its point files, or else its PNG images."""
    points = point_files(names)
    images = [name for name in names if suffix(name) == ".png"]
    # A file or two of time stamps or calibration among depth images do not make a video of tables.
    only_text = all(suffix(name) in (".txt", ".csv") for name in points)
    return images if not points or (only_text and 2 * len(points) < len(images)) else points


def frame_files(folder: Path) -> list[Path]:
    """In the order of their numbers: 2 before 10, 0.25 before 0.5, and v1.2 before v1.10."""
    names = frame_names(listing(folder)[1])
    check_length(len(names))
    if len(kinds := sorted({suffix(name) for name in names})) != 1:
        raise ValueError(f"expected frames of one format, got {' and '.join(kinds) or 'none'}")
    return [folder / name for name in in_order(names)]


def read_each(files: list[Path], read: Callable[[Path], Frame]) -> Iterator[Frame]:
    for file in files:
        with blame(file.name):
            frame = read(file)
        yield frame


def check_length(frames: int) -> None:
    if frames > MAX_FRAMES:
        raise ValueError(
            f"the video has more than {MAX_FRAMES:,} frames, which is the limit; cut it into parts"
        )
