"""PCL's PCD: text, binary or compressed, with old and new headers."""

import io
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from ..config import DataConfig
from .columns import named_columns
from .fields import Wanted, make_room_for_label
from .geometry import Geometry, check_count, check_end
from .text import Lines, as_declared, number_table, whole_number, with_labels

_LZF_RATIO = 88  # at best, three bytes stand for 264
_SIZES = {"F": (2, 4, 8), "I": (1, 2, 4, 8), "U": (1, 2, 4, 8)}


class Header(NamedTuple):
    lines: list[bytes]
    names: list[str]
    kinds: list[str]
    sizes: list[int]
    repeats: list[int]
    points: int
    encoding: str

    def offset(self, column: int | None = None) -> int:
        """The bytes of a point before a column, or all of them."""
        return sum(size * repeat for size, repeat in zip(self.sizes[:column], self.repeats, strict=False))

    def dtype(self, column: int) -> np.dtype:
        kind, size = self.kinds[column].upper(), self.sizes[column]
        if size not in _SIZES.get(kind, ()):
            raise ValueError(f"the field {self.names[column]} has the unknown TYPE {kind} with SIZE {size}")
        return np.dtype(f"<{kind.lower()}{size}")


def read_pcd(path: Path, config: DataConfig, wanted: Wanted) -> Geometry:
    with open(path, "rb") as stream:
        header = _header(stream)
        axes, names = named_columns(
            [n if r else "_" for n, r in zip(header.names, header.repeats, strict=True)]
        )
        check_count(header.points, _LZF_RATIO * path.stat().st_size)
        check_count(sum(header.repeats), _LZF_RATIO * path.stat().st_size, "values per point")
        if not header.points:
            check_end(stream.read().strip(b"\0 \r\n"))
            return Geometry(np.empty((0, 3)))
        read = _ascii if header.encoding == "ascii" else _binary
        points, values = read(stream, header, axes, wanted.columns(names))
    return Geometry(points, names=names, values=values)


def copy_pcd(path: Path, out: BinaryIO, labels: np.ndarray) -> None:
    """The same file with one more field."""
    import lzf

    with open(path, "rb") as stream:
        header = _header(stream)
        names = " ".join([*make_room_for_label(header.names), "label"]).encode()
        for line in header.lines:
            keyword = "".join(line.decode("utf-8", "replace").split()[:1]).upper()
            if keyword in ("FIELDS", "COLUMNS"):
                out.write(b"FIELDS %b\nSIZE %b 4\n" % (names, " ".join(map(str, header.sizes)).encode()))
                out.write(f"TYPE {' '.join(header.kinds)} I\n".encode())
                out.write(f"COUNT {' '.join(map(str, header.repeats))} 1\n".encode())
            elif keyword not in ("SIZE", "TYPE", "COUNT"):
                out.write(line)
        if header.encoding == "ascii":
            with io.TextIOWrapper(stream, "latin-1", newline="") as text:
                lines = with_labels(text, 0, labels, sum(header.repeats))
                out.writelines(line.encode("latin-1") for line in lines)
            return
        data, added = _data(stream, header), labels.astype("<i4")
    if header.encoding == "binary":
        rows = np.ndarray((header.points, header.offset()), np.uint8, data)
        out.write(np.hstack([rows, added[:, None].view(np.uint8)]).data)
    else:
        data += added.tobytes()
        packed = lzf.compress(data, len(data) + len(data) // 16 + 64)  # room for data that does not shrink
        out.writelines([struct.pack("<II", len(packed), len(data)), packed])


def _ascii(
    stream: BinaryIO, header: Header, axes: list[int], columns: list[int]
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    starts = np.cumsum([0, *header.repeats]).tolist()
    places = [starts[i] for i in axes] + [place for i in columns for place in range(starts[i], starts[i + 1])]
    with io.TextIOWrapper(stream, "latin-1") as text:
        lines = Lines(text, len(header.lines) + 1)
        table = number_table(lines.take(header.points, "points"), places, starts[-1])
        check_end(lines.statement())
    points, *parts, _ = np.split(table, np.cumsum([3, *(header.repeats[i] for i in columns)]), 1)
    return points, {i: as_declared(part, header.dtype(i)) for i, part in zip(columns, parts, strict=True)}


def _binary(
    stream: BinaryIO, header: Header, axes: list[int], columns: list[int]
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    data = _data(stream, header)

    def column(i: int) -> np.ndarray:
        if header.encoding == "binary":  # point after point
            offset, stride = header.offset(i), header.offset()
        else:  # field after field
            offset, stride = header.points * header.offset(i), header.sizes[i] * header.repeats[i]
        shape = header.points, header.repeats[i]
        return np.ndarray(shape, header.dtype(i), data, offset, (stride, header.sizes[i]))

    return np.stack([column(i)[:, 0] for i in axes], 1), {i: column(i) for i in columns}


def _data(stream: BinaryIO, header: Header) -> bytes:
    data, size = stream.read(), header.points * header.offset()
    if header.encoding == "binary_compressed":
        return _decompress(data, size)
    if header.encoding != "binary":
        raise ValueError(f"unknown DATA '{header.encoding}'")
    check_count(header.points, len(data) // header.offset())
    check_end(data[size:].strip(b"\0 \r\n"))
    return data


def _header(stream: BinaryIO) -> Header:
    lines: list[bytes] = []
    entries: dict[str, list[str]] = {}
    while "DATA" not in entries:
        if len(lines) == 1000:
            raise ValueError("expected a PCD header that ends in a DATA line")
        lines.append(stream.readline(2**16).removeprefix(b"\xef\xbb\xbf"))
        if words := lines[-1].decode("utf-8", "replace").split():
            entries[words[0].upper()] = words[1:]
    names = entries.get("FIELDS", entries.get("COLUMNS", []))
    repeats = list(map(whole_number, entries.get("COUNT", ["1"] * len(names))))
    sizes = list(map(whole_number, entries.get("SIZE", ["4"] * len(names))))
    kinds = entries.get("TYPE", ["F"] * len(names))
    if not len(names) == len(repeats) == len(sizes) == len(kinds) or min([0, *repeats, *sizes]) < 0:
        raise ValueError("FIELDS, SIZE, TYPE and COUNT do not match")
    if any(repeat and not size for size, repeat in zip(sizes, repeats, strict=True)):
        raise ValueError("a field has SIZE 0")
    return Header(lines, names, kinds, sizes, repeats, _count(entries), " ".join(entries["DATA"]).lower())


def _count(entries: dict[str, list[str]]) -> int:
    counts = set(map(whole_number, entries.get("POINTS", [])))
    if "WIDTH" in entries:
        width, height = (whole_number(" ".join(entries.get(key, ["1"])[:1])) for key in ("WIDTH", "HEIGHT"))
        counts.add(width * height)
    if len(counts) != 1:
        raise ValueError(
            f"the header claims no single number of points in POINTS and WIDTH x HEIGHT: {sorted(counts)}"
        )
    return counts.pop()


def _decompress(data: bytes, size: int) -> bytes:
    import lzf

    packed, unpacked = struct.unpack_from("<II", data.ljust(8))
    fits = packed <= len(data) - 8 and unpacked == size <= _LZF_RATIO * packed
    try:
        result = lzf.decompress(data[8 : 8 + packed], size) if fits else None
    except ValueError as error:
        raise ValueError("its compressed data is damaged") from error
    if result is None or len(result) != size:
        raise ValueError("the header claims another size than the compressed data has; is it truncated?")
    return result
