"""How a text table is written: its separator, decimal mark, header and coordinate columns."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, pairwise

from ..config import DataConfig, option
from .arrays import MAX_COLUMNS
from .geometry import xyz_columns

COMMENTS = ("#", "//", "%")
MISSING = frozenset(["", "na", "n/a", "#n/a", "null", "none", "nan", "-nan", "-nan(ind)", "1.#qnan"])
SAMPLE_LINES = 100
_SEPARATORS = (";", "\t", "|", ",", None)  # None is any white space
_OTHER_FORMAT = re.compile(r"ply|C?N?OFF[\d ]*|(VERSION|FIELDS) [.\dxyzXYZ ]+|v( +[-+.\deE]+){3,}|outer loop")
_UNIT = re.compile(r"\s*[(\[][^)\]]*[)\]]")
_AXIS = re.compile(
    r"(?:(?:pos|position|point|coord|coordinate)s?[ _.:-]?)?([xyz])(?:[ _./-]?(?:[mc]?m|ft|pos|coord\w*))?"
)
_AXIS_WORDS = {"easting": "x", "northing": "y", "elevation": "z", "height": "z", "altitude": "z"}
_AXIS_WORDS |= {f"points{mark}{i}": axis for mark in ":_" for i, axis in enumerate("xyz")}  # ParaView


def _number(mark: str, thousands: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands}'\u2019 \xa0\u202f]\d{{3}})+"
    return re.compile(
        rf"[-+\u2212]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?|[-+]?inf|-?nan", re.I
    )


NUMBERS = {"point": _number(".", ","), "comma": _number(",", ".")}


@dataclass
class Dialect:
    separator: str | None
    start: int  # the index of the first line of data
    width: int
    columns: list[int]
    decimal: str | None  # None if the first rows do not tell
    header: str | None  # the line, which may come again where files were joined
    count: int | None  # of points, if a line announces it


def cells(line: str, separator: str | None) -> list[str]:
    """The cells of a line, without a comment after them."""
    line = re.split(r"\s(?:#(?!N/A)|//)", line, maxsplit=1)[0] if "#" in line or "//" in line else line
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


def count_in(row: list[str]) -> int | None:
    filled = [cell for cell in row if cell]
    return int(filled[0]) if len(filled) == 1 and filled[0].isdecimal() else None


def sniff(lines: list[str], config: DataConfig) -> Dialect | None:
    """From a table's first lines; None if they hold nothing but a header."""
    sample = dict(islice(((i, line) for i, line in enumerate(lines) if not is_blank(line)), SAMPLE_LINES))
    text = "".join(sample.values())
    header: str | None
    readings = [(mark, _data_rows(sample, mark)) for mark in _SEPARATORS if mark is None or mark in text]
    separator, (_, rows) = max(readings, key=lambda reading: reading[1][0])
    start, table = min(rows, default=len(lines)), list(rows.values())
    count = _check_titles({i: line for i, line in sample.items() if i <= start}, start, table, separator)
    if not rows:
        if count or (count is None and not all(_axes(_names(line, None)) for line in sample.values())):
            raise ValueError("expected rows of at least three numbers, but found none")
        return None

    if _numbers_the_columns(table):
        header, columns = lines[start], xyz_columns(len(table[0]), config)
        columns = columns if config.xyz_columns or table[0][0] else [1, 2, 3]
        start, table = start + 1, table[1:]
    else:
        header, columns = _find_columns(lines[:start], table, separator, config)
    values = [row[column] for row in table for column in columns]
    return Dialect(
        separator, start, len(table[0]), columns, config.decimal or _decimal(values), header, count
    )


def _check_titles(
    lines: dict[int, str], start: int, table: list[list[str]], separator: str | None
) -> int | None:
    """Make sure that no line before `start` is a damaged point. Returns the count that one of them gives."""
    count = None
    numeric = _numeric_columns(table) if table and min(lines) < start else []
    for i, line in lines.items():
        if _OTHER_FORMAT.fullmatch(line.strip()):
            raise ValueError(
                f"line {i + 1}, '{line.strip()[:80]}', belongs to another format; is the suffix wrong?"
            )
        if i < start:
            row = cells(line, separator)
            numbers = [_is_number(cell) for cell in row]
            fits = table and len(row) == len(table[0])
            if numbers[:2] == [True, True] or (fits and 2 * sum(numbers[c] for c in numeric) > len(numeric)):
                raise ValueError(f"line {i + 1}, '{line.strip()[:80]}', is not a full row of x, y and z")
            if (given := count_in(row)) is not None:
                count = given
    return count


def _any_separator(line: str) -> str | None:
    return next(mark for mark in _SEPARATORS if mark is None or mark in line)


def _is_number(cell: str) -> bool:
    return bool(NUMBERS["point"].fullmatch(cell) or NUMBERS["comma"].fullmatch(cell))


def _data_rows(sample: dict[int, str], separator: str | None) -> tuple[int, dict[int, list[str]]]:
    """The rows of the commonest width that hold three numbers or more, and how many numbers in all."""
    rows = {i: cells(line, separator) for i, line in sample.items()}
    numbers = {i: count for i, row in rows.items() if (count := sum(map(_is_number, row))) >= 3}
    widths = Counter(len(rows[i]) for i in reversed(numbers)).most_common(1)
    kept = {i: rows[i] for i in numbers if len(rows[i]) == widths[0][0]}
    width = widths[0][0] if kept else None
    gapped = {i for i, row in rows.items() if i not in kept and len(row) == width and _has_gap(row)}
    if gapped:  # points that are missing may come first
        numeric = _numeric_columns(list(kept.values()))
        kept = {i: row for i, row in rows.items() if i in kept or (i in gapped and _is_missing(row, numeric))}
    return sum(numbers.get(i, 0) for i in kept), kept


def _is_value(cell: str) -> bool:
    return cell.lower() in MISSING or _is_number(cell)


def _has_gap(row: list[str]) -> bool:
    return any(cell.lower() in MISSING for cell in row)


def _is_missing(row: list[str], numeric: list[int]) -> bool:
    values = [row[column] for column in numeric]
    return count_in(row) is None and all(map(_is_value, values)) and any(values)


def _numeric_columns(table: list[list[str]]) -> list[int]:
    """Those that are not empty, and in most rows hold a number or mark a missing one."""
    columns = enumerate(zip(*table, strict=True))
    return [i for i, column in columns if any(column) and 2 * sum(map(_is_value, column)) > len(table)]


def _numbers_the_columns(table: list[list[str]]) -> bool:
    """Whether the first row is the 0, 1, 2 that pandas writes above unnamed columns."""
    indexed = not table[0][0] and len(table) > 1 and bool(table[1][0])
    if table[0][indexed:] != [str(i) for i in range(len(table[0]) - indexed)] or len(table) < 2:
        return False
    return indexed or not any(cell.lstrip("-").isdecimal() for row in table[1:] for cell in row[:3])


def _names(line: str, separator: str | None) -> list[str]:
    text = _UNIT.sub("", line.lstrip("\ufeff#/% ")).lower()
    return cells(text, separator if separator and separator in text else _any_separator(text))


def _axes(names: list[str]) -> list[int] | None:
    """The columns called x, y and z, or else something like pos_x, or else something like height."""
    spellings: list[list[str | None]] = [
        list(names),
        [match[1] if (match := _AXIS.fullmatch(name)) else None for name in names],
        [_AXIS_WORDS.get(name) for name in names],
    ]
    found = [next((spelling for spelling in spellings if axis in spelling), []) for axis in "xyz"]
    if any(spelling.count(axis) != 1 for spelling, axis in zip(found, "xyz", strict=True)):
        return None
    return [spelling.index(axis) for spelling, axis in zip(found, "xyz", strict=True)]


def _find_columns(
    above: list[str], table: list[list[str]], separator: str | None, config: DataConfig
) -> tuple[str | None, list[int]]:
    """The header line, if any, and the columns of x, y and z."""
    width = len(table[0])
    titles = [line for line in above if not is_blank(line) and count_in(cells(line, separator)) is None]
    last = titles[-1] if titles else None
    if config.xyz_columns:
        return last, xyz_columns(width, config)
    advice = f"so it is unclear where x, y and z are; set {option('xyz_columns')}, such as [1,2,3]"
    filled = [column for column in range(width) if any(row[column] for row in table)]
    for line in reversed(above):
        if axes := _axes(names := _names(line, separator)):
            leading = max(axes) == 2 and (is_blank(line) or len(names) > width)
            if leading or filled[-1] < len(names) <= width:
                return line, axes
            if not is_blank(line):
                raise ValueError(f"the header has {len(names)} columns and the rows {width}, {advice}")

    numeric = _numeric_columns(table)
    names = _names(last, separator) if last else []
    other_names = separator is not None and sum(map(bool, names)) >= len(numeric) > 3
    if other_names or len({"x", "y", "z"}.intersection(names)) > 1:
        raise ValueError(f"the header {names[:20]} does not name x, y and z once each, {advice}")
    if len(numeric) > 3 and _counts_up([row[numeric[0]] for row in table]):
        raise ValueError(f"the first column counts the rows, {advice}")
    if not 3 <= len(numeric) <= MAX_COLUMNS:
        raise ValueError(f"it has {len(numeric)} unnamed columns of numbers, {advice}")
    return last, numeric[:3]


def _counts_up(column: list[str]) -> bool:
    whole = len(column) > 3 and all(map(str.isdecimal, column))
    return whole and all(int(b) - int(a) == 1 for a, b in pairwise(column))


def _decimal(values: list[str]) -> str | None:
    """The mark that some value can only be read with."""
    for value in values:
        if len(fits := [mark for mark, pattern in NUMBERS.items() if pattern.fullmatch(value)]) == 1:
            return fits[0]
    return None
