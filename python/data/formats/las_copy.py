"""A LAS or LAZ file with new labels. Its header and records are copied as bytes, so none is altered."""

import shutil
import struct
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ..errors import BadFile
from .fields import column_number, common_name, unused_name
from .las import BLOCK_BYTES, RECORD_HEADER_BYTES, chunk_table, open_las

# Positions in the header.
_HEADER_SIZE, _POINTS_START, _POINT_SIZE, _WAVEFORM_START, _EVLR_START = 94, 96, 105, 227, 235
_LASZIP, _EXTRA_BYTES, _COPC = (b"laszip encoded", 22204), (b"LASF_Spec", 4), (b"copc", 1)
_RECORD = struct.Struct("<2x16sHH32s")
_DESCRIPTOR = struct.Struct("<2xBB32s156x")  # of an extra dimension: type, options and name
_RAW_BYTES, _INT32, _HAS_MIN_AND_MAX = 0, 6, 0b110
_COPC_ROOT = 40  # where COPC's record has the position and size of the octree's first page
_COPC_NODE = np.dtype([("key", "V16"), ("offset", "<u8"), ("bytes", "<i4"), ("points", "<i4")])


class Record(NamedTuple):
    head: bytes
    data: bytearray

    @property
    def kind(self) -> tuple[bytes, int]:
        user, number, _, _ = _RECORD.unpack(self.head)
        return user.split(b"\0")[0], number

    def to_bytes(self) -> bytes:
        return self.head[:20] + struct.pack("<H", len(self.data)) + self.head[22:] + self.data


def copy_las(path: Path, out: BinaryIO, labels: np.ndarray, present: np.ndarray | slice, field: str) -> None:
    """The points that are `present` get their labels in `field`, or in a new dimension if that cannot be."""
    import lazrs

    with open_las(path) as reader, open(path, "rb") as source:
        header, point_format = reader.header, reader.header.point_format
        head, records, padding = _read_head(source, header.offset_to_point_data)
        by_kind = {record.kind: record for record in records}
        dimension = _dimension(point_format, field, labels[present])
        if dimension is None:
            _describe_dimension(records, point_format, field)
        elif _EXTRA_BYTES in by_kind:
            _forget_range(by_kind[_EXTRA_BYTES].data, dimension)
        added = 4 if dimension is None else 0

        copc = by_kind.get(_COPC) if header.are_points_compressed else None
        chunks = (chunk_table(path, header) or []) if copc else []
        if header.are_points_compressed:
            extra = point_format.num_extra_bytes + added
            compression = lazrs.LazVlr.new_for_compression(point_format.id, extra, bool(chunks))
            by_kind[_LASZIP].data[:] = compression.record_data()
        start = len(head) + sum(len(record.to_bytes()) for record in records) + len(padding)
        struct.pack_into("<II", head, _POINTS_START, start, len(records))
        struct.pack_into("<H", head, _POINT_SIZE, point_format.size + added)

        out.write(bytes(start))  # the head comes last, when all positions are known
        if chunks:  # COPC's octree refers to the chunks, so each keeps its points
            compressor = lazrs.ParLasZipCompressor(out, compression)
            for group in _groups(
                [points for points, _ in chunks if points], BLOCK_BYTES // point_format.size
            ):
                rows = _next_rows(reader, sum(group), labels, dimension)
                compressor.compress_chunks([part.ravel() for part in np.split(rows, np.cumsum(group)[:-1])])
            compressor.done()
        elif header.are_points_compressed:
            compressor = lazrs.ParLasZipCompressor(out, compression)
            for rows in _all_rows(reader, labels, dimension):
                compressor.compress_many(rows.ravel())
            compressor.done()
        else:
            out.writelines(rows.data for rows in _all_rows(reader, labels, dimension))

        shift = _copy_tail(source, out, head, header)
        if copc:
            out.seek(start)
            written = lazrs.read_chunk_table(out, compression)
            moves = zip(_places(chunks, header.offset_to_point_data), _places(written, start), strict=True)
            _move_octree(path, out, copc.data, shift, {old: new for (old, _), new in moves})
        out.seek(0)
        out.writelines([head, *(record.to_bytes() for record in records), padding])


def _read_head(source: BinaryIO, start: int) -> tuple[bytearray, list[Record], bytes]:
    data = source.read(start)
    size, _, count = struct.unpack_from("<HII", data, _HEADER_SIZE)
    records, at = [], size
    for _ in range(count):
        body = at + RECORD_HEADER_BYTES
        end = body + _RECORD.unpack_from(data, at)[2]
        records.append(Record(data[at:body], bytearray(data[body:end])))
        at = end
    return bytearray(data[:size]), records, data[at:]


def _dimension(point_format: Any, field: str, labels: np.ndarray) -> str | None:
    """The name of the dimension that `field` means, if it can hold the labels."""
    for dimension in list(point_format.dimensions)[3:]:
        if common_name(dimension.name) == common_name(field):
            plain = dimension.num_elements == 1 and dimension.scales is None and dimension.offsets is None
            if plain and dimension.min <= int(labels.min()) and int(labels.max()) <= dimension.max:
                return dimension.name
    return None


def _describe_dimension(records: list[Record], point_format: Any, field: str) -> None:
    """Announce an int32 at the end of each point: called `field` if that is free, or else label."""
    names = list(point_format.dimension_names)
    free = common_name(field) not in map(common_name, names) and len(field.encode()) < 32
    is_name = field.isidentifier() and column_number(field) is None
    name = field if free and is_name else unused_name("label", names, "new_")
    if not any(record.kind == _EXTRA_BYTES for record in records):
        records.append(Record(_RECORD.pack(*_EXTRA_BYTES, 0, b"Extra Bytes"), bytearray()))
    data = next(record.data for record in records if record.kind == _EXTRA_BYTES)
    for unknown in list(point_format.extra_dimensions)[len(data) // _DESCRIPTOR.size :]:
        data += _DESCRIPTOR.pack(_RAW_BYTES, unknown.num_bits // 8, unknown.name.encode())
    data += _DESCRIPTOR.pack(_INT32, 0, name.encode())


def _forget_range(descriptors: bytearray, dimension: str) -> None:
    """An extra dimension may state its least and greatest value, which new labels make untrue."""
    for at in range(0, len(descriptors), _DESCRIPTOR.size):
        kind, options, name = _DESCRIPTOR.unpack_from(descriptors, at)
        if kind != _RAW_BYTES and name.split(b"\0")[0] == dimension.encode():
            descriptors[at + 3] = options & ~_HAS_MIN_AND_MAX


def _all_rows(reader: Any, labels: np.ndarray, dimension: str | None) -> Iterator[np.ndarray]:
    while reader.points_read < len(labels):
        yield _next_rows(reader, max(1, BLOCK_BYTES // reader.header.point_format.size), labels, dimension)


def _next_rows(reader: Any, count: int, labels: np.ndarray, dimension: str | None) -> np.ndarray:
    """The bytes (points, size) of the next points, labelled."""
    new = labels[reader.points_read :][:count]
    block = reader.read_points(count)
    if dimension is not None:
        old = np.asarray(block[dimension])
        block[dimension] = np.where(np.asarray(block["withheld"]), old, new.astype(old.dtype))
    rows = block.array.view(np.uint8).reshape(len(new), -1)
    return rows if dimension is not None else np.hstack([rows, new.astype("<i4")[:, None].view(np.uint8)])


def _groups(counts: list[int], enough: int) -> Iterator[list[int]]:
    group, total = [], 0
    for count in counts:
        group.append(count)
        if (total := total + count) >= enough:
            yield group
            group, total = [], 0
    if group:
        yield group


def _copy_tail(source: BinaryIO, out: BinaryIO, head: bytearray, header: Any) -> int:
    """Copy the waveforms and extended records that follow the points. Returns how far they moved."""
    starts = {
        _WAVEFORM_START: header.start_of_waveform_data_packet_record,
        _EVLR_START: header.start_of_first_evlr if header.number_of_evlrs else 0,
    }
    if not (starts := {at: start for at, start in starts.items() if start > header.offset_to_point_data}):
        return 0
    shift = out.seek(0, 2) - source.seek(min(starts.values()))
    shutil.copyfileobj(source, out)
    for at, start in starts.items():
        struct.pack_into("<Q", head, at, start + shift)
    return shift


def _places(chunks: list[tuple[int, int]], start: int) -> list[tuple[int, int]]:
    """The position and size of each chunk that has points. The table's own position comes before them."""
    offsets = accumulate((size for _, size in chunks), initial=start + 8)
    return [(offset, size) for offset, (points, size) in zip(offsets, chunks, strict=False) if points]


def _move_octree(
    path: Path, out: BinaryIO, info: bytearray, shift: int, moves: dict[int, tuple[int, int]]
) -> None:
    """Point COPC's nodes at the new chunks, and its pages at their new places."""
    root, size = struct.unpack_from("<QQ", info, _COPC_ROOT)
    damaged = BadFile(f"{path}: its COPC index does not match its chunks of points")
    pages, seen, end = [(root, size)], set(), out.seek(0, 2)
    while pages:
        offset, size = pages.pop()
        if offset in seen or size % _COPC_NODE.itemsize or not 0 <= offset + shift <= end - size <= end:
            raise damaged
        out.seek(offset + shift)
        nodes = np.frombuffer(out.read(size), _COPC_NODE).copy()
        if not all(int(at) in moves for at in nodes["offset"][nodes["points"] > 0]):
            raise damaged
        seen.add(offset)
        for node in nodes:
            if node["points"] > 0:
                node["offset"], node["bytes"] = moves[int(node["offset"])]
            elif node["points"] < 0:  # another page
                pages.append((int(node["offset"]), int(node["bytes"])))
                node["offset"] = int(node["offset"]) + shift
        out.seek(offset + shift)
        out.write(nodes.tobytes())
    struct.pack_into("<Q", info, _COPC_ROOT, root + shift)
