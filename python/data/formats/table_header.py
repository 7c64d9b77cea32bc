"""What the columns of a text table are. Where that is in doubt, the table is refused."""

import re

import numpy as np

from ..config import DataConfig, option
from .columns import MAX_COLUMNS, Columns, places_axes, table_columns, without_inherited
from .dialect import Dialect, cells, count_in, is_blank, is_number
from .fields import NORMAL, RGB

_UNIT = re.compile(r"\s*[(\[][^)\]]*[)\]]")
_AXIS = re.compile(
    r"(?:field\.)?(?:(?:pos|position|point|coord|coordinate)s?[ _.:-]?)?([xyz])"
    r"(?:[ _./-]?(?:[mc]?m|ft|pos|coord\w*))?"
)
_AXIS_WORDS = {"easting": "x", "east": "x", "northing": "y", "north": "y"}
_AXIS_WORDS |= dict.fromkeys(("elevation", "height", "altitude", "up"), "z")
_AXIS_WORDS |= {f"points{mark}{i}": axis for mark in ":_" for i, axis in enumerate("xyz")}  # ParaView
# What follows x, y and z in a file of this suffix and width.
_CONVENTIONS = {(".xyzrgb", 6): RGB, (".xyzn", 6): NORMAL, (".pts", 4): ("intensity",)}
_CONVENTIONS |= {(".pts", 7): ("intensity", *RGB)}
_ADVICE = f"so it is unclear where x, y and z are; set {option('xyz_columns')}, such as [1,2,3]"


def names_in(line: str, separator: str | None) -> list[str]:
    text = _UNIT.sub("", line.lstrip("\ufeff#/% ")).lower()
    marks = (separator, ";", "\t", "|", ",")
    return cells(text, next((mark for mark in marks if mark and mark in text), None))


def axes_in(names: list[str]) -> list[int] | None:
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


def numbers_the_columns(rows: list[list[str]]) -> bool:
    """Whether the first row is the 0, 1, 2 that pandas writes above unnamed columns."""
    indexed = not rows[0][0] and len(rows) > 1 and bool(rows[1][0])
    if rows[0][indexed:] != [str(i) for i in range(len(rows[0]) - indexed)] or len(rows) < 2:
        return False
    return indexed or not any(cell.lstrip("-").isdecimal() for row in rows[1:] for cell in row[:3])


def find_columns(above: list[str], dialect: Dialect, suffix: str, config: DataConfig) -> tuple[str, Columns]:
    """The header among the lines above the data, or "", and the columns."""
    separator, _, rows, numeric, _ = dialect
    width, own = len(rows[0]), without_inherited(config)
    filled = max(column for column in range(width) if any(row[column] for row in rows)) + 1
    titles = [
        line for line in above if line.strip(' \t\r\n;,|"') and count_in(cells(line, separator)) is None
    ]
    for line in reversed(titles):
        if axes := axes_in(names := names_in(line, separator)):
            if filled <= len(names) <= width:
                return line, table_columns(width, own, names, axes)
            if max(axes) == 2 and (is_blank(line) or len(names) > width):  # names with spaces, or too few
                return line, table_columns(width, own, names if len(names) < width else (), axes)
            if not is_blank(line) and not places_axes(own):
                raise ValueError(f"the header has {len(names)} columns and the rows {width}, {_ADVICE}")

    last = next((line for line in reversed(titles) if _is_header(line, dialect)), "")
    names = names_in(last, separator) if last else []
    usual = _CONVENTIONS.get((suffix, width), ()) if not last else ()
    if suffix == ".pts" and width == 6 and not last:  # colours, or else normals
        usual = RGB if all(cell.isdecimal() for row in rows for cell in row[3:]) else ()
    if len(numeric) == 3 or (usual and suffix != ".pts"):
        config = own
    if not places_axes(config):
        _refuse_doubt(names, dialect)
        names = names or ["x", "y", "z", *usual]
    aligned = filled <= len(names) <= width and (last or usual)
    return last, table_columns(width, config, names if aligned else (), numeric[:3])


def _is_header(line: str, dialect: Dialect) -> bool:
    """Whether a line has a name for each column of numbers, or names two of the axes."""
    names = [name for name in names_in(line, dialect.separator) if name]
    separated = dialect.separator is not None and dialect.separator in line
    fits = len(dialect.numeric) <= len(names) and (separated or len(names) <= len(dialect.rows[0]))
    two_axes = len({"x", "y", "z"}.intersection(names)) > 1 and not is_blank(line)
    return two_axes or (fits and not any(map(is_number, names)))


def _refuse_doubt(names: list[str], dialect: Dialect) -> None:
    numeric = dialect.numeric
    if (names and len(numeric) > 3) or len({"x", "y", "z"}.intersection(names)) > 1:
        raise ValueError(f"the header {names[:20]} does not name x, y and z once each, {_ADVICE}")
    if not 3 <= len(numeric) <= MAX_COLUMNS:
        raise ValueError(f"it has {len(numeric)} unnamed columns of numbers, {_ADVICE}")
    if len(numeric) > 3:
        first, second = (_step([row[column] for row in dialect.rows]) for column in numeric[:2])
        if first == 1 or (first and second is None):  # in a grid, y keeps step with x
            raise ValueError(f"the first column counts the rows or the time, {_ADVICE}")


def _step(column: list[str]) -> float | None:
    """The difference between each value and the next, if it is always the same."""
    plain = [cell.replace(",", ".") for cell in column]
    if len(plain) < 4 or not all(re.fullmatch(r"-?\d+\.?\d*([eE][-+]?\d\d?)?", cell) for cell in plain):
        return None
    steps = np.diff([float(cell) for cell in plain])
    return float(steps[0]) if np.allclose(steps, steps[0], rtol=1e-3, atol=0) else None
