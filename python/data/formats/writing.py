"""Copies of files with a label for every point."""

import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..._platform import rename
from ..config import DataConfig
from ..errors import blame
from . import arrays, tables
from .fields import EVERYTHING, Wanted
from .geometry import Geometry, finite_rows
from .las_copy import copy_las
from .pcd import copy_pcd
from .ply import copy_ply, write_ply
from .point_labels import as_labels
from .reading import item_sample, read_items
from .samples import Sample

_KEPT_SUFFIXES = (".las", ".laz", ".ply", ".pcd", *tables.SUFFIXES)


def copy_paths(path: Path, target: Path, config: DataConfig) -> list[Path]:
    """The files that a labelled copy of `path` will be. `target` is the name that `path` itself would get."""
    if path.suffix.lower() in _KEPT_SUFFIXES:
        return [target]
    if path.suffix.lower() in arrays.SUFFIXES:
        with blame(path), arrays.open_arrays(path, config) as file:
            count = arrays.stack_size(file.array)
        if count:
            return [target.with_suffix("") / f"{i:0{len(str(count - 1))}}.ply" for i in range(count)]
    return [target.with_suffix(".ply")]


def write_labelled(
    path: Path, target: Path, config: DataConfig, field: str, label: Callable[[Sample], np.ndarray]
) -> list[Path]:
    """Write the files of `copy_paths`, whole or not at all, and never over one that exists.

    Args:
        field: The dimension of a LAS or LAZ file that takes the labels. Other formats gain one called label.
        label: Gives whole numbers (N,) for the points of a sample, which for a mesh are its vertices.
    """
    copies = copy_paths(path, target, config)
    for copy in copies:
        if os.path.lexists(copy):
            raise FileExistsError(f"{copy}: it exists already, and is never overwritten")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as folder:
        for copy, (geometry, sample) in zip(copies, _clouds(path, config), strict=True):
            codes = np.asarray(label(sample))
            if codes.shape != (len(sample.points),):
                raise ValueError(
                    f"expected {len(sample.points):,} labels for {path}, got shape {codes.shape}"
                )
            labels, present = np.full(len(geometry.points), -1, np.int32), finite_rows(geometry.points)
            labels[present] = as_labels(codes, "the prediction")
            with open(Path(folder, copy.name), "w+b") as out:
                _write(path, out, geometry, labels, present, field, config)
                out.flush()
                os.fsync(out.fileno())
        copies[0].parent.mkdir(exist_ok=True)
        for copy in copies:
            copy.touch(exist_ok=False)  # claims the name, also where there are no hard links
            rename(Path(folder, copy.name), copy)
    return copies


def _clouds(path: Path, config: DataConfig) -> Iterator[tuple[Geometry, Sample]]:
    wanted = Wanted(tuple(config.channels)) if path.suffix.lower() in _KEPT_SUFFIXES else EVERYTHING
    with blame(path):
        for item in read_items(path, config, wanted):
            yield item.geometry, item_sample(path, item, config, mesh_points=0)


def _write(
    path: Path,
    out: BinaryIO,
    geometry: Geometry,
    labels: np.ndarray,
    present: np.ndarray | slice,
    field: str,
    config: DataConfig,
) -> None:
    match path.suffix.lower():
        case ".las" | ".laz":
            copy_las(path, out, labels, present, field)
        case ".ply":
            copy_ply(path, out, labels)
        case ".pcd":
            copy_pcd(path, out, labels)
        case suffix if suffix in tables.SUFFIXES:
            tables.copy_table(path, out, labels, config)
        case _:
            write_ply(out, geometry, labels)
