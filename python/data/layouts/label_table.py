"""A CSV file that labels some files of a dataset, and may give their groups and splits."""

import csv
import logging
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..config import DataConfig
from ..errors import blame
from ..files import normalise
from ..formats.text import read_lines
from . import table_columns as columns
from .finding import Finder
from .sources import Layout, Source

log = logging.getLogger(__name__)
MAX_SPACED_COLUMNS = 4  # a longer line with spaces between its words is a title
_NOTHING = ("", "na", "n/a", "#n/a", "nan", "null")


class Row(NamedTuple):
    line: int
    path: str
    label: str | None
    group: str | None
    split: str | None


class Table(NamedTuple):
    path: Path
    rows: list[Row]
    has_labels: bool
    has_splits: bool
    note: str


def read_table(config: DataConfig) -> Table:
    table = Path(os.path.abspath(str(config.labels)))
    if not table.exists():
        raise FileNotFoundError(f"{table}: no such file")
    with blame(table):
        header, lines = _read_lines(table)
        split_columns = columns.split_columns(header, lines)
        splits = columns.read_splits(header, lines, split_columns)
        path, label = columns.path_column(header), columns.label_column(header)
        group = columns.group_column(header, split_columns)
    rows = []
    for (number, cells), split in zip(lines, splits, strict=True):
        name, own_label, own_group = (None if i is None else cells[i] for i in (path, label, group))
        rows.append(Row(number, name or "", own_label, own_group, split))
    note = ""
    if group is not None and (
        header[group].lower() != "group" or sum(map(columns.is_group_column, header)) > 1
    ):
        note = f"taking groups from the column '{header[group]}'"
    return Table(table, rows, label is not None, any(splits), note)


def apply_table(layout: Layout, table: Table, root: Path, config: DataConfig) -> Layout:
    """The same files, labelled by the table alone if it has labels. A group goes wholly to one split."""
    with blame(table.path):
        rows = _match(table.rows, layout.sources, [root, table.path.parent], config.skip_bad)
        _check_spelling(rows)
        group_splits = _group_splits(rows, layout.sources)
    sources = []
    for source in layout.sources:
        row = rows.get(source.path, Row(0, "", None, None, None))
        split = group_splits.get(row.group) or row.split or source.split
        label = row.label if table.has_labels else source.label
        sources.append(source._replace(split=split, label=label, group=row.group or source.group))
    held_out = any(source.split in ("test", "val") for source in sources)
    sources = [source._replace(split=source.split or "train" if held_out else None) for source in sources]
    layout = replace(layout, sources=sources)
    if table.has_labels:
        layout.name += f", labelled by {table.path.name}"
        layout.classes, layout.stored_labels = None, False
    if table.note:
        layout.add_note(table.note)
    return layout


def _read_lines(table: Path) -> tuple[list[str], list[columns.Line]]:
    """The header, and the lines below it that hold data."""
    text = read_lines(table)
    start, separator, header = _find_header(text)
    path = columns.path_column(header)
    reader = csv.reader(text[start + 1 :], delimiter=separator, skipinitialspace=True, strict=True)
    lines = []
    for raw in reader:
        cells, number = [normalise(cell) for cell in raw], start + 1 + reader.line_num
        if not any(cells) or cells == header or cells[0].startswith("# "):
            continue
        if any(cells[len(header) :]):
            raise ValueError(
                f"line {number} has more cells than the header; quote those that hold '{separator}'"
            )
        values = [None if cell.lower() in _NOTHING and i != path else cell for i, cell in enumerate(cells)]
        lines.append(columns.Line(number, values + [None] * (len(header) - len(values))))
    return header, lines


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """Its index, the separator and its cells. Titles and comments may come before it."""
    for i, line in enumerate(lines[:100]):
        for separator in ",;\t| ":
            header = [
                normalise(cell)
                for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            ]
            if (separator != " " or len(header) <= MAX_SPACED_COLUMNS) and _is_header(header):
                return i, separator, header
    raise ValueError("expected a header line with the columns path and label, and optionally group and split")


def _is_header(cells: list[str]) -> bool:
    """Labels may be left out only if no column could be theirs under another title."""
    if (path := columns.path_column(cells)) is None:
        return False
    others = [cell for i, cell in enumerate(cells) if cell and i != path]
    divides = [columns.is_split_column(cell) or columns.is_group_column(cell) for cell in others]
    return columns.label_column(cells) is not None or (bool(others) and all(divides))


def _match(rows: list[Row], sources: list[Source], bases: list[Path], skip: bool) -> dict[str, Row]:
    """The row of each listed source."""
    finder = Finder(sources)
    matched: dict[str, Row] = {}
    for row in rows:
        found = finder.find(row.path, bases)
        if len(found) > 1:
            raise ValueError(
                f"line {row.line}: '{row.path}' could be {found[0]} or {found[1]}; give its path"
            )
        if not found:
            problem = f"line {row.line}: '{row.path}' is not among the clouds or videos in {bases[0]}"
            if not skip:
                raise ValueError(problem)
            log.warning("Skipping %s", problem)
        elif (earlier := matched.setdefault(found[0], row))[2:] != row[2:]:
            raise ValueError(f"lines {earlier.line} and {row.line} disagree about {row.path}")
    if not matched:
        raise ValueError(f"it lists no file of {bases[0]}")
    return matched


def _check_spelling(rows: dict[str, Row]) -> None:
    for column in ("label", "group"):
        spellings: dict[str, str] = {}
        for row in rows.values():
            if not (name := getattr(row, column)):
                continue
            key = re.sub(r"^0*(\d+)(\.0+)?$", r"\1", name.casefold().rstrip("."))  # 7, 07 and 7.0 are one
            if (other := spellings.setdefault(key, name)) != name:
                raise ValueError(
                    f"line {row.line}: the {column} '{name}' is also spelled '{other}'; choose one"
                )


def _group_splits(rows: dict[str, Row], sources: list[Source]) -> dict[str | None, str]:
    """An unlabelled file follows its group out of the training data; any other straddling is an error."""
    members: dict[str, list[tuple[str, Row]]] = {}
    for source in sources:
        if (row := rows.get(source.path)) and row.group and (split := row.split or source.split):
            members.setdefault(row.group, []).append((split, row))
    splits: dict[str | None, str] = {}
    for group, found in members.items():
        firm = {split: row.line for split, row in found if row.label or split != "train"}
        if len(firm) > 1:
            places = " and in ".join(f"{split} (line {line})" for split, line in firm.items())
            raise ValueError(f"the group '{group}' is in {places}; a group belongs to one split")
        splits[group] = next(iter(firm), "train")
    return splits
