"""How a text table is written: its separator, decimal mark, header and columns."""

import csv
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

from .text import MISSING

COMMENTS = ("#", "//", "%")
TRAILING_COMMENT = re.compile(r"\s(?:#(?!N/A)|//)")
SAMPLE_LINES = 100
SEPARATORS = (";", "\t", "|", None, ",")  # by preference; None is any white space
_OTHER_FORMAT = re.compile(r"ply|C?N?OFF[\d ]*|(VERSION|FIELDS) [.\dxyzXYZ ]+|v( +[-+.\deE]+){3,}|outer loop")


def _number(mark: str, thousands: str, fraction: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands}'\u2019 \xa0\u202f]\d{{3}})+"
    return re.compile(
        rf"[-+\u2212]?(?:(?:{whole})(?:[{mark}]{fraction})?|[{mark}]\d+)(?:e[-+]?\d+)?|[-+]?inf|-?nan", re.I
    )


NUMBERS = {"point": _number(".", ",", r"\d*"), "comma": _number(",", ".", r"\d+")}


class Dialect(NamedTuple):
    separator: str | None
    start: int  # the index of the first line of data
    rows: list[list[str]]  # the cells of the first full rows
    numeric: list[int]  # the columns that mostly hold numbers
    announced: int | None  # the number of points, if a line gives it


def cells(line: str, separator: str | None) -> list[str]:
    """The cells of a line, without a comment after them."""
    line = TRAILING_COMMENT.split(line, 1)[0] if "#" in line or "//" in line else line
    if '"' in line:
        text = line.rstrip("\r\n") if separator else " ".join(line.split())
        return [
            cell.strip()
            for cell in next(csv.reader([text], delimiter=separator or " ", skipinitialspace=True))
        ]
    return [cell.strip() for cell in line.split(separator)] if separator else line.split()


def is_blank(line: str) -> bool:
    """Whether a line is a comment, or holds only empty cells."""
    text = line.strip(' \t\r\n;,|"\x1a\xa0')
    return not text or (text.startswith(COMMENTS) and not text.startswith("#N/A"))


def is_number(cell: str) -> bool:
    return bool(NUMBERS["point"].fullmatch(cell) or NUMBERS["comma"].fullmatch(cell))


def is_value(cell: str) -> bool:
    return is_number(cell) or bool(MISSING.fullmatch(cell))


def count_in(row: list[str]) -> int | None:
    filled = [cell for cell in row if cell]
    return int(filled[0]) if len(filled) == 1 and filled[0].isdecimal() else None


def sniff(lines: list[str]) -> Dialect:
    """From a table's first lines. The separator is the one that gives most full rows, then fewest words."""
    sample = dict(islice(((i, line) for i, line in enumerate(lines) if not is_blank(line)), SAMPLE_LINES))
    text = "".join(sample.values())
    readings = {mark: _full_rows(sample, mark) for mark in SEPARATORS if mark is None or mark in text}
    separator = max(readings, key=lambda mark: (len(readings[mark][0]), -readings[mark][1]))
    rows = readings[separator][0]
    columns = enumerate(zip(*rows, strict=True))
    numeric = [i for i, column in columns if any(column) and 2 * sum(map(is_value, column)) > len(rows)]

    count = None
    for i, line in sample.items():
        if _OTHER_FORMAT.fullmatch(line.strip()):
            raise ValueError(
                f"line {i + 1}, '{line.strip()[:80]}', belongs to another format; is the suffix wrong?"
            )
        row = cells(line, separator)
        if (given := count_in(row)) is not None:
            count = given
        elif rows and (row in rows or _is_like(row, len(rows[0]), numeric)):
            return Dialect(separator, i, rows, numeric, count)
    return Dialect(separator, len(lines), [], [], count)


def decimal_mark(values: list[str]) -> str | None:
    """The mark that some value can only be read with."""
    for value in values:
        if len(fits := [mark for mark, pattern in NUMBERS.items() if pattern.fullmatch(value)]) == 1:
            return fits[0]
    return None


def _full_rows(sample: dict[int, str], separator: str | None) -> tuple[list[list[str]], int]:
    """The rows of the commonest width that hold three numbers or more, and how many words are in them."""
    rows = [(row := cells(line, separator), sum(map(is_number, row))) for line in sample.values()]
    widths = Counter(len(row) for row, numbers in reversed(rows) if numbers >= 3).most_common(1)
    full = [(row, numbers) for row, numbers in rows if numbers >= 3 and len(row) == widths[0][0]]
    return [row for row, _ in full], sum(len(row) - row.count("") - numbers for row, numbers in full)


def _is_like(row: list[str], width: int, numeric: list[int]) -> bool:
    """Whether a line is a point, if a damaged or absent one, rather than a title."""
    if len(row) > 1 and is_number(row[0]) and is_number(row[1]):
        return True
    values = [row[i] for i in numeric if row[i]] if len(row) == width else []
    return 2 * sum(map(is_value, values)) > len(values)
