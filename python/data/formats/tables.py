"""Text tables."""

import warnings
from pathlib import Path

import numpy as np

from ..config import DataConfig
from .arrays import coordinates
from .geometry import Geometry


def read_table(path: Path, config: DataConfig) -> Geometry:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # an empty file is the caller's to report
        table = np.loadtxt(path, ndmin=2, encoding="utf-8-sig")
    return Geometry(coordinates(table, config) if len(table) else np.empty((0, 3)))
