"""PLY: text or either byte order, with elements in any order, faces of any size, and triangle strips."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..config import DataConfig
from .columns import named_columns
from .fields import (
    NORMAL,
    RGB,
    Wanted,
    field_columns,
    field_values,
    find,
    make_room_for_label,
    stored_values,
    unit_color,
)
from .geometry import Geometry, as_float, check_count, check_end
from .ply_elements import TYPES, BinaryRows, Contents, Element, read_header, text_contents
from .text import Lines, join_faces, with_labels

_LABEL = "scalar_label"  # CloudCompare loads properties with this prefix as scalar fields
_USUAL_TYPES = ("char", "uchar", "short", "ushort", "int", "uint", "float", "double")
_TYPE_NAMES = {np.dtype(TYPES[name]): name for name in _USUAL_TYPES}
_BLOCK_ROWS = 2**16


def read_ply(path: Path, config: DataConfig, wanted: Wanted) -> Geometry:
    with open(path, "rb") as stream:
        header = read_header(stream)
        for element in header.elements:
            check_count(element.rows, path.stat().st_size, f"{element.name} rows")
        if not header.order:
            with io.TextIOWrapper(stream, "latin-1") as text:
                lines = Lines(text, len(header.lines) + 1)
                geometry = _geometry(header.elements, wanted, lambda *asked: text_contents(lines, *asked))
                check_end(lines.statement())
            return geometry
        data, position = stream.read(), 0

    def contents(element: Element, scalars: list[int], listed: int | None) -> Contents:
        nonlocal position
        rows = BinaryRows(data, position, header.order, element)
        position = rows.end
        return rows.contents(scalars, listed)

    geometry = _geometry(header.elements, wanted, contents)
    check_end(data[position:].strip(b"\0 \r\n"))
    return geometry


def _geometry(
    elements: list[Element], wanted: Wanted, read: Callable[[Element, list[int], int | None], Contents]
) -> Geometry:
    geometry, faces, colors = Geometry(np.empty((0, 3))), [], None
    if [element.name for element in elements].count("vertex") > 1:
        raise ValueError("it has more than one element called vertex")
    for element in elements:
        scalars = tuple("_" if prop.length_code else prop.name for prop in element.properties)
        if element.name == "vertex":
            axes, names = named_columns(scalars)
            values = read(element, axes + wanted.columns(names), None).scalars
            geometry = Geometry(np.stack([values.pop(i) for i in axes], 1), names=names, values=values)
        elif element.name == "face":
            columns = list(find("color", scalars))
            asked = columns if len(columns) == 3 and wanted.has("color") else []
            values, lists = read(element, asked, _corners(element))
            faces.append(lists)
            if len(columns) == 3:
                colors = np.stack([values[i] for i in asked], 1) if asked else np.empty((0, 3))
        elif element.name == "tristrips":
            faces.append(_strip_triangles(*read(element, [], _corners(element)).lists))
        else:
            read(element, [], None)
    sizes, corners = faces[0] if len(faces) == 1 else join_faces(faces)
    return geometry._replace(sizes=sizes, corners=corners, face_colors=colors if len(faces) == 1 else None)


def _corners(element: Element) -> int:
    """The position of a face's list of corners."""
    for i, prop in enumerate(element.properties):
        if prop.length_code and prop.name in ("vertex_indices", "vertex_index"):
            return i
    raise ValueError("its faces have no list called vertex_indices")


def _strip_triangles(lengths: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A strip ends with its row or at -1, and every second triangle in it is listed backwards."""
    indices = np.insert(indices, np.cumsum(lengths), -1)
    positions = np.arange(len(indices))
    in_strip = positions - np.maximum.accumulate(np.where(indices == -1, positions, -1))  # from 1
    last = np.flatnonzero(in_strip >= 3)
    turned = 1 - in_strip[last] % 2
    triangles = indices[np.stack([last - 2 + turned, last - 1 - turned, last], 1)]
    return np.full(len(triangles), 3), triangles.ravel()


def copy_ply(path: Path, out: BinaryIO, labels: np.ndarray) -> None:
    """The same file with one more property of its vertices."""
    with open(path, "rb") as stream:
        lines, order, elements = read_header(stream)
        place = [element.name for element in elements].index("vertex")
        properties = elements[place].properties
        for prop, name in zip(
            properties, make_room_for_label([prop.name for prop in properties]), strict=True
        ):
            lines[prop.line] = name.encode().join(lines[prop.line].rsplit(prop.name.encode(), 1))
        ending = "\r\n" if lines[-1].endswith(b"\r\n") else "\n"
        lines.insert(properties[-1].line + 1, f"property int {_LABEL}{ending}".encode())
        out.writelines(lines)
        if not order:
            width = None if any(prop.length_code for prop in properties) else len(properties)
            with io.TextIOWrapper(stream, "latin-1", newline="") as text:
                rows = with_labels(text, sum(element.rows for element in elements[:place]), labels, width)
                out.writelines(row.encode("latin-1") for row in rows)
            return
        data, start = stream.read(), 0
    for element in elements[:place]:
        start = BinaryRows(data, start, order, element).end
    ends, done = BinaryRows(data, start, order, elements[place]).ends(), 0
    for first in range(0, len(labels), _BLOCK_ROWS):
        block = slice(first, first + _BLOCK_ROWS)
        stop, added = int(ends[block][-1]), labels[block].astype(f"{order}i4").view(np.uint8)
        piece = np.frombuffer(data, np.uint8, stop - done, done)
        out.write(np.insert(piece, (ends[block] - done).repeat(4), added).data)
        done = stop
    out.write(data[done:])


def write_ply(out: BinaryIO, geometry: Geometry, labels: np.ndarray) -> None:
    """A binary file of a geometry whose fields were all decoded."""
    vertex = dict(zip("xyz", as_float(geometry.points).T, strict=True))
    names = list(field_columns(geometry.names))
    for name, written in zip(names, make_room_for_label(names), strict=True):
        values = field_values(geometry, name) if name == "color" else stored_values(geometry, name)
        if values.dtype.kind not in "fiub":
            continue
        if name == "color" and values.shape[1:] == (3,):
            vertex |= zip(RGB, _compact_colors(values).T, strict=True)
        elif name == "normal" and values.shape[1:] == (3,):
            vertex |= zip(NORMAL, _storable(values).T, strict=True)
        elif values.ndim == 1:
            vertex[f"scalar_{written}"] = _storable(values)
        else:
            vertex |= {f"scalar_{written}_{i}": part for i, part in enumerate(_storable(values).T)}
    vertex[_LABEL] = labels.astype(np.int32)

    head = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(labels)}\n{_declare(vertex)}"
    faces = b""
    if len(geometry.sizes):
        declaration, faces = _faces(geometry)
        head += f"element face {len(geometry.sizes)}\n{declaration}"
    out.writelines([f"{head}end_header\n".encode(), _records(vertex).data, faces])


def _faces(geometry: Geometry) -> tuple[str, bytes]:
    sizes = geometry.sizes.astype("u1" if geometry.sizes.max() < 256 else "<i4")
    declaration = f"property list {_TYPE_NAMES[sizes.dtype]} int vertex_indices\n"
    ends = 4 * np.cumsum(geometry.sizes)
    data = geometry.corners.astype("<i4").view(np.uint8)
    data = np.insert(data, (ends - 4 * geometry.sizes).repeat(sizes.itemsize), sizes.view(np.uint8))
    if geometry.face_colors is not None:
        colors = dict(zip(RGB, _compact_colors(unit_color(geometry.face_colors)).T, strict=True))
        ends, added = ends + sizes.itemsize * np.arange(1, len(sizes) + 1), _records(colors)
        data = np.insert(data, ends.repeat(added.itemsize), added.view(np.uint8))
        declaration += _declare(colors)
    return declaration, data.tobytes()


def _declare(columns: dict[str, np.ndarray]) -> str:
    return "".join(f"property {_TYPE_NAMES[values.dtype]} {name}\n" for name, values in columns.items())


def _records(columns: dict[str, np.ndarray]) -> np.ndarray:
    dtype = [("", values.dtype.newbyteorder("<")) for values in columns.values()]
    return np.asarray(np.rec.fromarrays(list(columns.values()), dtype))


def _compact_colors(colors: np.ndarray) -> np.ndarray:
    """Bytes, which every viewer takes, unless they would lose precision."""
    levels = np.nan_to_num(colors) * 255
    return levels.round().astype(np.uint8) if np.abs(levels - levels.round()).max() < 1e-3 else colors


def _storable(values: np.ndarray) -> np.ndarray:
    """In one of the types that all readers of PLY know."""
    if values.dtype in _TYPE_NAMES:
        return values
    fits = values.dtype.kind != "f" and (values.astype(np.int32) == values).all()
    return values.astype(np.int32 if fits else np.float64)
