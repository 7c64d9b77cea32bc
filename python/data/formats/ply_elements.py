"""PLY's header, and the rows of its elements as text and as bytes."""

import struct
from typing import BinaryIO, NamedTuple

import numpy as np

from .geometry import check_count
from .text import (
    BadValue,
    Block,
    Lines,
    as_declared,
    counted_list,
    each_row,
    face_rows,
    join_faces,
    number_rows,
)

_NAMES = "char int8 uchar uint8 short int16 ushort uint16 int int32 uint uint32 long int64 ulong uint64"
TYPES = dict(zip(_NAMES.split(), "bbBBhhHHiiIIqqQQ", strict=True))
TYPES |= {"float16": "e", "float": "f", "float32": "f", "double": "d", "float64": "d"}
_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}


class Property(NamedTuple):
    name: str
    code: str  # as struct and numpy both spell the type
    length_code: str  # of a list, or ""
    line: int  # its index in the header


class Element(NamedTuple):
    name: str
    rows: int
    properties: list[Property]


class Header(NamedTuple):
    lines: list[bytes]
    order: str  # of bytes, or "" for text
    elements: list[Element]  # those with rows


class Contents(NamedTuple):
    """What was asked of an element."""

    scalars: dict[int, np.ndarray]
    lists: tuple[np.ndarray, np.ndarray]  # lengths, and values row after row


def read_header(stream: BinaryIO) -> Header:
    lines = [stream.readline(16)]
    if lines[0].decode("utf-8-sig", "replace").strip().lower() != "ply":
        raise ValueError("it does not begin with 'ply'")
    order = None
    elements: list[Element] = []
    for i in range(1, 10_000):
        lines.append(stream.readline(2**16))
        match lines[-1].decode("utf-8", "replace").split():
            case ["format", name, _] if name in _ORDERS:
                order = _ORDERS[name]
            case ["element", name, count] if count.isdecimal():
                elements.append(Element(name, int(count), []))
            case ["property", "list", length, kind, name] if elements and {length, kind} <= TYPES.keys():
                elements[-1].properties.append(Property(name, TYPES[kind], TYPES[length], i))
            case ["property", kind, *words] if elements and kind in TYPES and words:
                name = words[0] if words[0].lower() in ("x", "y", "z") else " ".join(words)
                elements[-1].properties.append(Property(name, TYPES[kind], "", i))
            case ["end_header"] if order is not None:
                return Header(lines, order, [element for element in elements if element.rows])
            case ["format" | "element" | "property", *_] as words:
                raise ValueError(f"line {i + 1}: cannot read '{' '.join(words)[:80]}' in the header")
    raise ValueError("the header lacks its format or its end; is it truncated?")


def text_contents(lines: Lines, element: Element, scalars: list[int], listed: int | None) -> Contents:
    """Those of `scalars` that are not coordinates have their declared type."""
    properties = element.properties
    lists = [i for i, prop in enumerate(properties) if prop.length_code]
    tables, faces = [np.empty((0, len(scalars)))], []
    for block in lines.take(element.rows, f"{element.name} rows"):
        if scalars:
            flat = _flatten(block, properties, None) if lists else block
            tables.append(number_rows(flat, scalars, len(properties)))
        if listed is not None:
            faces.append(
                face_rows(block if listed == lists[0] else _flatten(block, properties, listed), listed)
            )
    values = dict(zip(scalars, np.concatenate(tables).T, strict=True))
    for i in scalars:
        if properties[i].name.lower() not in ("x", "y", "z"):
            values[i] = as_declared(values[i], np.dtype(properties[i].code))
    return Contents(values, join_faces(faces))


def _flatten(block: Block, properties: list[Property], keep: int | None) -> Block:
    """The rows with only its length in place of each list, except for the list to keep."""

    def flatten(words: list[str]) -> str:
        kept, at = [], 0
        for i, prop in enumerate(properties):
            if at >= len(words):
                raise BadValue(f"it ends before its {prop.name}; is the file truncated?")
            values = counted_list(words, at) if prop.length_code else []
            kept += [words[at], *values] if i == keep else [words[at]]
            at += 1 + len(values)
        return " ".join(kept)

    return block._replace(rows=each_row(block, flatten))


class BinaryRows:
    """Where the values of an element lie. Rows whose lists are all alike are read without a loop."""

    def __init__(self, data: bytes, start: int, order: str, element: Element) -> None:
        self.data, self.start, self.order, self.element = data, start, order, element
        least = sum(self._size(prop.length_code or prop.code) for prop in element.properties)
        check_count(element.rows, (len(data) - start) // max(1, least), f"{element.name} rows")
        self._measure(1)
        if self.end > len(data) or any((self.scalar(i) != size).any() for i, size in self._lengths.items()):
            self._measure(element.rows)

    def contents(self, scalars: list[int], listed: int | None) -> Contents:
        lists = join_faces([]) if listed is None else self._lists(listed)
        return Contents({i: self.scalar(i) for i in scalars}, lists)

    def ends(self) -> np.ndarray:
        """The position after each row."""
        return self.start + np.cumsum(np.broadcast_to(self._widths, self.element.rows))

    def scalar(self, i: int) -> np.ndarray:
        """A property's values, or a list's lengths."""
        prop = self.element.properties[i]
        if len(self._widths) == 1:
            return self._strided(prop.length_code or prop.code, int(self._offsets[i][0]), 1)[:, 0]
        return self._at(prop.length_code or prop.code, self.ends() - self._widths + self._offsets[i])

    def _lists(self, i: int) -> tuple[np.ndarray, np.ndarray]:
        prop, lengths = self.element.properties[i], self._lengths[i]
        offsets = self._offsets[i] + self._size(prop.length_code)
        if len(self._widths) == 1:
            values = self._strided(prop.code, int(offsets[0]), int(lengths[0]))
            lengths = np.full(self.element.rows, lengths[0])
        else:
            firsts = self.ends() - self._widths + offsets
            within = np.arange(lengths.sum()) - (np.cumsum(lengths) - lengths).repeat(lengths)
            values = self._at(prop.code, firsts.repeat(lengths) + within * self._size(prop.code))
        with np.errstate(invalid="ignore"):
            return lengths, values.astype(np.int64).ravel()

    def _measure(self, rows: int) -> None:
        """Walk through so many rows; one stands for all."""
        self._lengths = self._list_lengths(rows)
        self._offsets, self._widths = [], np.zeros(rows, np.int64)
        for i, prop in enumerate(self.element.properties):
            self._offsets.append(self._widths)
            size = self._size(prop.length_code) + self._size(prop.code) * self._lengths.get(i, 1)
            self._widths = self._widths + size
        self.end = self.start + int(self._widths.sum()) * (self.element.rows // rows)

    def _list_lengths(self, rows: int) -> dict[int, np.ndarray]:
        steps, gap = {}, 0  # for each list: the bytes since the last one, its length, and a value's bytes
        for i, prop in enumerate(self.element.properties):
            if prop.length_code:
                steps[i], gap = (gap, struct.Struct(self.order + prop.length_code), self._size(prop.code)), 0
            else:
                gap += self._size(prop.code)
        lengths, at, size = [], self.start, len(self.data)
        for _ in range(rows):
            for before, layout, width in steps.values():
                at += before + layout.size
                length = layout.unpack_from(self.data, at - layout.size)[0] if at <= size else -1
                if not 0 <= length * width <= size - at:
                    self._refuse()
                lengths.append(length)
                at += int(length) * width
            at += gap
        if at > size:
            self._refuse()
        return dict(zip(steps, np.array(lengths, np.int64).reshape(rows, len(steps)).T, strict=True))

    def _refuse(self) -> None:
        raise ValueError(f"it ends within its {self.element.name} rows; is it truncated?")

    def _strided(self, code: str, offset: int, length: int) -> np.ndarray:
        shape, strides = (self.element.rows, length), (int(self._widths[0]), self._size(code))
        return np.ndarray(shape, self.order + code, self.data, self.start + offset, strides)

    def _at(self, code: str, positions: np.ndarray) -> np.ndarray:
        shape = (max(0, len(self.data) - self._size(code) + 1),)
        return np.ndarray(shape, self.order + code, self.data, 0, (1,))[positions]

    def _size(self, code: str) -> int:
        return struct.calcsize(self.order + code)
