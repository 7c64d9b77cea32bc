"""Text tables, as people and programs save them."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..config import DataConfig, option
from .columns import Columns, places_axes, table_columns, without_inherited
from .dialect import (
    COMMENTS,
    NUMBERS,
    TRAILING_COMMENT,
    cells,
    count_in,
    decimal_mark,
    is_blank,
    is_number,
    is_value,
    sniff,
)
from .fields import Wanted, common_name, make_room_for_label
from .geometry import Geometry, check_count
from .table_header import axes_in, find_columns, names_in, numbers_the_columns
from .text import MISSING, line_blocks

SUFFIXES = (".xyz", ".xyzn", ".xyzrgb", ".pts", ".txt", ".csv", ".tsv", ".asc")
_PIECE_LINES = 128
_NOT_PLAIN = {"point": re.compile(r"[,'\u2019\s]"), "comma": re.compile(r"[.'\u2019\s]")}


@dataclass
class Table:
    separator: str | None
    start: int  # the index of the first line of data
    header: str  # the line, or ""; it may come again where files were joined
    columns: Columns
    first_rows: list[list[str]]
    decimal: str | None  # None if the first rows do not tell
    count: int | None  # of points, if a line announces it

    def is_header(self, line: str) -> bool:
        return bool(self.header) and line.strip("\ufeff \r\n") == self.header.strip(" \r\n")


def read_table(path: Path, config: DataConfig, wanted: Wanted) -> Geometry:
    blocks = line_blocks(path)
    first = next(blocks) + next(blocks, [])
    if (table := _describe(first, path, config)) is None:
        if not all(map(is_blank, chain.from_iterable(blocks))):
            raise ValueError("expected rows of numbers within its first megabyte")
        return Geometry(np.empty((0, 3)))
    axes, names = table.columns
    types = dict.fromkeys(axes, "f8")
    for i in wanted.columns(names):  # a column that is asked for by name must hold numbers
        types[i] = (
            "O" if wanted.everything and not all(is_value(row[i]) for row in table.first_rows) else "f8"
        )
    parts, number, total = [], table.start + 1, 0
    for lines in chain([first[table.start :]], blocks):
        for part in _rows(lines, number, table, types):
            parts.append(part)
            total += len(part[0])
        number += len(lines)
        check_count(total)
    if table.count not in (None, total):
        raise ValueError(
            f"its count line claims {table.count:,} points, but {total:,} follow; is it truncated?"
        )
    values = dict(zip(types, map(np.concatenate, zip(*parts, strict=True)), strict=True))
    values |= {i: np.char.strip(values[i].astype(str)) for i, kind in types.items() if kind == "O"}
    return Geometry(np.stack([values.pop(i) for i in axes], 1), names=names, values=values)


def _describe(lines: list[str], path: Path, config: DataConfig) -> Table | None:
    """From a table's first lines; None if they hold nothing but a header."""
    separator, start, rows, numeric, count = dialect = sniff(lines)
    if not rows:
        only_header = all(axes_in(names_in(line, None)) for line in lines if not is_blank(line))
        if count or (count is None and not only_header):
            raise ValueError("expected rows of at least three numbers, but found none")
        return None
    if numbers_the_columns(rows) and cells(lines[start], separator) == rows[0]:
        axes, width = [0, 1, 2] if rows[0][0] else [1, 2, 3], len(rows[0])
        columns = table_columns(
            width, without_inherited(config) if axes[2] == width - 1 else config, (), axes
        )
        header, start, rows = lines[start], start + 1, rows[1:]
    else:
        header, columns = find_columns(lines[:start], dialect, path.suffix.lower(), config)
    coordinates = [row[column] for row in rows for column in columns.axes]
    given = None if "decimal" in config.inherited else config.decimal
    decimal = given or decimal_mark(coordinates)
    if not decimal and "." not in "".join(coordinates):  # 1.234 has a decimal point unless the user says no
        decimal = decimal_mark([row[column] for row in rows for column in numeric]) or config.decimal
    return Table(separator, start, header, columns, rows, decimal, count)


def _rows(lines: list[str], first: int, table: Table, types: dict[int, str]) -> Iterator[list[np.ndarray]]:
    """The columns that `types` names. An odd line sends only the lines around it the slow way."""
    if (plain := _plain_rows(lines, table, types)) is not None:
        yield plain
    elif len(lines) <= _PIECE_LINES:
        yield _any_rows(lines, first, table, types)
    else:
        for start in range(0, len(lines), _PIECE_LINES):
            yield from _rows(lines[start : start + _PIECE_LINES], first + start, table, types)


def _plain_rows(lines: list[str], table: Table, types: dict[int, str]) -> list[np.ndarray] | None:
    """The quick way, for full rows of plain numbers; None for any others."""
    text = "".join(lines)
    if table.decimal == "comma":
        if table.separator == "," or "." in text or "O" in types.values():
            return None
        lines = text.replace(",", ".").splitlines()
    if any(mark[0] in text for mark in COMMENTS):
        lines = [line for line in lines if not is_blank(line)]
    if all(map(is_blank, lines)):
        return None
    dtype = [(str(i), types.get(i, "U1")) for i in range(len(table.columns.names))]
    try:
        rows = np.loadtxt(lines, dtype, delimiter=table.separator, comments=None, quotechar='"', ndmin=1)
    except ValueError:
        return None
    if '"' in text and len(rows) < len(lines):  # a quote left open may have swallowed rows
        return None
    return [rows[str(i)].copy() for i in types]


def _any_rows(lines: list[str], first: int, table: Table, types: dict[int, str]) -> list[np.ndarray]:
    columns: dict[int, list[float | str]] = {i: [] for i in types}
    names = table.columns.names
    for number, line in enumerate(lines, first):
        if is_blank(line) or table.is_header(line):
            continue
        row = cells(line, table.separator)
        if table.count is not None and (count := count_in(row)) is not None:  # a PTS file's next scan
            table.count += count
            continue
        if len(row) < len(names) or any(row[len(names) :]):
            raise ValueError(f"line {number} has {len(row)} columns, but most rows have {len(names)}")
        for i, values in columns.items():
            values.append(row[i] if types[i] == "O" else _value(row[i], number, table.decimal, names[i]))
    return [np.array(values, types[i]) for i, values in columns.items()]


def _value(cell: str, number: int, decimal: str | None, field: str) -> float:
    if decimal != "comma" and cell.removeprefix("-").replace(".", "", 1).isdecimal():
        return float(cell)
    mark = decimal or "point"
    if NUMBERS[mark].fullmatch(cell) and (decimal or "," not in cell):
        return float(_NOT_PLAIN[mark].sub("", cell).replace(",", ".").replace("\u2212", "-"))
    if MISSING.fullmatch(cell):
        return math.nan
    if is_number(cell):
        raise ValueError(
            f"line {number}: the decimal mark of '{cell}' is unclear; "
            f"use one throughout, or set {option('decimal')} to point or comma"
        )
    why = f", as it must be for '{field}' to give channels or point labels" if field else ""
    raise ValueError(f"line {number}: '{cell[:40]}' is not a number{why}")


def copy_table(path: Path, out: BinaryIO, labels: np.ndarray, config: DataConfig) -> None:
    """The same lines in UTF-8 with one more column, and with a header that names it."""
    blocks = line_blocks(path, "surrogateescape")
    first = next(blocks) + next(blocks, [])
    table = _describe(first, path, config)
    assert table is not None
    above, header = first[: table.start], _labelled_header(table, config)
    names = names_in(table.header, table.separator)
    could_be_title = (table.separator is None or is_blank(table.header)) and not axes_in(names)
    if table.header and (not could_be_title or any(map(is_number, names))):
        above[len(above) - 1 - above[::-1].index(table.header)] = header
    else:  # CloudCompare, too, puts it above the count
        counted = bool(above) and count_in(cells(above[-1], table.separator)) is not None
        above.insert(len(above) - 1 if counted else len(above), header)
    out.write("".join(above).encode("utf-8", "surrogateescape"))

    remaining = map(str, map(int, labels))
    for lines in chain([first[table.start :]], blocks):
        for i, line in enumerate(lines):
            if table.is_header(line):
                lines[i] = header
            elif not is_blank(line) and (
                table.count is None or count_in(cells(line, table.separator)) is None
            ):
                lines[i] = _with_cell(line, next(remaining), table)
        out.write("".join(lines).encode("utf-8", "surrogateescape"))


def _labelled_header(table: Table, config: DataConfig) -> str:
    """The file's own if it names every column, or else a new one."""
    (axes, names), line = table.columns, table.header
    own = names_in(line, table.separator)
    usable = len(own) == len(names) == len(cells(line.lstrip("#/% "), table.separator))
    unchanged = axes_in(own) == axes and not places_axes(without_inherited(config))
    if usable and unchanged and "label" not in map(common_name, own):
        mark = line[: len(line) - len(line.lstrip("#/% "))]
        return mark + _with_cell(line[len(mark) :], "label", table)
    written = ["_".join(name.split()) for name in make_room_for_label(names)]
    written = [f"original_{name}" if name in ("x", "y", "z") else name for name in written]
    for axis, column in zip("XYZ", axes, strict=True):
        written[column] = axis
    mark = "" if table.separator else "//"
    return mark + _join([*written, "label"], table.separator) + ("\r\n" if line.endswith("\r\n") else "\n")


def _with_cell(line: str, cell: str, table: Table) -> str:
    body, width = line.splitlines()[0], len(table.columns.names)
    end = match.start() if (match := TRAILING_COMMENT.search(body)) else len(body)
    if '"' in body or (table.separator and body.count(table.separator, 0, end) != width - 1):
        return _join([*cells(line, table.separator)[:width], cell], table.separator) + line[end:]
    return f"{body[:end]}{table.separator or ' '}{cell}{line[end:]}"


def _join(row: list[str], separator: str | None) -> str:
    separator = separator or " "
    quoted = ['"' + cell.replace('"', '""') + '"' for cell in row]
    needed = [separator in cell or '"' in cell or (not cell and separator == " ") for cell in row]
    return separator.join(
        safe if need else cell for cell, safe, need in zip(row, quoted, needed, strict=True)
    )
