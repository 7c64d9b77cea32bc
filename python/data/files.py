"""Finding the files of a dataset among the stray ones."""

import os
import re
import unicodedata
import zipfile
from collections.abc import Iterator

from .formats import PARSERS

UNLABELLED = ("unlabelled", "unlabeled")
MAX_FEATURE_FILES = 16  # more NPZ files in one folder are data, and are not opened to find out
_RUN_FILES = ("config.yaml", "model.safetensors")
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


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts class2 before class10, in any letter case."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name.casefold()))], name


def is_unlabelled(path: str, root: str | os.PathLike[str]) -> bool:
    return any(name.lower() in UNLABELLED for name in os.path.relpath(path, root).split(os.sep)[:-1])


def is_run(folder: str | os.PathLike[str]) -> bool:
    return all(os.path.isfile(os.path.join(folder, name)) for name in _RUN_FILES)


def holds_only_runs(folder: str | os.PathLike[str]) -> bool:
    runs: list[str] = []
    return not any(names for _, names in walk(str(folder), left_out=runs)) and bool(runs)


def without_features(folder: str | os.PathLike[str], names: list[str]) -> list[str]:
    """A folder's files, apart from those that `embed` wrote."""
    archives = [name for name in names if name.endswith(".npz")]
    if len(archives) > MAX_FEATURE_FILES:
        return names
    features = [name for name in archives if _holds_features(os.path.join(folder, name))]
    return [name for name in names if name not in features]


def _holds_features(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return set(archive.namelist()) - {"labels.npy", "classes.npy"} == {"features.npy", "names.npy"}
    except (OSError, ValueError, zipfile.BadZipFile):
        return False  # reading will report it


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


def walk(
    folder: str, above: tuple[tuple[int, int], ...] = (), *, left_out: list[str] | None = None
) -> Iterator[tuple[str, list[str]]]:
    """Each folder with its files. Links are followed, except back into a folder on the way here.

    Runs are not entered, but added to `left_out`.
    """
    status = os.stat(folder)
    if (identity := (status.st_dev, status.st_ino)) in above:
        return
    folders, files = listing(folder)
    if all(name in files for name in _RUN_FILES):
        if left_out is not None:
            left_out.append(folder)
        return
    yield folder, files
    for name in folders:
        yield from walk(os.path.join(folder, name), (*above, identity), left_out=left_out)
