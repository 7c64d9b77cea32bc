"""The up axis of benchmarks that are read as ordinary folders or files."""

import os
import re
from pathlib import Path

import h5py
import numpy as np

from .benchmarks import SCANOBJECTNN_FILES
from .class_names import MODELNET40, read_class_names
from .segmentation_benchmarks import HDF5_CATEGORIES, SHARD
from .sources import Source

_MESH = re.compile(r"([a-z_]+)/(?:train|test)/\1_\d{4}\.off")
_OFFICIAL_POINTS = 2048
_FLAT_CLASSES = [MODELNET40.index(name) for name in ("airplane", "keyboard")]
_FLAT_SHAPES = 16


def known_up(sources: list[Source]) -> str | None:
    """The axis, if every source is a file of ModelNet, ScanObjectNN or ShapeNetPart."""
    if all(_is_modelnet_mesh(source.path) for source in sources):
        return "z"
    if all(
        os.path.basename(source.path).startswith(tuple(SCANOBJECTNN_FILES.values())) for source in sources
    ):
        return "y"
    first = Path(sources[0].path)
    if not all(SHARD.fullmatch(os.path.relpath(source.path, first.parent)) for source in sources):
        return None
    if first.with_name(HDF5_CATEGORIES).exists():
        return "y"
    try:
        return (
            _modelnet_up(first)
            if read_class_names(first.with_name("shape_names.txt")) == MODELNET40
            else None
        )
    except (OSError, KeyError, ValueError):
        return None  # reading will report a damaged file


def _is_modelnet_mesh(path: str) -> bool:
    match = _MESH.fullmatch("/".join(path.split(os.sep)[-3:]))
    return match is not None and match[1] in MODELNET40


def _modelnet_up(shard: Path) -> str | None:
    """The official files are y up, but copies sampled from the meshes have their names and are z up.

    Airplanes and keyboards tell, being thinnest along the vertical.
    """
    with h5py.File(shard, "r") as file:
        data, labels = file["data"], np.ravel(file["label"])
        if data.ndim != 3 or len(data) != len(labels):
            return None
        flat = np.flatnonzero(np.isin(labels, _FLAT_CLASSES))[:_FLAT_SHAPES]
        votes = np.bincount([data[i, :, :3].std(0).argmin() for i in flat], minlength=3)
        if votes.max() >= 0.75 * _FLAT_SHAPES:
            return "xyz"[votes.argmax()]
        return "y" if data.shape[1] == _OFFICIAL_POINTS else None
