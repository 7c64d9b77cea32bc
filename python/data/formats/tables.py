"""Text tables, as people and programs save them."""

import math
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from ..config import DataConfig, option
from .dialect import COMMENTS, MISSING, NUMBERS, Dialect, cells, count_in, is_blank, sniff
from .geometry import Geometry, check_count
from .text import line_blocks

SUFFIXES = (".xyz", ".xyzn", ".xyzrgb", ".pts", ".txt", ".csv", ".tsv", ".asc")
_PIECE_LINES = 128
_NOT_PLAIN = {"point": re.compile(r"[,'\u2019\s]"), "comma": re.compile(r"[.'\u2019\s]")}


def read_table(path: Path, config: DataConfig) -> Geometry:
    blocks = line_blocks(path)
    first = next(blocks) + next(blocks, [])
    if (dialect := sniff(first, config)) is None:
        if not all(map(is_blank, chain.from_iterable(blocks))):
            raise ValueError("expected rows of numbers within its first megabyte")
        return Geometry(np.empty((0, 3)))
    parts, number, total = [], dialect.start + 1, 0
    for lines in chain([first[dialect.start :]], blocks):
        for part in _rows(lines, number, dialect):
            parts.append(part)
            total += len(part)
        number += len(lines)
        check_count(total)
    if dialect.count not in (None, total):
        raise ValueError(
            f"its count line claims {dialect.count:,} points, but {total:,} follow; is it truncated?"
        )
    return Geometry(np.concatenate(parts))


def _rows(lines: list[str], first_number: int, dialect: Dialect) -> Iterator[np.ndarray]:
    """An odd line sends only the lines around it the slow way."""
    if (plain := _plain_rows(lines, dialect)) is not None:
        yield plain
    elif len(lines) <= _PIECE_LINES:
        yield _any_rows(lines, first_number, dialect)
    else:
        for start in range(0, len(lines), _PIECE_LINES):
            yield from _rows(lines[start : start + _PIECE_LINES], first_number + start, dialect)


def _plain_rows(lines: list[str], dialect: Dialect) -> np.ndarray | None:
    """The quick way, for full rows whose coordinates are plain numbers; None for any others."""
    text = "".join(lines)
    if dialect.decimal == "comma":
        if dialect.separator == "," or "." in text:
            return None
        lines = text.replace(",", ".").splitlines()
    if any(mark[0] in text for mark in COMMENTS):
        lines = [line for line in lines if not is_blank(line)]
    if all(map(is_blank, lines)):
        return None
    dtype = [(str(i), "f8" if i in dialect.columns else "U1") for i in range(dialect.width)]
    try:
        table = np.loadtxt(lines, dtype, delimiter=dialect.separator, comments=None, quotechar='"', ndmin=1)
    except ValueError:
        return None
    if '"' in text and len(table) < len(lines):  # a quote left open may have swallowed rows
        return None
    return np.stack([table[str(i)] for i in dialect.columns], 1)


def _any_rows(lines: list[str], first_number: int, dialect: Dialect) -> np.ndarray:
    values = []
    for number, line in enumerate(lines, first_number):
        if is_blank(line) or (dialect.header and line.strip("\ufeff \r\n") == dialect.header.strip(" \r\n")):
            continue
        row = cells(line, dialect.separator)
        if dialect.count is not None and (count := count_in(row)) is not None:  # a PTS file's next scan
            dialect.count += count
            continue
        if len(row) < dialect.width or any(row[dialect.width :]):
            raise ValueError(f"line {number} has {len(row)} columns, but the first rows have {dialect.width}")
        values += [_value(row[column], number, dialect.decimal) for column in dialect.columns]
    return np.array(values).reshape(-1, 3)


def _value(cell: str, number: int, decimal: str | None) -> float:
    if decimal != "comma" and cell.removeprefix("-").replace(".", "", 1).isdecimal():
        return float(cell)
    mark = decimal or "point"
    if NUMBERS[mark].fullmatch(cell) and (decimal or "," not in cell):
        return float(_NOT_PLAIN[mark].sub("", cell).replace(",", ".").replace("\u2212", "-"))
    if cell.lower() in MISSING:
        return math.nan
    if any(pattern.fullmatch(cell) for pattern in NUMBERS.values()):
        raise ValueError(
            f"line {number}: the decimal mark of '{cell}' is unclear; "
            f"use one throughout, or set {option('decimal')} to point or comma"
        )
    raise ValueError(f"line {number}: '{cell[:40]}' is not a number")
