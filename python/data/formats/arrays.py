"""NPY, NPZ and HDF5: one cloud, or a stack of clouds or frames. Nothing is unpickled."""

import math
import posixpath
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import h5py
import numpy as np

from ..config import DataConfig, option
from .columns import MAX_COLUMNS, Columns, named_columns, places_axes, table_columns
from .fields import Wanted, column_number, common_name, find
from .geometry import Geometry, check_count

HDF5_SUFFIXES = (".h5", ".hdf5")
SUFFIXES = (".npy", ".npz", *HDF5_SUFFIXES)
MAX_CLASSES = 100_000
MAX_STACK = 10_000_000
MAX_NPZ_BYTES = 2**33
_POINT_NAMES = ("data", "points", "xyz", "pos", "point_cloud", "point_clouds", "pointcloud", "vertices")


class ArrayFile(NamedTuple):
    array: Any  # the points, perhaps still on disk
    shapes: dict[str, tuple[int, ...]]  # of the other arrays of numbers beside it
    load: Callable[[str], Any]  # one of those

    def fields(self) -> list[str]:
        """The other arrays that have a value or a row for each point."""
        points = self.array.shape[: rank(self.array) - 1]
        found = [name for name, shape in self.shapes.items() if points in (shape, shape[:-1]) and all(shape)]
        return [name for name in found if name != "label" or points[-1:] != (1,)]

    def labels(self) -> Any:
        """Of the clouds or videos of a stack, or None."""
        present = "label" in self.shapes and rank(self.array) > 2 and "label" not in self.fields()
        return self.load("label") if present else None


def open_arrays(path: Path, config: DataConfig) -> AbstractContextManager[ArrayFile]:
    return {".npy": _open_npy, ".npz": _open_npz}.get(path.suffix.lower(), _open_hdf5)(path, config)


def read_array(path: Path, config: DataConfig, wanted: Wanted) -> Geometry:
    with open_arrays(path, config) as file:
        if rank(file.array) != 2 and (rank(file.array) != 3 or len(file.array) != 1):
            raise ValueError(f"expected one cloud, of shape (points, C), got shape {file.array.shape}")
        return next(geometries(file, config, wanted))


def rank(array: Any) -> int:
    """The number of axes, named fields counting as one."""
    return len(array.shape or ()) + bool(array.dtype.names)


def stack_size(array: Any) -> int:
    """How many clouds a stack holds; 0 for a single cloud."""
    if rank(array) != 2 and (rank(array) != 3 or not len(array)):
        raise ValueError(f"expected shape (points, C) or (clouds, points, C), got {array.shape}")
    return len(array) if rank(array) == 3 else 0


def geometries(file: ArrayFile, config: DataConfig, wanted: Wanted) -> Iterator[Geometry]:
    """The only cloud, or each item of a stack, read a block at a time. Items that are videos keep their
    axis of frames."""
    array, others = file.array, file.fields()
    axes, names = _columns(array, config)
    width, names = len(names), (*names, *others)
    _check_wanted(file, wanted, names, width)
    columns = wanted.columns(names)
    beside = {i: file.load(names[i]) for i in columns if i >= width}

    def read(rows: slice) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        block = np.asarray(array[rows])
        parts = (
            [block[name] for name in block.dtype.names] if block.dtype.names else np.moveaxis(block, -1, 0)
        )
        values = {i: np.array(beside[i][rows] if i in beside else parts[i]) for i in columns}
        return np.stack([parts[i] for i in axes], -1), values

    if rank(array) == 2:
        points, values = read(slice(None))
        yield Geometry(points, names=names, values=values)
        return
    check_count(count := math.prod(array.shape[1 : rank(array) - 1]))
    step = max(1, 2**21 // max(1, count))
    for start in range(0, len(array), step):
        points, values = read(slice(start, start + step))
        for item, cloud in enumerate(points):
            yield Geometry(cloud, names=names, values={i: part[item] for i, part in values.items()})


def item_labels(labels: Any, count: int) -> list[int]:
    if count > MAX_STACK:
        raise ValueError(f"it has {count:,} clouds; the limit is {MAX_STACK:,} in one file")
    if labels is None:
        return [-1] * count
    values = np.asarray(labels).ravel() if labels.size == count and labels.dtype.kind in "fiu" else None
    if values is None or not ((values >= 0) & (values == np.floor(values))).all():
        raise ValueError(f"'label' must hold one integer, 0 or more, for each of {count} clouds")
    if values.max(initial=0) >= MAX_CLASSES:
        raise ValueError(f"it has the label {values.max()}; the limit is {MAX_CLASSES:,} classes")
    return values.astype(np.int64).tolist()


def _columns(array: Any, config: DataConfig) -> Columns:
    check_count(array.shape[rank(array) - 2])
    if array.dtype.names:
        columns = named_columns(array.dtype.names)
        if any(array.dtype[i].kind not in "fiu" for i in columns.axes):
            raise ValueError(f"expected one number each in x, y and z, got {array.dtype}")
        return columns
    widest = 1024 if places_axes(config) else MAX_COLUMNS
    if not 3 <= array.shape[-1] <= widest or array.dtype.kind not in "fiu":
        raise ValueError(
            f"expected numbers with one row per point and 3 to {MAX_COLUMNS} columns (more with "
            f"{option('xyz_columns')}), got {array.dtype} {array.shape}"
        )
    return table_columns(array.shape[-1], config)


def _check_wanted(file: ArrayFile, wanted: Wanted, names: tuple[str, ...], width: int) -> None:
    for name in wanted.names:
        if (column_number(name) or 0) > width:
            raise ValueError(f"there is no column {column_number(name)}, since it has {width}")
        for other, shape in file.shapes.items():
            if common_name(other) == common_name(name) and not find(name, names):
                file.load(other)  # it may have a graver fault than its shape
                points = file.array.shape[: rank(file.array) - 1]
                raise ValueError(f"the array '{other}' has shape {shape}, but the points have {points}")


def _choose(names: list[str], config: DataConfig) -> str:
    if config.array in names:
        return config.array
    usual = [name for name in names if name.lower() in _POINT_NAMES]
    fields = {"label", *map(common_name, [*config.channels, config.point_labels or ""])}
    others = [name for name in names if common_name(name) not in fields]
    candidates = ["data"] if "data" in names else usual or others
    if len(candidates) != 1 or (config.array and "array" not in config.inherited and len(names) > 1):
        raise ValueError(f"set {option('array')} to the array of points; it holds {names[:20]}")
    return candidates[0]


def _npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    return shape, dtype


def _check_npy(stream: IO[bytes], size: int) -> int:
    """The bytes of data, which the header must not overstate."""
    shape, dtype = _npy_header(stream)
    if dtype.hasobject:
        raise ValueError(
            "it holds pickled objects, which are never loaded; save plain numbers, padded with NaN"
        )
    if (needed := math.prod(shape) * dtype.itemsize) > size - stream.tell():
        raise ValueError(f"the header claims shape {shape}, which the file does not hold; is it truncated?")
    stream.seek(0)
    return needed


def load_npy(path: Path) -> np.ndarray:
    with open(path, "rb") as stream:
        small = _check_npy(stream, path.stat().st_size) < 2**20
        return np.lib.format.read_array(stream) if small else np.lib.format.open_memmap(path, "r")


@contextmanager
def _open_npy(path: Path, config: DataConfig) -> Iterator[ArrayFile]:
    others: dict[str, np.ndarray] = {}
    yield ArrayFile(load_npy(path), {}, others.__getitem__)


@contextmanager
def _open_npz(path: Path, config: DataConfig) -> Iterator[ArrayFile]:
    with zipfile.ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}

        def load(name: str) -> np.ndarray:
            with archive.open(members[name]) as stream:
                if _check_npy(stream, members[name].file_size) > MAX_NPZ_BYTES:
                    raise ValueError(
                        f"'{name}' exceeds the limit of {MAX_NPZ_BYTES >> 30} GiB; use NPY or HDF5"
                    )
                return np.lib.format.read_array(stream)

        chosen, shapes = _choose(list(members), config), {}
        for name, member in members.items():
            if name != chosen and member.filename.endswith(".npy"):
                with archive.open(member) as stream:
                    shape, dtype = _npy_header(stream)
                if not dtype.hasobject or name == "label":
                    shapes[name] = shape
        yield ArrayFile(load(chosen), shapes, load)


@contextmanager
def _open_hdf5(path: Path, config: DataConfig) -> Iterator[ArrayFile]:
    with h5py.File(path, "r") as file:
        shapes: dict[str, tuple[int, ...]] = {}
        links: list[bytes] = []
        file.id.links.visit(links.append)
        for name in map(bytes.decode, links):
            link = file.get(name, getlink=True)
            if isinstance(link, h5py.ExternalLink):
                shapes[name] = ()
            elif isinstance(link, h5py.HardLink) and isinstance(item := file[name], h5py.Dataset):
                shapes[name] = item.shape or ()
        chosen = _choose(list(shapes), config)
        group = posixpath.dirname(chosen)
        paths = {posixpath.basename(name): name for name in shapes if posixpath.dirname(name) == group}
        paths = ({"label": "label"} if "label" in shapes else {}) | paths
        beside = {name: shapes[path] for name, path in paths.items() if path != chosen}
        yield ArrayFile(_dataset(file, chosen), beside, lambda name: _dataset(file, paths[name]))


def _dataset(file: h5py.File, name: str) -> h5py.Dataset:
    """Refuses data in other files: HDF5 reads zeros if they are gone, and the cache cannot watch them."""
    advice = "whose data lies in other files; copy the data into this file"
    if isinstance(file.get(name, getlink=True), h5py.ExternalLink):
        raise ValueError(f"'{name}' is an external link, {advice}")
    array = file[name]
    if array.is_virtual or array.external:
        kind = "a virtual dataset" if array.is_virtual else "a dataset with external storage"
        raise ValueError(f"'{name}' is {kind}, {advice}")
    if array.size and not _is_written(array):
        raise ValueError(f"the header claims shape {array.shape} for '{name}', but not all of it was written")
    return array


def _is_written(array: h5py.Dataset) -> bool:
    """HDF5 reads what was never written as zeros."""
    if array.chunks is None:
        return array.id.get_storage_size() > 0
    needed = math.prod(math.ceil(size / chunk) for size, chunk in zip(array.shape, array.chunks, strict=True))
    return array.id.get_num_chunks() >= needed
