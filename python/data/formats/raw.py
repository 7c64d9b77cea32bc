"""Headerless rows of float32, as in KITTI and nuScenes."""

import re
from pathlib import Path

import numpy as np

from ..config import DataConfig, option
from .columns import places_axes, table_columns, without_inherited
from .fields import Wanted
from .geometry import Geometry, check_count

_NAMES = {4: ("x", "y", "z", "intensity"), 5: ("x", "y", "z", "intensity", "ring")}
_OTHER_FORMATS = {
    "a PCD file": rb"(?s)(.*\n)?(FIELDS|COLUMNS) \w",
    "a PLY file": rb"ply\s+(format|comment)",
    "a LAS file": rb"LASF",
    "an NPY file": rb"\x93NUMPY",
    "an HDF5 file": rb"\x89HDF",
    "a ZIP or NPZ file": rb"PK\x03\x04",
    "a CloudCompare project": rb"CCB2",
    "text": rb"[\t\n\r -~]{48}",
}


def read_raw(path: Path, config: DataConfig, wanted: Wanted) -> Geometry:
    size, nuscenes = path.stat().st_size, path.name.lower().endswith(".pcd.bin")
    if not size:
        return Geometry(np.empty((0, 3), np.float32))
    check_count(size // (4 * (config.bin_columns or (5 if nuscenes else 4))))
    values = np.fromfile(path, "<f4")
    for name, start in _OTHER_FORMATS.items():
        if re.match(start, values[:256].tobytes()):
            raise ValueError(f"it is {name}, not rows of float32; is the suffix wrong?")

    width, stated = without_inherited(config).bin_columns, False
    if nuscenes or (width is None and size % 16 == 0 and _is_kitti(values.reshape(-1, 4))):
        config, width, stated = without_inherited(config), width or (5 if nuscenes else 4), True
    elif (width := config.bin_columns) is None:
        raise ValueError(
            f"a raw .bin does not say how many float32 values a point has, and this is no whole KITTI sweep; "
            f"set {option('bin_columns')}"
        )
    if size % (4 * width):
        raise ValueError(
            f"its {size:,} bytes are not rows of {width} float32; "
            f"is it truncated, or is {option('bin_columns')} wrong?"
        )
    usual = (stated or width == 4) and not places_axes(config)
    axes, names = table_columns(width, config, _NAMES.get(width, ()) if usual else ())
    rows = values.reshape(-1, width)
    return Geometry(rows[:, axes], names=names, values={i: rows[:, i] for i in wanted.columns(names)})


def _is_kitti(rows: np.ndarray) -> bool:
    """Whether every fourth value is a reflectance, from 0 to 1, while the three before it range wider.

    With another width the columns would mix. Even and odd rows are judged apart, which rules out eight.
    """
    if len(rows) < 8 or not ((rows[:, 3] >= 0) & (rows[:, 3] <= 1)).all():
        return False
    return all((np.abs(rows[start::2, axis]) > 1).any() for start in (0, 1) for axis in range(3))
