"""Wavefront OBJ: the vertices and faces of all its objects, with the vertices' colours and normals."""

import re
from collections.abc import Iterator
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path

import numpy as np

from ..config import DataConfig
from .fields import Wanted
from .geometry import NO_FACES, Geometry, check_count
from .text import (
    BLOCK_LINES,
    BadValue,
    Block,
    Lines,
    color_in,
    each_row,
    join_faces,
    number_rows,
    whole_number,
)

_AFTER_VERTEX = re.compile(r"/\S*")  # a corner is vertex/texture/normal
_WITH_NORMAL = re.compile(r"/[^/\s]*/[-\d]")


def read_obj(path: Path, config: DataConfig, wanted: Wanted) -> Geometry:
    points, normals, colors, faces = [np.empty((0, 3))], [np.empty((0, 3))], [], []
    links = [np.empty(0, np.int64)]  # each corner's normal, or -1
    count, normal_count, colored, linked = 0, 0, False, False
    for block in _blocks(Lines.of(path)):
        rows: dict[str, list[str]] = {"v": [], "vn": [], "f": []}
        seen: list[int] = []  # vertices before each face
        seen_normals: list[int] = []
        for start, lines in groupby(block.rows, itemgetter(slice(2))):
            if (keyword := start.rstrip()) in rows:
                rows[keyword] += lines
            if keyword == "f":
                seen_normals += [normal_count + len(rows["vn"])] * (len(rows["f"]) - len(seen))
                seen += [count + len(rows["v"])] * (len(rows["f"]) - len(seen))
        check_count(count := count + len(rows["v"]))
        normal_count += len(rows["vn"])
        points.append(number_rows(block, range(1, 4), 4, rows["v"]))
        faces.append(_faces(block, rows["f"], seen))
        colored |= any(len(row.split()) >= 7 for row in rows["v"][:1] + rows["v"][-1:])
        linked |= any(map(_WITH_NORMAL.search, rows["f"][:1] + rows["f"][-1:]))
        if wanted.has("color"):
            colors += each_row(block, lambda words: color_in(words[4:]), rows["v"])
        if wanted.has("normal"):
            normals.append(number_rows(block, range(1, 4), 4, rows["vn"]))
            numbers = np.fromiter(chain.from_iterable(each_row(block, _normal_numbers, rows["f"])), np.int64)
            links.append(_from_zero(numbers, seen_normals, faces[-1][0]))

    sizes, corners = join_faces(faces)
    has_normals = normal_count > 0 and (linked or normal_count == count)
    names = ("", "", "", "color" if colored else "", "normal" if has_normals else "")
    values = {}
    if colored and wanted.has("color"):
        values[names.index("color")] = np.array(colors)
    if has_normals and wanted.has("normal"):
        listed = np.concatenate(normals)
        values[names.index("normal")] = (
            _vertex_normals(listed, np.concatenate(links), corners, count) if linked else listed
        )
    return Geometry(np.concatenate(points), sizes, corners, names, values)


def _blocks(lines: Lines) -> Iterator[Block]:
    """Whole statements: a line that ends in a backslash goes on in the next, whose row is left empty."""
    while block := lines.block(BLOCK_LINES):
        rows = block.rows
        while rows[-1].endswith("\\"):
            rows.append(lines.statement())
        if "\\" in "".join(rows):
            for i in reversed(range(len(rows) - 1)):
                if rows[i].endswith("\\"):
                    rows[i], rows[i + 1] = f"{rows[i][:-1]} {rows[i + 1]}", ""
        yield block


def _faces(block: Block, rows: list[str], seen: list[int]) -> tuple[np.ndarray, np.ndarray]:
    if not rows:
        return NO_FACES
    # All faces are parsed as one row, in which 0, the number of no vertex, stands for each "f".
    text = _AFTER_VERTEX.sub("", " ".join(["", *rows])).replace(" f", " 0")
    try:
        numbers = np.loadtxt([text], np.int64, ndmin=1)
    except ValueError:
        each_row(block, _check_face, rows)
        raise
    sizes = np.diff(np.flatnonzero(numbers == 0), append=len(numbers)) - 1
    if len(sizes) != len(rows) or sizes.min() < 3:
        each_row(block, _check_face, rows)
    return sizes, _from_zero(numbers[numbers != 0], seen, sizes)


def _check_face(words: list[str]) -> None:
    if 0 in [whole_number(word.partition("/")[0]) for word in words[1:]]:
        raise BadValue("a face refers to vertex 0, but they count from 1")
    if len(words) < 4:
        raise BadValue("a face has fewer than three corners; is the file truncated?")


def _from_zero(numbers: np.ndarray, seen: list[int], sizes: np.ndarray) -> np.ndarray:
    """The file counts from 1, or backwards from the latest."""
    return numbers + np.where(numbers < 0, np.repeat(np.array(seen, np.int64), sizes), -1)


def _normal_numbers(words: list[str]) -> list[int]:
    return [whole_number(f"{word}//".split("/")[2] or "0") for word in words[1:] if word[0] != "/"]


def _vertex_normals(normals: np.ndarray, links: np.ndarray, corners: np.ndarray, count: int) -> np.ndarray:
    """The mean of the normals that faces give to each vertex."""
    if links.max() >= len(normals):
        raise ValueError(f"a face refers to a normal that is not among its {len(normals):,}")
    used = (links >= 0) & (corners >= 0) & (corners < count)
    sums = np.stack([np.bincount(corners[used], axis[links[used]], count) for axis in normals.T], 1)
    return sums / np.bincount(corners[used], minlength=count).clip(1)[:, None]
