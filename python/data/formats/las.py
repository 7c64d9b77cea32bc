"""LAS and LAZ, scaled and offset in float64. Withheld points are absent."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..config import DataConfig
from .fields import NOTHING, Wanted
from .geometry import Geometry, check_count

RECORD_HEADER_BYTES = 54
BLOCK_BYTES = 2**25
_PARALLEL_POINTS = 1_000_000  # smaller files come many at a time, each in its own process


def read_las(path: Path, config: DataConfig, wanted: Wanted) -> Geometry:
    with open_las(path, only_coordinates=wanted == NOTHING) as reader:
        count, point_format = reader.header.point_count, reader.header.point_format
        names = ("", "", "", *list(point_format.dimension_names)[3:])
        points, done, withheld = np.empty((count, 3)), 0, 0
        columns, values = wanted.columns(names), {}
        for block in reader.chunk_iterator(max(1, BLOCK_BYTES // point_format.size)):
            rows = slice(done, done := done + len(block))
            for axis, name in enumerate("xyz"):
                points[rows, axis] = block[name]
            absent = np.flatnonzero(block["withheld"])
            points[rows.start + absent] = np.nan
            withheld += len(absent)
            for column in columns:
                part = np.asarray(block[names[column]])
                if column not in values:
                    values[column] = np.empty((count, *part.shape[1:]), part.dtype)
                values[column][rows] = part
    check_count(count, done)
    if withheld == count > 0:
        raise ValueError("all its points are flagged as withheld")
    return Geometry(points, names=names, values=values)


@contextmanager
def open_las(path: Path, only_coordinates: bool = False) -> Iterator[Any]:
    """laspy's reader, once the header's counts are known to fit the file."""
    import laspy

    size, layers = path.stat().st_size, laspy.DecompressionSelection
    selection = layers.XY_RETURNS_CHANNEL | layers.Z | layers.FLAGS if only_coordinates else layers.all()
    with open(path, "rb") as stream, np.errstate(over="ignore", invalid="ignore"):
        start = _check_header(stream, size)
        with laspy.open(
            stream, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False, decompression_selection=selection
        ) as reader:
            header = reader.header
            if not header.are_points_compressed or not header.point_count:
                check_count(header.point_count, (size - start) // header.point_format.size)
            elif (chunks := chunk_table(path, header)) is None:
                check_count(header.point_count)
            else:
                check_count(header.point_count, sum(points for points, _ in chunks))
                check_count(sum(length for _, length in chunks) // 1024, size // 1024, "KiB of chunks")
                # The parallel decoder allocates whole chunks.
                if max(points for points, _ in chunks) <= _PARALLEL_POINTS <= header.point_count:
                    reader.laz_backend = laspy.LazBackend.LazrsParallel
            yield reader


def _check_header(stream: BinaryIO, size: int) -> int:
    """Where the points start. laspy would believe any number of records before them."""
    head = stream.read(104)
    stream.seek(0)
    if len(head) < 104 or not head.startswith(b"LASF"):
        raise ValueError("it does not begin with a LAS header")
    start, records = struct.unpack_from("<II", head, 96)
    check_count(start, size, "bytes before the points")
    check_count(struct.unpack_from("<H", head, 94)[0], start, "bytes of its own")
    check_count(records, start // RECORD_HEADER_BYTES, "records")
    return start


def chunk_table(path: Path, header: Any) -> list[tuple[int, int]] | None:
    """The points and bytes of each chunk of a LAZ file, if it has chunks. lazrs would trust their number."""
    import lazrs

    records, size = header.vlrs.get("LasZipVlr"), path.stat().st_size
    if not records or not (description := records[0].record_data):
        raise ValueError("its points are compressed, but it lacks the record that says how")
    if description[0] < 2:  # compressed point by point, with no chunks
        return None
    with open(path, "rb") as stream:
        stream.seek(header.offset_to_point_data)
        table = int.from_bytes(stream.read(8), "little", signed=True)
        if table == -1:  # written to a pipe, so the position comes last
            stream.seek(size - 8)
            table = int.from_bytes(stream.read(8), "little", signed=True)
        if not header.offset_to_point_data < table <= size - 8:
            return []
        stream.seek(table + 4)
        check_count(int.from_bytes(stream.read(4), "little"), size // header.point_format.size, "chunks")
        stream.seek(header.offset_to_point_data)
        return lazrs.read_chunk_table(stream, lazrs.LazVlr(description))
