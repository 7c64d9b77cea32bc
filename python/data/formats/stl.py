"""STL, binary or text. Each triangle stores its own three vertices."""

import re
from pathlib import Path

import numpy as np

from ..config import DataConfig
from .fields import Wanted
from .geometry import Geometry, check_count, check_end
from .text import Block, number_rows

_HEADER_BYTES = 84
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def read_stl(path: Path, config: DataConfig, wanted: Wanted) -> Geometry:
    data = path.read_bytes()
    # Binary files may begin with "solid" too, but their count of triangles has a byte that no text has.
    is_text = re.match(rb"\W*solid", data, re.IGNORECASE) and not re.search(
        rb"[\0-\x08]", data[:_HEADER_BYTES]
    )
    points = _text(data.lower()) if is_text else _binary(data)
    return Geometry(points, np.full(len(points) // 3, 3), np.arange(len(points)))


def _binary(data: bytes) -> np.ndarray:
    if len(data) < _HEADER_BYTES:
        raise ValueError("it is too short for an STL file")
    count, held = int.from_bytes(data[80:84], "little"), (len(data) - _HEADER_BYTES) // _TRIANGLE.itemsize
    check_count(count, held, "triangles")
    check_end(data[_HEADER_BYTES + count * _TRIANGLE.itemsize :].strip(b"\0") and held > count)
    return np.frombuffer(data, _TRIANGLE, count, _HEADER_BYTES)["corners"].reshape(-1, 3).copy()


def _text(data: bytes) -> np.ndarray:
    rows = re.findall(rb"^[ \t]*vertex[ \t]+(\S[^\r\n]*)", data, re.MULTILINE)
    if data.rfind(b"endsolid") < max(0, data.rfind(b"endloop")) or len(rows) != 3 * data.count(b"endloop"):
        raise ValueError("expected three vertices per facet and a closing 'endsolid'; is it truncated?")
    try:
        return np.loadtxt(rows, usecols=range(3), comments=None) if rows else np.empty((0, 3))
    except ValueError:
        lines = [
            line if line.split()[:1] == ["vertex"] else "" for line in data.decode("latin-1").split("\n")
        ]
        return number_rows(Block.of(lines, 1), range(1, 4), 4)
