"""What the columns of a table of labels mean. None that looks like a split or a group is passed over."""

import re
from typing import NamedTuple

from .split_names import settle, split_named

_PATHS = ("path", "filepath", "filename", "file", "video")  # the best first
_LABELS = ("label", "class", "classname", "category")
_GROUP = re.compile(
    r"(group|subject|subj|patient|participant|person|performer|actor|user|individual|specimen|animal|object"
    r"|instance|scene|session|site|sequence)s?(ids?|uid|name|no|nr|num|number|index|idx|key|code)?"
)
_SPLIT = re.compile(r".*(split|partition)s?(name|type|id|v?\d+)?|(k|cv|test|val)?folds?(id|\d+)?|(sub)?sets?")
_YES, _NO = ("1", "1.0", "true", "t", "yes", "y", "x"), ("0", "0.0", "false", "f", "no", "n")


class Line(NamedTuple):
    number: int
    cells: list[str | None]  # as many as the header has; None where empty


def path_column(header: list[str]) -> int | None:
    return _best(header, _PATHS)


def label_column(header: list[str]) -> int | None:
    return _best(header, _LABELS)


def is_group_column(title: str) -> bool:
    return bool(_GROUP.fullmatch(_squash(title)))


def is_split_column(title: str) -> bool:
    return bool(_SPLIT.fullmatch(_squash(title)) or _flag(title))


def split_columns(header: list[str], lines: list[Line]) -> list[int]:
    """Those that are called like splits, or hold them under any title."""
    columns = []
    for column, title in enumerate(header):
        if column not in (path_column(header), label_column(header)):
            splits = {split_named(cell) for cell in {line.cells[column] for line in lines} if cell}
            holds_splits = ("train" in splits and len(splits - {None}) > 1) or splits == {"test"}
            if is_split_column(title) or holds_splits:
                columns.append(column)
    return columns


def group_column(header: list[str], taken: list[int]) -> int | None:
    columns = [i for i, title in enumerate(header) if is_group_column(title) and i not in taken]
    chosen = [i for i in columns if _squash(header[i]) == "group"] or columns
    if len(chosen) > 1:
        raise ValueError(
            f"the columns '{header[chosen[0]]}' and '{header[chosen[1]]}' both look like groups; give the "
            "title 'group' to the one whose members must stay in one split"
        )
    return chosen[0] if chosen else None


def read_splits(header: list[str], lines: list[Line], columns: list[int]) -> list[str | None]:
    """Each line's split. Columns must agree; one of another kind, such as folds, yields to `split`."""
    decided = any(_squash(header[column]) == "split" for column in columns)
    readings = {}
    for column in columns:
        try:
            readings[column] = _read_column(header[column], column, lines)
        except ValueError:
            if not decided or _squash(header[column]) == "split":
                raise
    training_flags = [column for column in readings if _flag(header[column]) == "train"]
    splits = []
    for i, line in enumerate(lines):
        claims = {split: header[column] for column, own in readings.items() if (split := own[i])}
        denials = [column for column in training_flags if line.cells[column] and not readings[column][i]]
        if denials and set(claims) <= {"train"}:
            claims["test"] = header[denials[0]]
        if len(claims) > 1:
            first, second, *_ = claims.values()
            raise ValueError(
                f"line {line.number}: the columns '{first}' and '{second}' give different splits"
            )
        splits.append(next(iter(claims), None))
    present = set(splits)
    return [settle(split, present) for split in splits]


def _read_column(title: str, column: int, lines: list[Line]) -> list[str | None]:
    flag = None if _squash(title).endswith("valid") else _flag(title)  # is_valid may say that a file is sound
    expected = "yes or no" if flag else "train, val or test"
    meanings: dict[str | None, str | None] = {None: None}
    for number, cells in lines:
        if (cell := cells[column]) is None or cell in meanings:
            continue
        if flag and cell.lower() in _YES + _NO:
            meanings[cell] = flag if cell.lower() in _YES else None
        elif split := split_named(cell):
            meanings[cell] = split
        else:
            raise ValueError(
                f"line {number}: the column '{title}' must hold {expected}, got '{cell}'; give the splits in "
                "a column 'split', or rename this one if it does not divide the data"
            )
    return [meanings[line.cells[column]] for line in lines]


def _flag(title: str) -> str | None:
    """The split of a column of yes and no, such as `is_test`."""
    return split_named(re.sub(r"^(is|in|for|use_for)[\W_]*", "", title, flags=re.IGNORECASE))


def _best(header: list[str], names: tuple[str, ...]) -> int | None:
    titles = [_squash(title) for title in header]
    for name in (*names, *(f"{name}s" for name in names)):
        if titles.count(name) > 1:
            raise ValueError(f"the header has two columns called {name}")
        if name in titles:
            return titles.index(name)
    return None


def _squash(title: str) -> str:
    return re.sub(r"[\W_]", "", title.lower())
