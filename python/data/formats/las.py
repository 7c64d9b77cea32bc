"""LAS and LAZ, scaled and offset in float64."""

import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..config import DataConfig
from .geometry import Geometry, check_count

_RECORD_HEADER_BYTES = 54


def read_las(path: Path, config: DataConfig) -> Geometry:
    import laspy

    size = path.stat().st_size
    with open(path, "rb") as stream:
        start = _check_header(stream, size)
        with laspy.open(stream, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False) as reader:
            header = reader.header
            if header.are_points_compressed and header.point_count:
                check_count(header.point_count, _compressed_capacity(path, header, size))
            else:
                check_count(header.point_count, (size - start) // header.point_format.size)
            blocks = reader.chunk_iterator(max(1, 2**25 // header.point_format.size))
            parts = [np.stack([block.x, block.y, block.z], 1) for block in blocks]
    points = np.concatenate([np.empty((0, 3)), *parts])
    check_count(header.point_count, len(points))
    return Geometry(points)


def _check_header(stream: BinaryIO, size: int) -> int:
    """Where the points start. laspy would believe any number of records before them."""
    head = stream.read(104)
    stream.seek(0)
    if len(head) < 104 or not head.startswith(b"LASF"):
        raise ValueError("it does not begin with a LAS header")
    start, records = struct.unpack_from("<II", head, 96)
    check_count(start, size, "bytes before the points")
    check_count(records, start // _RECORD_HEADER_BYTES, "records")
    return start


def _compressed_capacity(path: Path, header: Any, size: int) -> float:
    """How many points the chunks of a LAZ file can hold. The decoder allocates its table of them on trust."""
    import lazrs

    description = header.vlrs.get("LasZipVlr")[0].record_data
    if description[0] < 2:  # compressed point by point, with no chunks
        return np.inf
    with open(path, "rb") as stream:
        stream.seek(header.offset_to_point_data)
        table = int.from_bytes(stream.read(8), "little", signed=True)
        if table == -1:  # written to a pipe, so the position comes last
            stream.seek(size - 8)
            table = int.from_bytes(stream.read(8), "little", signed=True)
        if not header.offset_to_point_data < table <= size - 8:
            return 0
        stream.seek(table + 4)
        check_count(int.from_bytes(stream.read(4), "little"), size // header.point_format.size, "chunks")
        stream.seek(header.offset_to_point_data)
        return sum(points for points, _ in lazrs.read_chunk_table(stream, lazrs.LazVlr(description)))
