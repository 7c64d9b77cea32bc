"""OFF, with colours or normals, and with the counts fused to the keyword as in ModelNet."""

import re
from itertools import chain, islice
from pathlib import Path

import numpy as np

from ..config import DataConfig
from .fields import NORMAL, RGB, Wanted
from .geometry import Geometry, check_count, check_end
from .text import Lines, color_in, each_row, face_rows, join_faces, number_table


def read_off(path: Path, config: DataConfig, wanted: Wanted) -> Geometry:
    lines = Lines.of(path)
    header = re.fullmatch(r"(?:ST)?(C?N?C?)OFF\s*(.*)", lines.statement(), re.IGNORECASE)
    counts = header and re.fullmatch(r"(\d+)\s+(\d+)(?:\s+(\d+))?", header[2] or lines.statement())
    if not header or not counts:
        raise ValueError("it does not begin with 'OFF' and the numbers of vertices and faces")
    vertices, faces, edges = map(int, counts.groups("0"))
    check_count(vertices, path.stat().st_size, "vertices")
    check_count(faces, path.stat().st_size, "faces")

    blocks = lines.take(vertices, "vertices")
    first = list(islice(blocks, 1))
    names = _names(header[1].upper(), len(first[0].rows[0].split()) if first else 3)
    columns = wanted.columns(names)
    table = number_table(chain(first, blocks), [0, 1, 2, *columns], max([2, *columns]) + 1)

    parts, colors, colored = [], [], False
    for block in lines.take(faces, "faces"):
        parts.append(face_rows(block))
        colored |= len(block.rows[0].split()) >= parts[-1][0][0] + 4
        if wanted.has("color"):
            colors += each_row(block, lambda words: color_in(words[int(words[0]) + 1 :]))
    check_end(any(not edges or len(line.split()) != 2 for line in iter(lines.statement, "")))
    values = dict(zip(columns, table.T[3:], strict=True))
    face_colors = np.array(colors).reshape(-1, 3) if colored else None
    return Geometry(table[:, :3], *join_faces(parts), names, values, face_colors)


def _names(flags: str, width: int) -> tuple[str, ...]:
    names: tuple[str, ...] = ("", "", "")
    for flag, parts in (("N", NORMAL), ("C", RGB)):
        if flag in flags and width >= len(names) + 3:
            names += parts
    return names
