"""Finding the files of a dataset among the stray ones."""

import os
import re
from collections.abc import Iterator

_NOTES = re.compile(
    r"(.*read_?me.*|licen[cs]e.*|copying|changelog|citation|credits|notes?|info|description|requirements"
    r"|(.*_)?(class|shape)_?names|classes|categories|labels?|metadata.*|filelist"
    r"|(train|test|val)(_files|_list)?)\.(txt|csv|tsv)",
    re.IGNORECASE,
)


def suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def is_note(name: str) -> bool:
    """Whether a text file is, by its name, about the data and not part of it."""
    return _NOTES.fullmatch(name) is not None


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
