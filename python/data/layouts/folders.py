"""Users' own folders: splits and classes from the names of subfolders and files."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import NoReturn

from ..config import DataConfig, option
from ..files import UNLABELLED, is_unlabelled, listing, may_matter, natural_key, normalise, suffix
from ..formats import PARSERS, arrays
from . import label_files, split_lists
from .contents import find_contents
from .named_splits import Folder, file_splits, folder_splits
from .sources import Layout, Source
from .split_names import SplitNames, compare, mentions, settle, split_named

_VIDEO_SUFFIXES = (".png", ".mat")
_CC3D_BATCH = re.compile(r"batch_\d\d")
_FOLD = re.compile(r"(fold|split)[-_ ]?\d+", re.IGNORECASE)
_IF_NO_SPLIT = (
    "If a name only looks like a split, move all training data into one subfolder called train, or give "
    f"the splits in {option('labels')}"
)


def is_test_split(path: Path) -> bool:
    """Whether a path given by itself, perhaps by a shell pattern, is or lies in a dataset's test part."""
    if suffix(path.name) in arrays.HDF5_SUFFIXES and mentions(path.name) == {"test"}:
        return True
    above = path.parents[: 1 if path.is_dir() else 2]  # test/chair/a.ply
    return _is_test(path, also_in_doubt=True) or any(
        _is_test(folder, also_in_doubt=False) for folder in above
    )


def _is_test(path: Path, also_in_doubt: bool) -> bool:
    if not mentions(path.name) & {"test", "eval"}:
        return False
    verdict = _beside(path.parent, path.is_dir(), path.parent.stat().st_mtime_ns)
    if also_in_doubt and path.name in verdict.doubtful:
        return True
    splits = verdict.splits.values()
    return "train" in splits and settle(verdict.splits.get(path.name), splits) == "test"


@lru_cache(8)  # a shell pattern gives thousands of files of one folder
def _beside(folder: Path, of_folders: bool, modified: int) -> SplitNames:
    folders, files = listing(folder)
    return compare(folders) if of_folders else file_splits(files)


def folder_layout(root: Path, config: DataConfig, video: bool, table_has_splits: bool = False) -> Layout:
    found, ignored, frame_folders = find_contents(root, config, video)
    lists = [] if table_has_splits else split_lists.find_lists(found, ignored)
    found, ignored = _without(found, lists), _without(ignored, lists)
    end = None if video else label_files.label_suffix(config)
    matched: dict[str, str] = {}
    no_classes: set[str] = set()
    if end:
        found, labels = label_files.set_labels_apart(root, found, ignored, end)
        matched, replaced = label_files.match_labels(
            found, labels or label_files.labels_around(root, end), end
        )
        ignored = _without(list(dict.fromkeys(ignored + labels)), list(matched.values()))
        no_classes = replaced if len(replaced) == 1 else set()
    if not found:
        _refuse_empty(root, ignored, video)

    sources, doubtful = _name_sources(root, found, no_classes)
    if lists:
        sources = split_lists.apply_lists(sources, lists, root, config)
    splits = {source.split for source in sources}
    if not table_has_splits:
        if not lists:
            _refuse_doubt(root, sources, doubtful)
        if splits <= {None, "train"}:
            split_lists.refuse_unread_splits(ignored)
    if "eval" in splits:
        sources = [source._replace(split=settle(source.split, splits)) for source in sources]
    if any(splits) and not config.labels:
        sources = [source if source.split else _outside_splits(root, source, sources) for source in sources]
    if end:
        sources = label_files.attach_labels(sources, matched, end, root, config)

    kind = "class folders" if any(source.label for source in sources) else "folder"
    layout = Layout(
        f"{kind} of {'videos' if video else 'clouds'}", sources, None, ignored, stored_labels=True
    )
    if lists:
        layout.add_note(f"taking splits from {_some(root, lists)}")
    if notes := [path for path in ignored if may_matter(os.path.basename(path))]:
        layout.add_note(f"not reading {_some(root, notes)}, taken for notes")
        if not config.labels:
            layout.add_note(f"a table of labels or splits is given with {option('labels')}")
    if not config.labels:
        _note_choices(layout, root, frame_folders)
    return layout


def _refuse_empty(root: Path, ignored: list[str], video: bool) -> NoReturn:
    suffixes = [*PARSERS, *_VIDEO_SUFFIXES] if video else PARSERS
    message = f"{root} holds no file that ends in {', '.join(suffixes)}"
    if not video and (depth := [path for path in ignored if suffix(path) in _VIDEO_SUFFIXES]):
        message += (
            f". If files such as {_some(root, depth[:1])} hold depth videos, they need --video, "
            "and an encoder that was trained on videos"
        )
    raise ValueError(message)


def _name_sources(root: Path, found: list[str], no_classes: set[str]) -> tuple[list[Source], list[str]]:
    """The sources with the splits and classes that their paths give, and the names that are in doubt."""
    start = len(os.path.join(root, ""))
    parts = sorted((path[start:].split(os.sep), path) for path in found)
    splits, rests, doubtful = folder_splits(root, sorted({tuple(names[:-1]) for names, _ in parts}))
    classes = _classes([tuple(name for name in rest if name not in no_classes) for rest in rests.values()])
    labels = dict(zip(rests, classes, strict=True))

    by_name: dict[str, str] = {}
    if set(splits.values()) <= {None, "train"}:
        by_name, doubtful_files = file_splits([names[-1] for names, _ in parts])
        if None in splits.values():
            doubtful += doubtful_files
        elif len(set(by_name.values())) < 2:  # a folder called train outranks all but a pair of names
            by_name = {}
    sources = []
    for names, path in parts:
        folder = tuple(names[:-1])
        sources.append(Source(path, by_name.get(names[-1]) or splits[folder], labels[folder]))
    return sources, doubtful


def _classes(folders: list[Folder]) -> list[str | None]:
    # A lone folder around all the class folders is not a class.
    while all(len(folder) > 1 for folder in folders) and len({folder[0] for folder in folders}) == 1:
        if _CC3D_BATCH.fullmatch(folders[0][0]):
            break
        folders = [folder[1:] for folder in folders]
    if all(len(folder) > 1 and _CC3D_BATCH.fullmatch(folder[0]) for folder in folders):
        return [None for _ in folders]
    return [
        normalise(folder[0]) if folder and folder[0].lower() not in UNLABELLED else None for folder in folders
    ]


def _refuse_doubt(root: Path, sources: list[Source], doubtful: list[str]) -> None:
    if doubtful:
        examples = {frozenset(mentions(name)): name for name in reversed(doubtful)}
        raise ValueError(
            f"{root} holds {' and '.join(sorted(examples.values()))}, which may or may not be splits. If "
            f"they are, sort them into folders called train and test. {_IF_NO_SPLIT}"
        )
    labels = sorted({source.label for source in sources if source.label}, key=natural_key)
    if len(labels) > 1 and all(map(_FOLD.fullmatch, labels)):
        raise ValueError(
            f"{root} holds {labels[0]} and {labels[1]}, which look like folds and not like classes; give "
            f"one of them, or give the splits in {option('labels')}"
        )


def _outside_splits(root: Path, source: Source, sources: list[Source]) -> Source:
    if is_unlabelled(source.path, root):
        return source._replace(split="train")
    other = next(other for other in sources if other.split)
    raise ValueError(
        f"{root} has train or test files, such as {os.path.relpath(other.path, root)}, but {source.path} is "
        f"in neither split; move it into one. {_IF_NO_SPLIT}"
    )


def _note_choices(layout: Layout, root: Path, frame_folders: set[str]) -> None:
    """Say which classes sound like splits, and where folders of clouds may have been taken for videos."""
    labels = {source.label for source in layout.sources if source.label and source.split in (None, "train")}
    if odd := sorted((label for label in labels if mentions(label) - {"train"}), key=natural_key):
        layout.add_note(f"taking {', '.join(odd[:3])} for a class, not for a split")
    videos = [
        source.path
        for source in layout.sources
        if source.path in frame_folders
        for name in [os.path.basename(source.path)]
        if source.path == str(root) or split_named(name) or not (source.label or re.search(r"\d", name))
    ]
    if videos:
        where = "this folder" if videos == [str(root)] else f"each of the folders {_some(root, videos)}"
        layout.add_note(f"taking the files of {where} for the frames of one video, not for separate clouds")


def _without(paths: list[str], others: list[str]) -> list[str]:
    unwanted = set(others)
    return [path for path in paths if path not in unwanted]


def _some(root: Path, paths: list[str]) -> str:
    names = ", ".join(os.path.relpath(path, root) for path in paths[:3])
    return f"{names} and others" if len(paths) > 3 else names
