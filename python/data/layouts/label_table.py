"""A CSV file that labels some files of a dataset, and may give their groups and splits."""

import csv
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..config import DataConfig
from ..errors import blame
from ..files import normalise
from ..formats.text import read_lines
from .folders import split_named
from .sources import Layout, Source

log = logging.getLogger(__name__)
_COLUMNS = {  # each with its other names, the best first
    "path": ("path", "filepath", "filename", "file", "video"),
    "label": ("label", "class", "classname", "category"),
    "group": ("group", "groupid", "subject"),
    "split": ("split", "set", "subset"),
}
_NOTHING = ("", "na", "n/a", "#n/a", "nan", "null")


class Row(NamedTuple):
    line: int
    path: str
    label: str | None
    group: str | None
    split: str | None


def apply_labels(layout: Layout, root: Path, config: DataConfig) -> Layout:
    """The same files, labelled by the table alone. A group goes wholly to one split."""
    table = Path(os.path.abspath(str(config.labels)))
    if not table.exists():
        raise FileNotFoundError(f"{table}: no such file")
    with blame(table):
        rows = _match(list(_read_rows(table)), layout.sources, [root, table.parent], config.skip_bad)
        _check_spelling(rows)
        group_splits = _group_splits(rows, layout.sources)
    sources = []
    for source in layout.sources:
        row = rows.get(source.path, Row(0, "", None, None, None))
        split = group_splits.get(row.group) or row.split or source.split
        sources.append(source._replace(split=split, label=row.label, group=row.group or source.group))
    held_out = any(source.split in ("test", "val") for source in sources)
    sources = [source._replace(split=source.split or "train" if held_out else None) for source in sources]
    return Layout(f"{layout.name}, labelled by {table.name}", sources, None, layout.ignored, note=layout.note)


def _read_rows(table: Path) -> Iterator[Row]:
    lines = read_lines(table)
    start, separator, header = _find_header(lines)
    columns = _columns(header)
    reader = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True, strict=True)
    for raw in reader:
        cells, line = [normalise(cell) for cell in raw], start + 1 + reader.line_num
        if not any(cells) or cells == header or cells[0].startswith("# "):
            continue
        if any(cells[len(header) :]):
            raise ValueError(
                f"line {line} has more cells than the header; quote those that hold '{separator}'"
            )
        path, *rest = (cells[i] if i is not None and i < len(cells) else "" for i in columns)
        label, group, split = (None if cell.lower() in _NOTHING else cell for cell in rest)
        if split and not split_named(split):
            raise ValueError(f"line {line}: the split must be train, val or test, got '{split}'")
        yield Row(line, path.replace("\\", "/"), label, group, split and split_named(split))


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """Its index, the separator and its cells. Titles and comments may come before it."""
    for i, line in enumerate(lines[:100]):
        for separator in ",;\t| ":
            header = [
                normalise(cell)
                for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            ]
            if None not in _columns(header)[:2] and (separator != " " or len(header) <= len(_COLUMNS)):
                return i, separator, header
    raise ValueError("expected a header line with the columns path and label, and optionally group and split")


def _columns(header: list[str]) -> list[int | None]:
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in header]
    chosen = [next((name for name in spellings if name in names), None) for spellings in _COLUMNS.values()]
    if twice := [name for name in chosen if name and names.count(name) > 1]:
        raise ValueError(f"the header has two columns called {twice[0]}")
    return [names.index(name) if name else None for name in chosen]


def _match(rows: list[Row], sources: list[Source], bases: list[Path], skip: bool) -> dict[str, Row]:
    """The row of each listed source: by its path from one of the bases, or by a name that no other has."""
    paths = {normalise(source.path): source.path for source in sources}
    names: dict[str, list[str]] = {}
    for key, path in paths.items():
        for name in {os.path.basename(key), os.path.splitext(os.path.basename(key))[0]}:
            names.setdefault(name, []).append(path)
    prefixes = [normalise(str(base)) for base in bases]
    matched: dict[str, Row] = {}
    for row in rows:
        keys = (os.path.normpath(os.path.join(prefix, row.path)) for prefix in prefixes)
        found = [paths[key] for key in keys if key in paths][:1] or names.get(row.path, [])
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
            if (name := getattr(row, column)) and (
                other := spellings.setdefault(name.casefold().rstrip("."), name)
            ) != name:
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
