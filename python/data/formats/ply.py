"""PLY: text or either byte order, with elements in any order and faces of any size."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from ..config import DataConfig
from .geometry import NO_FACES, Geometry, check_count, check_end, named_columns
from .text import face_rows, point_rows, statements, take

_NAMES = "char int8 uchar uint8 short int16 ushort uint16 int int32 uint uint32 long int64 ulong uint64"
_TYPES = dict(zip(_NAMES.split(), "bbBBhhHHiiIIqqQQ", strict=True))
_TYPES |= {"float16": "e", "float": "f", "float32": "f", "double": "d", "float64": "d"}
_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}


class Property(NamedTuple):
    name: str
    code: str  # as struct and numpy both spell the type
    length_code: str = ""  # of a list


class Element(NamedTuple):
    name: str
    rows: int
    properties: list[Property]

    def coordinates(self) -> list[int]:
        if any(prop.length_code for prop in self.properties):
            raise ValueError("vertices with list properties are not supported")
        return named_columns([prop.name for prop in self.properties])

    def corners(self) -> int:
        """The position of a face's list of corners."""
        for i, prop in enumerate(self.properties):
            if prop.length_code and prop.name in ("vertex_indices", "vertex_index"):
                return i
        raise ValueError("its faces have no list called vertex_indices")


def read_ply(path: Path, config: DataConfig) -> Geometry:
    with open(path, "rb") as stream:
        order, elements = _header(stream)
        for element in elements:
            check_count(element.rows, path.stat().st_size, f"{element.name} rows")
        elements = [element for element in elements if element.rows]
        if order:
            return _binary(stream.read(), order, elements)
        with io.TextIOWrapper(stream, "latin-1") as text:
            return _ascii(statements(text), elements)


def _header(stream: BinaryIO) -> tuple[str, list[Element]]:
    if stream.readline(16).decode("utf-8-sig", "replace").strip().lower() != "ply":
        raise ValueError("it does not begin with 'ply'")
    order = None
    elements: list[Element] = []
    for _ in range(10_000):
        match stream.readline(2**16).decode("latin-1").split():
            case ["format", name, _] if name in _ORDERS:
                order = _ORDERS[name]
            case ["element", name, count]:
                elements.append(Element(name, int(count), []))
            case ["property", "list", length, kind, name] if elements and {length, kind} <= _TYPES.keys():
                elements[-1].properties.append(Property(name, _TYPES[kind], _TYPES[length]))
            case ["property", kind, name, *_] if elements and kind in _TYPES:
                elements[-1].properties.append(Property(name, _TYPES[kind]))
            case ["end_header"] if order is not None:
                return order, elements
            case ["format" | "element" | "property", *_] as words:
                raise ValueError(f"cannot read the header line '{' '.join(words)}'")
    raise ValueError("the header lacks its format or its end; is it truncated?")


def _ascii(lines: Iterator[str], elements: list[Element]) -> Geometry:
    points, faces = np.empty((0, 3)), NO_FACES
    for element in elements:
        blocks = take(lines, element.rows, f"{element.name} rows")
        if element.name == "vertex":
            points = point_rows(blocks, element.coordinates(), len(element.properties))
        elif element.name == "face":
            if any(prop.length_code for prop in element.properties[: element.corners()]):
                raise ValueError(
                    "faces with another list before their corners are not supported in text form"
                )
            faces = face_rows(blocks, element.corners())
        else:
            for _ in blocks:
                pass
    check_end(next(lines, None))
    return Geometry(points, *faces)


def _binary(data: bytes, order: str, elements: list[Element]) -> Geometry:
    points, faces, offset = np.empty((0, 3)), NO_FACES, 0
    for element in elements:
        least = sum(struct.calcsize(order + (prop.length_code or prop.code)) for prop in element.properties)
        check_count(element.rows, (len(data) - offset) // max(1, least), f"{element.name} rows")
        table = _uniform_rows(data, offset, order, element)
        if element.name == "vertex":
            columns = element.coordinates()
            assert table is not None  # rows without lists are uniform
            points = np.stack([table[f"value{i}"][:, 0] for i in columns], 1)
        if table is not None:
            offset += table.nbytes
            if element.name == "face":
                corners = table[f"value{element.corners()}"].astype(np.int64)
                faces = np.full(len(table), corners.shape[1]), corners.ravel()
            continue
        wanted, lists = element.corners() if element.name == "face" else None, []
        for _ in range(element.rows):
            row, offset = _row(data, offset, order, element)
            if wanted is not None:
                lists.append(row[wanted])
        if lists:
            faces = (
                np.array([len(face) for face in lists]),
                np.array([i for face in lists for i in face], np.int64),
            )
    check_end(data[offset:].strip(b"\0 \r\n"))
    return Geometry(points, *faces)


def _uniform_rows(data: bytes, offset: int, order: str, element: Element) -> np.ndarray | None:
    """All rows as one structured array, if their lists are as long as in the first."""
    fields: list[tuple[str, str, tuple[int, ...]]] = []
    lengths = {}
    for i, (prop, values) in enumerate(
        zip(element.properties, _row(data, offset, order, element)[0], strict=True)
    ):
        if prop.length_code:
            fields.append((f"length{i}", order + prop.length_code, ()))
            lengths[f"length{i}"] = len(values)
        fields.append((f"value{i}", order + prop.code, (len(values),)))
    dtype = np.dtype(fields)
    if dtype.itemsize * element.rows > len(data) - offset:
        return None
    table = np.frombuffer(data, dtype, element.rows, offset)
    return table if all((table[name] == length).all() for name, length in lengths.items()) else None


def _row(data: bytes, offset: int, order: str, element: Element) -> tuple[list[tuple[float, ...]], int]:
    """The values of each property, and the offset of the next row."""
    row = []
    try:
        for prop in element.properties:
            length = 1
            if prop.length_code:
                (length,) = struct.unpack_from(order + prop.length_code, data, offset)
                offset += struct.calcsize(order + prop.length_code)
            row.append(struct.unpack_from(layout := f"{order}{length}{prop.code}", data, offset))
            offset += struct.calcsize(layout)
    except struct.error as error:
        raise ValueError(f"it ends within its {element.name} rows; is it truncated?") from error
    return row, offset
