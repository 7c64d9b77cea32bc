"""Depth videos in MATLAB files, whose arrays are (rows, columns, frames)."""

from pathlib import Path

import h5py
import numpy as np

from ..config import DataConfig, option
from ..errors import blame


def read_mat(path: Path, config: DataConfig, usual_name: str | None = None) -> np.ndarray:
    """(frames, rows, columns): the array that `config` names, or else the only one with three axes."""
    shapes = _shapes(path)
    videos = [name for name, shape in shapes.items() if len(shape) == 3]
    if config.array in shapes or (config.array and "array" not in config.inherited):
        videos = [name for name in videos if name == config.array]
    elif usual_name in videos:
        videos = [usual_name]
    if len(videos) != 1:
        held = ", ".join(f"{name} {shape}" for name, shape in list(shapes.items())[:20]) or "nothing"
        raise ValueError(f"set {option('array')} to an array of (rows, columns, frames); it holds {held}")
    if h5py.is_hdf5(path):  # version 7.3, which stores the axes in reverse
        with h5py.File(path, "r") as file:
            return file[videos[0]][()].transpose(0, 2, 1)
    from scipy.io import loadmat

    return loadmat(path, variable_names=videos)[videos[0]].transpose(2, 0, 1)


def may_hold_video(path: Path) -> bool:
    """False for a file of calibration or the like. A damaged one counts, so that reading reports it."""
    try:
        with blame(path):
            return any(len(shape) == 3 for shape in _shapes(path).values())
    except ValueError:
        return True


def _shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """As MATLAB shows them."""
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            return {name: item.shape[::-1] for name, item in file.items() if isinstance(item, h5py.Dataset)}
    from scipy.io import whosmat

    return {name: shape for name, shape, _ in whosmat(path)}
