"""NPY, NPZ and HDF5: one cloud, or a stack of clouds or frames. Nothing is unpickled."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from ..config import DataConfig, option
from .geometry import Geometry, check_count, named_columns, xyz_columns

HDF5_SUFFIXES = (".h5", ".hdf5")
SUFFIXES = (".npy", ".npz", *HDF5_SUFFIXES)
MAX_COLUMNS = 16
MAX_CLASSES = 100_000
MAX_STACK = 10_000_000
MAX_NPZ_BYTES = 2**33
_POINT_NAMES = ("data", "points", "xyz", "pos", "point_cloud", "point_clouds", "pointcloud", "vertices")

Opened = tuple[Any, Any]  # the points, perhaps still on disk, and their labels or None


def open_array(path: Path, config: DataConfig) -> AbstractContextManager[Opened]:
    return {".npy": _open_npy, ".npz": _open_npz}.get(path.suffix.lower(), _open_hdf5)(path, config)


def read_array(path: Path, config: DataConfig) -> Geometry:
    with open_array(path, config) as (array, _):
        if rank(array) == 3 and len(array) == 1:
            return Geometry(next(unstack(array, config)))
        if rank(array) != 2:
            raise ValueError(f"expected one cloud, of shape (points, C), got shape {array.shape}")
        return Geometry(coordinates(array, config))


def rank(array: Any) -> int:
    """The number of axes, named fields counting as one."""
    return len(array.shape or ()) + bool(array.dtype.names)


def coordinates(array: Any, config: DataConfig) -> np.ndarray:
    """(..., N, C), or (..., N) with named fields -> (..., N, 3), in memory."""
    columns = _columns(array, config)
    if names := array.dtype.names:
        return np.stack([array[names[column]] for column in columns], -1)
    array = np.asarray(array)
    return np.stack([array[..., column] for column in columns], -1)


def unstack(array: Any, config: DataConfig) -> Iterator[np.ndarray]:
    """The coordinates of each item of a stack, read a block at a time."""
    _columns(array, config)
    points = math.prod(array.shape[1 : rank(array) - 1])
    check_count(points)
    step = max(1, 2**21 // max(1, points))
    for start in range(0, len(array), step):
        yield from coordinates(array[start : start + step], config)


def labelled_items(array: Any, labels: Any, config: DataConfig) -> Iterator[tuple[int, np.ndarray]]:
    """The label, or -1, and the coordinates of each cloud or video of a stack."""
    if len(array) > MAX_STACK:
        raise ValueError(f"it has {len(array):,} clouds; the limit is {MAX_STACK:,} in one file")
    return zip(_labels(labels, len(array)), unstack(array, config), strict=True)


def _labels(labels: Any, count: int) -> list[int]:
    if labels is None:
        return [-1] * count
    values = np.asarray(labels).ravel() if labels.size == count and labels.dtype.kind in "fiu" else None
    if values is None or not ((values >= 0) & (values == np.floor(values))).all():
        raise ValueError(f"'label' must hold one integer, 0 or more, for each of {count} clouds")
    if values.max(initial=0) >= MAX_CLASSES:
        raise ValueError(f"it has the label {values.max()}; the limit is {MAX_CLASSES:,} classes")
    return values.astype(np.int64).tolist()


def _columns(array: Any, config: DataConfig) -> list[int]:
    check_count(array.shape[rank(array) - 2])
    if array.dtype.names:
        return named_columns(list(array.dtype.names))
    widest = 1024 if config.xyz_columns else MAX_COLUMNS
    if not 3 <= array.shape[-1] <= widest or array.dtype.kind not in "fiu":
        raise ValueError(
            f"expected numbers with one row per point and 3 to {MAX_COLUMNS} columns (more with "
            f"{option('xyz_columns')}), got {array.dtype} {array.shape}"
        )
    return xyz_columns(array.shape[-1], config)


def _choose(names: list[str], config: DataConfig) -> str:
    if config.array in names:
        return config.array
    usual = [name for name in names if name.lower() in _POINT_NAMES]
    candidates = ["data"] if "data" in names else usual or [name for name in names if name != "label"]
    if len(candidates) != 1 or (config.array and len(names) > 1):
        raise ValueError(f"set {option('array')} to the array of points; it holds {names[:20]}")
    return candidates[0]


def _check_npy(stream: IO[bytes], size: int) -> int:
    """The bytes of data, which the header must not overstate."""
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise ValueError(
            "it holds pickled objects, which are never loaded; save plain numbers, padded with NaN"
        )
    if (needed := math.prod(shape) * dtype.itemsize) > size - stream.tell():
        raise ValueError(f"the header claims shape {shape}, which the file does not hold; is it truncated?")
    stream.seek(0)
    return needed


@contextmanager
def _open_npy(path: Path, config: DataConfig) -> Iterator[Opened]:
    with open(path, "rb") as stream:
        small = _check_npy(stream, path.stat().st_size) < 2**20
        yield np.lib.format.read_array(stream) if small else np.lib.format.open_memmap(path, "r"), None


@contextmanager
def _open_npz(path: Path, config: DataConfig) -> Iterator[Opened]:
    with zipfile.ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}

        def load(name: str) -> np.ndarray:
            with archive.open(members[name]) as stream:
                if _check_npy(stream, members[name].file_size) > MAX_NPZ_BYTES:
                    raise ValueError(
                        f"'{name}' exceeds the limit of {MAX_NPZ_BYTES >> 30} GiB; use NPY or HDF5"
                    )
                return np.lib.format.read_array(stream)

        array = load(_choose(list(members), config))
        yield array, load("label") if "label" in members and array.ndim > 2 else None


@contextmanager
def _open_hdf5(path: Path, config: DataConfig) -> Iterator[Opened]:
    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visititems(lambda name, item: names.append(name) if isinstance(item, h5py.Dataset) else None)
        array = file[_choose(names, config)]
        if array.size and not array.is_virtual and not _is_written(array):
            raise ValueError(f"the header claims shape {array.shape}, but not all of it was written")
        yield array, file["label"] if "label" in names else None


def _is_written(array: h5py.Dataset) -> bool:
    """HDF5 reads what was never written as zeros."""
    if array.chunks is None:
        return array.id.get_storage_size() > 0
    needed = math.prod(math.ceil(size / chunk) for size, chunk in zip(array.shape, array.chunks, strict=True))
    return array.id.get_num_chunks() >= needed
