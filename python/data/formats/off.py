"""OFF, with colours or normals, and with the counts fused to the keyword as in ModelNet."""

import re
from pathlib import Path

from ..config import DataConfig
from .geometry import Geometry, check_count, check_end
from .text import face_rows, file_statements, point_rows, take


def read_off(path: Path, config: DataConfig) -> Geometry:
    lines = file_statements(path)
    header = re.fullmatch(r"(?:ST)?C?N?C?OFF\s*(.*)", next(lines, ""), re.IGNORECASE)
    counts = header and re.fullmatch(r"(\d+)\s+(\d+)(?:\s+(\d+))?", header[1] or next(lines, ""))
    if not counts:
        raise ValueError("it does not begin with 'OFF' and the numbers of vertices and faces")
    vertices, faces, edges = map(int, counts.groups("0"))
    check_count(vertices, path.stat().st_size, "vertices")
    check_count(faces, path.stat().st_size, "faces")
    points = point_rows(take(lines, vertices, "vertices"), range(3), 3)
    geometry = Geometry(points, *face_rows(take(lines, faces, "faces")))
    check_end(any(not edges or len(line.split()) != 2 for line in lines))
    return geometry
