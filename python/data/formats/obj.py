"""Wavefront OBJ: the vertices and faces of all its objects."""

import re
from array import array
from pathlib import Path

import numpy as np

from ..config import DataConfig
from .geometry import Geometry, check_count
from .text import BLOCK_LINES, file_statements, point_rows

_AFTER_VERTEX = re.compile(r"/\S*")  # a corner is vertex/texture/normal


def read_obj(path: Path, config: DataConfig) -> Geometry:
    parts, pending, count = [], [], 0
    sizes, corners, seen = array("q"), array("q"), array("q")
    lines = file_statements(path)
    for line in lines:
        while line.endswith("\\"):
            line = f"{line[:-1]} {next(lines, '')}"
        keyword = line[:2].rstrip()
        if keyword == "v":
            pending.append(line)
            count += 1
            if len(pending) == BLOCK_LINES:
                check_count(count)
                parts.append(point_rows([pending], range(1, 4), 4))
                pending = []
        elif keyword == "f":
            words = _AFTER_VERTEX.sub("", line).split()[1:]
            if len(words) < 3:
                raise ValueError(f"the face '{line}' has fewer than three corners; is the file truncated?")
            sizes.append(len(words))
            corners.extend(map(int, words))
            seen.append(count)
    points = np.concatenate([*parts, point_rows([pending], range(1, 4), 4)])
    numbers = np.array(corners)  # from 1, or backwards from the latest vertex
    return Geometry(points, np.array(sizes), numbers + np.where(numbers < 0, np.repeat(seen, sizes), -1))
