"""Finding the files of a dataset among the stray ones."""

import os
import re
import unicodedata
from collections.abc import Iterator

from .formats import PARSERS

_PLAIN_NOTES = (
    r".*read_?me.*|licen[cs]e|copying|changelog|citation|credits|(.*_)?shape_names|(train|test)_files"
)
_OTHER_NOTES = (
    r"notes?|info|description|classes|class_?names|categories|labels?|metadata.*|filelist"
    r"|(train|test|val)(_list)?"
)
_NOTE = re.compile(rf"(?:(?P<plain>{_PLAIN_NOTES})|{_OTHER_NOTES})\.(txt|csv|tsv)", re.IGNORECASE)


def suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def normalise(name: str) -> str:
    """A name as it is compared: macOS stores accents apart from their letters, and people add spaces."""
    return unicodedata.normalize("NFC", name).strip()


def point_files(names: list[str]) -> list[str]:
    """Those of a folder's files that have a readable format and are not, by name, notes about the data."""
    lower = {name.lower() for name in names}
    return [
        name
        for name in names
        if suffix(name) in PARSERS
        and (
            not _NOTE.fullmatch(name) or (name[:-4].lower() == "test" and f"train{suffix(name)}" not in lower)
        )
    ]


def may_matter(name: str) -> bool:
    """Whether a file that was passed over might hold points, labels or splits."""
    note = _NOTE.fullmatch(name)
    return note is not None and not note["plain"]


def listing(folder: str | os.PathLike[str]) -> tuple[list[str], list[str]]:
    """The sorted names of a folder's subfolders and files, without hidden ones."""
    folders: list[str] = []
    files: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.name.startswith((".", "__MACOSX", "~$", "@eaDir")):
                (folders if entry.is_dir() else files).append(entry.name)
    return sorted(folders), sorted(files)


def walk(folder: str, above: tuple[tuple[int, int], ...] = ()) -> Iterator[tuple[str, list[str]]]:
    """Each folder with its files. Links are followed, except back into a folder on the way here."""
    status = os.stat(folder)
    if (identity := (status.st_dev, status.st_ino)) not in above:
        folders, files = listing(folder)
        yield folder, files
        for name in folders:
            yield from walk(os.path.join(folder, name), (*above, identity))
