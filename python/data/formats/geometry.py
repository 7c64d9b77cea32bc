"""What every format is parsed into."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

MAX_POINTS = 200_000_000
NO_FACES = np.empty(0, np.int64), np.empty(0, np.int64)


class Geometry(NamedTuple):
    points: np.ndarray  # (N, 3) as stored, finite or not
    sizes: np.ndarray = NO_FACES[0]  # corners per face
    corners: np.ndarray = NO_FACES[1]  # indices into `points`, face after face
    names: tuple[str, ...] = ()  # of each column, as the file spells it; "" for coordinates and padding
    values: Mapping[int, np.ndarray] = {}  # (N,) or (N, width), of the columns that were wanted
    face_colors: np.ndarray | None = None  # (faces, 3) if the file has them; without rows unless wanted


def check_count(count: int, held: float = np.inf, what: str = "points") -> None:
    """Refuse a header's claim before anything of that size is allocated."""
    if not 0 <= count <= held:
        raise ValueError(
            f"the header claims {count:,} {what}, which the file does not hold; is it truncated?"
        )
    if count > MAX_POINTS:
        raise ValueError(f"it has {count:,} {what}; the limit is {MAX_POINTS:,}")


def as_float(points: np.ndarray) -> np.ndarray:
    """The narrowest native float, from float32 up, that holds these numbers."""
    return np.asarray(points, np.float32 if np.can_cast(points.dtype, np.float32) else np.float64)


def finite_rows(points: np.ndarray) -> np.ndarray | slice:
    """An index of the finite points, which copies nothing if all are."""
    present = np.isfinite(points)
    return slice(None) if present.all() else present.all(1)


def finite(points: np.ndarray) -> np.ndarray:
    return as_float(points)[finite_rows(points)]


def check_end(more: object) -> None:
    if more:
        raise ValueError("it holds more data than its header announces")
