"""Depth videos in MATLAB files, whose arrays are (rows, columns, frames)."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..config import DataConfig, option
from ..errors import blame

MAX_CALIBRATION_BYTES = 2**14  # a larger file is taken for a video without opening it


def read_mat(path: Path, config: DataConfig, usual_name: str | None = None) -> np.ndarray:
    """(frames, rows, columns): the array that `config` names, or else the only one with three axes."""
    with _open(path) as (arrays, shapes):
        videos = [name for name, shape in shapes.items() if len(shape) == 3]
        if config.array in shapes or (config.array and "array" not in config.inherited):
            videos = [name for name in videos if name == config.array]
        elif usual_name in videos:
            videos = [usual_name]
        if len(videos) != 1:
            held = ", ".join(f"{name} {shape}" for name, shape in list(shapes.items())[:20]) or "nothing"
            raise ValueError(f"set {option('array')} to an array of (rows, columns, frames); it holds {held}")
        array = arrays[videos[0]]
        return (array[()].T if isinstance(array, h5py.Dataset) else array).transpose(2, 0, 1)


def may_hold_video(path: Path) -> bool:
    """False for a file of calibration or the like. A damaged one counts, so that reading reports it."""
    try:
        with blame(path):
            if path.stat().st_size > MAX_CALIBRATION_BYTES:
                return True
            with _open(path) as (_, shapes):
                return any(len(shape) == 3 for shape in shapes.values())
    except ValueError:
        return True


@contextmanager
def _open(path: Path) -> Iterator[tuple[dict[str, Any], dict[str, tuple[int, ...]]]]:
    """The arrays, and their shapes as MATLAB shows them. Version 7.3 is HDF5, with the axes in reverse."""
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            arrays = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
            yield arrays, {name: array.shape[::-1] for name, array in arrays.items()}
    else:
        from scipy.io import loadmat

        arrays = {name: item for name, item in loadmat(path).items() if isinstance(item, np.ndarray)}
        yield arrays, {name: array.shape for name, array in arrays.items()}
