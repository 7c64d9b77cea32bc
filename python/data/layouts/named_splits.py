"""The splits that the names of a dataset's folders and files give."""

import os
from pathlib import Path
from typing import NamedTuple

from ..files import suffix
from ..formats import arrays
from .split_names import SplitNames, compare, mentions, split_named, subject, without_split

Folder = tuple[str, ...]  # the names on the way down from the dataset's root


class FolderSplits(NamedTuple):
    splits: dict[Folder, str | None]
    rests: dict[Folder, Folder]  # each path without the part that names its split
    doubtful: list[str]


def folder_splits(root: Path, folders: list[Folder]) -> FolderSplits:
    """A level at which every folder names a split decides, so a class below it may be called "train"."""
    children: dict[Folder, set[str]] = {}
    for folder in folders:
        for level, name in enumerate(folder):
            children.setdefault(folder[:level], set()).add(name)
    verdicts = {parent: compare(sorted(names)) for parent, names in children.items()}
    named = {
        folder: {
            level: split
            for level, name in enumerate(folder)
            if (split := verdicts[folder[:level]].splits.get(name))
        }
        for folder in folders
    }
    shared = sorted(set.intersection(*(set(own) for own in named.values())))
    # A folder called training_data around train/ and test/ only wraps them.
    dividing = [level for level in shared if len({own[level] for own in named.values()}) > 1]
    only_train = all(split == "train" for own in named.values() for split in own.values())
    if not shared and only_train and split_named(root.name):  # the root is the split, and "train" a class
        return FolderSplits(dict.fromkeys(folders), {folder: folder for folder in folders}, [])

    levels = {folder: next(iter(dividing or shared or own), None) for folder, own in named.items()}
    subjects = {subject(folder[level]) for folder, level in levels.items() if level is not None}
    splits: dict[Folder, str | None] = dict.fromkeys(folders)
    rests = {folder: folder for folder in folders}
    for folder, at in levels.items():
        if at is not None:
            has_class = len(subjects) > 1 and "" not in subjects  # chair_train beside table_train
            kept = (without_split(folder[at]),) if has_class else ()
            splits[folder], rests[folder] = named[folder][at], (*folder[:at], *kept, *folder[at + 1 :])
    # Of a split that is in no doubt, the classes may be called anything.
    doubtful = [
        os.path.join(*parent, name)
        for parent, verdict in verdicts.items()
        for name in verdict.doubtful
        if not shared
    ]
    return FolderSplits(splits, rests, doubtful)


def file_splits(names: list[str]) -> SplitNames:
    """Of the files and videos of a dataset. Arrays hold whole splits more often, so less evidence will do."""
    mentioned = {name: words for name in names if (words := mentions(name))}
    if not mentioned:
        return SplitNames({}, [])
    stacks = {name: words for name, words in mentioned.items() if suffix(name) in arrays.SUFFIXES}
    paired = {"train", "test"} <= set().union(*stacks.values())
    certain = {
        name: next(iter(words))
        for name, words in stacks.items()
        if len(words) == 1 and (paired or suffix(name) in arrays.HDF5_SUFFIXES)
    }
    stems = {name: os.path.splitext(name)[0] for name in names}
    verdict = compare(stems.values())
    splits = {name: verdict.splits[stem] for name, stem in stems.items() if stem in verdict.splits}
    held_out = [name for name, split in splits.items() if split != "train"]
    # A lone test.npy is a trial. So are test1.ply and test2.ply with nothing beside them.
    is_trial = len(splits) == 1 and not any(subject(stems[name]) for name in splits)
    if not held_out or is_trial or len(held_out) == len(stems):
        splits = {}
    unsure = set(verdict.doubtful)
    doubtful = [name for name, stem in stems.items() if stem in unsure and name not in certain]
    return SplitNames(splits | certain, doubtful)
