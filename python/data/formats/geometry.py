"""What every format is parsed into."""

from typing import NamedTuple

import numpy as np

from ..config import DataConfig, option

MAX_POINTS = 200_000_000
NO_FACES = np.empty(0, np.int64), np.empty(0, np.int64)


class Geometry(NamedTuple):
    points: np.ndarray  # (N, 3) as stored, finite or not
    sizes: np.ndarray = NO_FACES[0]  # corners per face
    corners: np.ndarray = NO_FACES[1]  # indices into `points`, face after face


def check_count(count: int, held: float = np.inf, what: str = "points") -> None:
    """Refuse a header's claim before anything of that size is allocated."""
    if not 0 <= count <= held:
        raise ValueError(
            f"the header claims {count:,} {what}, which the file does not hold; is it truncated?"
        )
    if count > MAX_POINTS:
        raise ValueError(f"it has {count:,} {what}; the limit is {MAX_POINTS:,}")


def xyz_columns(width: int, config: DataConfig, names: list[str] | None = None) -> list[int]:
    """Where x, y and z are: as configured, else as named, else first."""
    if config.xyz_columns:
        if max(config.xyz_columns) > width:
            raise ValueError(
                f"{option('xyz_columns')} is {config.xyz_columns}, but there are {width} columns"
            )
        return [column - 1 for column in config.xyz_columns]
    if width < 3:
        raise ValueError(f"expected x, y and z, but there are only {width} columns")
    return [0, 1, 2] if names is None else named_columns(names)


def named_columns(names: list[str]) -> list[int]:
    lower = [name.lower() for name in names]
    if any(lower.count(axis) != 1 for axis in "xyz"):
        raise ValueError(f"expected one field each called x, y and z, got {', '.join(names[:20]) or 'none'}")
    return [lower.index(axis) for axis in "xyz"]


def as_float(points: np.ndarray) -> np.ndarray:
    """The narrowest native float, from float32 up, that holds these numbers."""
    return np.asarray(points, np.float32 if np.can_cast(points.dtype, np.float32) else np.float64)


def finite(points: np.ndarray) -> np.ndarray:
    points = as_float(points)
    present = np.isfinite(points)
    return points if present.all() else points[present.all(1)]


def check_end(more: object) -> None:
    if more:
        raise ValueError("it holds more data than its header announces")
