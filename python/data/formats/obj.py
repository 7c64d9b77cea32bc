"""Wavefront OBJ: the vertices and faces of all its objects."""

import re
from collections.abc import Iterator
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path

import numpy as np

from ..config import DataConfig
from .geometry import NO_FACES, Geometry, check_count
from .text import BLOCK_LINES, file_statements, point_rows

_AFTER_VERTEX = re.compile(r"/\S*")  # a corner is vertex/texture/normal


def read_obj(path: Path, config: DataConfig) -> Geometry:
    parts, count = [Geometry(np.empty((0, 3)))], 0
    for block in _blocks(file_statements(path)):
        vertices: list[str] = []
        faces: list[str] = []
        seen: list[int] = []  # vertices before each face
        for start, lines in groupby(block, itemgetter(slice(2))):
            if (keyword := start.rstrip()) == "v":
                vertices += lines
            elif keyword == "f":
                faces += lines
                seen += [count + len(vertices)] * (len(faces) - len(seen))
        check_count(count := count + len(vertices))
        parts.append(Geometry(point_rows([vertices], range(1, 4), 4), *_faces(faces, seen)))
    return Geometry(*map(np.concatenate, zip(*parts, strict=True)))


def _blocks(lines: Iterator[str]) -> Iterator[list[str]]:
    """Whole statements, a block at a time: a line that ends in a backslash goes on in the next."""
    while block := list(islice(lines, BLOCK_LINES)):
        while block[-1].endswith("\\"):
            block.append(next(lines, ""))
        text = "\n".join(block)
        yield text.replace("\\\n", " ").split("\n") if "\\" in text else block


def _faces(lines: list[str], seen: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Sizes and corners. The file counts vertices from 1, or backwards from the latest."""
    if not lines:
        return NO_FACES
    # All faces are parsed as one row, in which 0, the number of no vertex, stands for each "f".
    text = _AFTER_VERTEX.sub("", " ".join(["", *lines])).replace(" f", " 0")
    numbers = np.loadtxt([text], np.int64, ndmin=1)
    if len(starts := np.flatnonzero(numbers == 0)) != len(lines):
        raise ValueError("a face refers to vertex 0, but they count from 1")
    if (sizes := np.diff(starts, append=len(numbers)) - 1).min() < 3:
        raise ValueError(
            f"the face '{lines[sizes.argmin()]}' has fewer than three corners; is the file truncated?"
        )
    corners = numbers[numbers != 0]
    return sizes, corners + np.where(corners < 0, np.repeat(seen, sizes), -1)
