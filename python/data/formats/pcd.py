"""PCL's PCD: text, binary or compressed, with old and new headers."""

import io
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..config import DataConfig
from .geometry import Geometry, check_count, check_end, named_columns
from .text import point_rows, statements, take

_LZF_RATIO = 88  # at best, three bytes stand for 264


def read_pcd(path: Path, config: DataConfig) -> Geometry:
    with open(path, "rb") as stream:
        header = _header(stream)
        names = header.get("FIELDS", header.get("COLUMNS", []))
        columns = named_columns(names)
        repeats = [int(word) for word in header.get("COUNT", ["1"] * len(names))]
        sizes = [int(word) for word in header.get("SIZE", ["4"] * len(names))]
        kinds = header.get("TYPE", ["F"] * len(names))
        if not len(names) == len(repeats) == len(sizes) == len(kinds) or min(repeats + sizes) < 1:
            raise ValueError("FIELDS, SIZE, TYPE and COUNT do not match")
        count, encoding = _count(header), " ".join(header["DATA"]).lower()
        check_count(count, _LZF_RATIO * path.stat().st_size)
        if not count:
            check_end(stream.read().strip(b"\0 \r\n"))
            return Geometry(np.empty((0, 3)))
        if encoding == "ascii":
            with io.TextIOWrapper(stream, "latin-1") as text:
                lines = statements(text)
                points = point_rows(
                    take(lines, count, "points"), [sum(repeats[:i]) for i in columns], sum(repeats)
                )
                check_end(next(lines, None))
            return Geometry(points)
        data = stream.read()

    widths = [size * repeat for size, repeat in zip(sizes, repeats, strict=True)]
    if encoding == "binary":  # point after point
        check_count(count, len(data) // sum(widths))
        check_end(data[count * sum(widths) :].strip(b"\0 \r\n"))
        places = [(sum(widths[:i]), sum(widths)) for i in columns]
    elif encoding == "binary_compressed":  # field after field
        data = _decompress(data, count * sum(widths))
        places = [(count * sum(widths[:i]), widths[i]) for i in columns]
    else:
        raise ValueError(f"unknown DATA '{encoding}'")
    axes: list[np.ndarray] = [
        np.ndarray((count,), f"<{kinds[i].lower()}{sizes[i]}", data, offset, (stride,))
        for i, (offset, stride) in zip(columns, places, strict=True)
    ]
    return Geometry(np.stack(axes, 1))


def _header(stream: BinaryIO) -> dict[str, list[str]]:
    header = {}
    for _ in range(1000):
        if words := stream.readline(2**16).decode("utf-8-sig", "replace").split():
            header[words[0].upper()] = words[1:]
            if "DATA" in header:
                return header
    raise ValueError("expected a PCD header that ends in a DATA line")


def _count(header: dict[str, list[str]]) -> int:
    counts = {int(word) for word in header.get("POINTS", [])}
    if "WIDTH" in header:
        counts.add(int(header["WIDTH"][0]) * int(header.get("HEIGHT", ["1"])[0]))
    if len(counts) != 1:
        raise ValueError(
            f"the header claims no single number of points in POINTS and WIDTH x HEIGHT: {sorted(counts)}"
        )
    return counts.pop()


def _decompress(data: bytes, size: int) -> bytes:
    import lzf

    packed, unpacked = struct.unpack_from("<II", data.ljust(8))
    fits = packed <= len(data) - 8 and unpacked == size <= _LZF_RATIO * packed
    if not fits or len(result := lzf.decompress(data[8 : 8 + packed], size) or b"") != size:
        raise ValueError("the header claims another size than the compressed data has; is it truncated?")
    return result
