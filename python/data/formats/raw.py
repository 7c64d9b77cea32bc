"""Headerless rows of float32, as in KITTI and nuScenes."""

from pathlib import Path

import numpy as np

from ..config import DataConfig, option
from .geometry import Geometry, check_count, xyz_columns


def read_raw(path: Path, config: DataConfig) -> Geometry:
    size = path.stat().st_size
    if not size:
        return Geometry(np.empty((0, 3), np.float32))
    width = config.bin_columns or (5 if path.name.lower().endswith(".pcd.bin") else None)
    check_count(size // (4 * (width or 4)))
    values = np.fromfile(path, "<f4")
    if width is None and not (size % 16 == 0 and _is_kitti(values.reshape(-1, 4))):
        raise ValueError(
            f"a raw .bin does not say how many float32 values a point has, and this is no whole KITTI sweep; "
            f"set {option('bin_columns')}"
        )
    width = width or 4
    if size % (4 * width):
        raise ValueError(
            f"its {size:,} bytes are not rows of {width} float32; "
            f"is it truncated, or is {option('bin_columns')} wrong?"
        )
    return Geometry(values.reshape(-1, width)[:, xyz_columns(width, config)])


def _is_kitti(rows: np.ndarray) -> bool:
    """Whether every fourth value is a reflectance, from 0 to 1, while the three before it range wider.

    With another width the columns would mix. Even and odd rows are judged apart, which rules out eight.
    """
    if len(rows) < 8 or not ((rows[:, 3] >= 0) & (rows[:, 3] <= 1)).all():
        return False
    return all((np.abs(rows[start::2, axis]) > 1).any() for start in (0, 1) for axis in range(3))
