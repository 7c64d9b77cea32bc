"""The clouds in one file."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

MAX_STORED_POINTS = 50_000_000  # a larger cloud is refused
MAX_KEPT_POINTS = 65_536  # a larger cloud is thinned to a fixed random subset


class Cloud(NamedTuple):
    name: str  # the path, followed by "[i]" in a file of several clouds
    points: np.ndarray  # (N, 3), finite, at the file's precision
    label: int  # -1 if the file has none


def read_clouds(path: Path) -> Iterator[Cloud]:
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file")
    if path.is_dir() or path.suffix.lower() not in READERS:
        raise ValueError(f"{path}: expected a file that ends in {', '.join(READERS)}")
    try:
        yield from READERS[path.suffix.lower()](path)
    except (ValueError, OSError, EOFError) as error:
        raise ValueError(f"{path}: {error}") from error


def _read_hdf5(path: Path) -> Iterator[Cloud]:
    with h5py.File(path, "r") as file:
        data, labels = file.get("data"), file.get("label")
        if not isinstance(data, h5py.Dataset) or data.ndim != 3:
            raise ValueError("expected an array 'data' of shape (clouds, points, 3)")
        if labels is not None:
            labels = np.asarray(labels).ravel()
            if len(labels) != len(data) or labels.dtype.kind not in "iu" or (labels < 0).any():
                raise ValueError(f"'label' must hold one integer, 0 or more, for each of {len(data)} clouds")
        yield from _unstack(path, data, labels)


def _read_npy(path: Path) -> Iterator[Cloud]:
    yield from _unstack(path, np.lib.format.open_memmap(path, "r"))  # mapping never unpickles


def _read_xyz(path: Path) -> Iterator[Cloud]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # an empty file is reported below
        table = np.loadtxt(path, ndmin=2, encoding="utf-8-sig")
    yield from _unstack(path, table)


def _unstack(path: Path, array: np.ndarray, labels: np.ndarray | None = None) -> Iterator[Cloud]:
    """The clouds of an (N, C) or (clouds, N, C) array that may still be on disk."""
    shape = array.shape
    if len(shape) not in (2, 3) or 0 in shape or not 3 <= shape[-1] <= 16 or array.dtype.kind not in "fiu":
        raise ValueError(
            f"expected numbers of shape (points, C) or (clouds, points, C), with x, y and z first among "
            f"3 to 16 columns, got {array.dtype} {shape}"
        )
    if shape[-2] > MAX_STORED_POINTS:
        raise ValueError(f"a cloud has {shape[-2]:,} points; the limit is {MAX_STORED_POINTS:,}")
    if len(shape) == 2:
        yield Cloud(str(path), _clean(array, "the cloud"), -1)
        return
    step = max(1, 2**21 // shape[1])
    for start in range(0, len(array), step):
        for i, points in enumerate(array[start : start + step], start):
            yield Cloud(
                f"{path}[{i}]", _clean(points, f"cloud {i}"), -1 if labels is None else int(labels[i])
            )


def _clean(table: np.ndarray, name: str) -> np.ndarray:
    points = np.asarray(table[:, :3], np.promote_types(table.dtype, np.float32))
    points = points[np.isfinite(points).all(1)]
    if len(points) == 0:
        raise ValueError(f"{name} has no finite point")
    if len(points) > MAX_KEPT_POINTS:
        points = points[np.sort(np.random.default_rng(0).choice(len(points), MAX_KEPT_POINTS, replace=False))]
    return points


HDF5_SUFFIXES = (".h5", ".hdf5")
READERS: dict[str, Callable[[Path], Iterator[Cloud]]] = {
    **dict.fromkeys(HDF5_SUFFIXES, _read_hdf5),
    ".npy": _read_npy,
    ".xyz": _read_xyz,
}
