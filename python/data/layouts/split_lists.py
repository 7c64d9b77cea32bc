"""Files such as train.txt and test.txt, which list the clouds or videos of a split."""

import logging
import os
import re
from itertools import islice
from pathlib import Path

from ..config import DataConfig, option
from ..errors import blame
from ..files import suffix
from ..formats.text import file_statements, read_lines
from .finding import Finder
from .sources import Source
from .split_names import compare, mentions, split_named
from .table_columns import is_split_column

log = logging.getLogger(__name__)
MAX_LISTS = 32  # more text files than this with a split in their names are clouds
_TEXT = (".txt", ".csv", ".tsv", ".lst", ".list")
_OTHER = (".json", ".yaml", ".yml", ".pkl", ".xlsx")
_SPLIT_FILE = re.compile(r"splits?$|^folds?$", re.IGNORECASE)
_SEPARATOR = re.compile(r"[,;\t|]")
_NUMBERS = re.compile(r"(?:[-+.\deE]+[\s,;|]+){2}[-+.\d]")


def find_lists(found: list[str], ignored: list[str]) -> list[str]:
    """The text files that are named after a split and hold names, not points."""
    clouds = [path for path in found if _is_named(path)]
    if len(clouds) > MAX_LISTS:
        clouds = [path for path in clouds if _stem(path).isalpha()]
    notes = [path for path in ignored if _is_named(path)]
    # Only a note such as train.txt is a list whatever it names: the others may be damaged clouds or prose.
    lists = [
        path
        for path in clouds + notes
        if may_be_list(path) and ((path in notes and split_named(_stem(path))) or _names_any(path, found))
    ]
    splits = compare(map(_stem, lists)).splits  # own_test.txt beside own_train.txt, but not test_results.csv
    return sorted(path for path in lists if _stem(path) in splits)


def may_be_list(path: str) -> bool:
    head = _head(path) if _is_named(path) else []
    return bool(head) and not any(_NUMBERS.match(line) for line in head)


def apply_lists(sources: list[Source], lists: list[str], root: Path, config: DataConfig) -> list[Source]:
    """A list may hold out part of a train folder. Beside held-out lists alone, the rest is training data."""
    splits = {path: mentions(_stem(path)).pop() for path in lists}
    if "val" in splits.values():  # trainval.txt repeats two others
        splits = {path: split for path, split in splits.items() if not re.search("train.?val", _stem(path))}
    finder, before = Finder(sources), {source.path: source.split for source in sources}
    # Where names divide the data already, lists often describe more of it than is here.
    divided = None not in before.values() and len(set(before.values())) > 1
    listed: dict[str, str] = {}
    for file, split in splits.items():
        with blame(file):
            for number, (line, entry) in enumerate(_entries(file)):
                paths = _find(finder, entry, [root, Path(file).parent])
                if len(paths) > 1 and any(before[path] == split for path in paths):
                    continue
                if len(paths) > 1:
                    raise ValueError(
                        f"line {line}: '{entry}' could be {paths[0]} or {paths[1]}; give its path"
                    )
                if not paths and not divided and not (number == 0 and _is_header(entry)):
                    problem = f"line {line}: '{entry}' is not among the clouds or videos in {root}"
                    if not config.skip_bad:
                        raise ValueError(f"{problem}; correct the list, or move it if it gives no split")
                    log.warning("Skipping %s: %s", file, problem)
                for path in paths:
                    other = listed.setdefault(path, split)
                    if other != split or (split == "train" and before[path] not in (None, "train")):
                        raise ValueError(
                            f"line {line}: '{entry}' is listed for {split}, but also belongs to "
                            f"{before[path] if other == split else other}"
                        )
    rest = None if "train" in splits.values() or not listed else "train"
    return [source._replace(split=listed.get(source.path) or source.split or rest) for source in sources]


def refuse_unread_splits(ignored: list[str]) -> None:
    """For a dataset without splits: a file that seems to give them must not be passed over."""
    for path in ignored:
        stem = _stem(path)
        if suffix(path) in _OTHER:
            gives_splits = split_named(stem) in ("test", "val") or bool(_SPLIT_FILE.search(stem))
        else:
            header = _head(path)[:1] if suffix(path) in (".csv", ".tsv") else []
            gives_splits = any(is_split_column(cell) for line in header for cell in _SEPARATOR.split(line))
        if gives_splits:
            raise ValueError(
                f"{path} seems to divide the data into splits, but is not read; give the splits as a CSV "
                f"table with {option('labels')}, or move the file"
            )


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _head(path: str) -> list[str]:
    try:
        return list(islice(file_statements(Path(path)), 20))
    except (ValueError, OSError):
        return []


def _is_named(path: str) -> bool:
    return suffix(path) in _TEXT and len(mentions(_stem(path))) == 1


def _names_any(file: str, found: list[str]) -> bool:
    stems = {_stem(word) for line in _head(file) for word in re.split(r"[\s,;|\\\"]+", line)}
    return any(_stem(path) in stems for path in found)


def _entries(file: str) -> list[tuple[int, str]]:
    lines = (line.strip() for line in read_lines(Path(file)))
    return [(i, line) for i, line in enumerate(lines, 1) if line.strip(",;") and not line.startswith("#")]


def _is_header(entry: str) -> bool:
    return bool(re.match(r'"?(file|path|name|id|video)', entry, re.IGNORECASE))


def _find(finder: Finder, entry: str, bases: list[Path]) -> list[str]:
    """A class may follow the name, and the path may be that of the machine where the list was made."""
    for cell in (entry, _SEPARATOR.split(entry)[0], entry.rsplit(maxsplit=1)[0]):
        parts = cell.strip('" ').replace("\\", "/").split("/")
        for ending in (parts, parts[-2:], parts[-1:]):
            if paths := finder.find("/".join(ending), bases):
                return paths
    return []
