"""Users' own folders: splits and classes from the names of subfolders."""

import os
import re
from pathlib import Path

from ..config import DataConfig, option
from ..errors import blame
from ..files import listing, may_matter, normalise, point_files, suffix, walk
from ..formats import PARSERS, arrays
from ..video.depth_benchmarks import MSR_NAME
from ..video.frames import frame_names
from .sources import Layout, Source

_SPLIT_WORD = re.compile(
    r"(?<![a-z])(train|test|val)(?:ing|id|idation)?(?:[-_ ]?(?:set|data))?(?![a-z])", re.I
)
_UNLABELLED = ("unlabelled", "unlabeled")
# Clearly 3D data, so passing over them would be a silent loss: they are listed as problems instead.
_UNSUPPORTED = (".e57", ".glb", ".gltf", ".fbx", ".dae", ".3mf", ".ptx", ".step", ".stp", ".vtk", ".vtp")


def split_named(word: str) -> str | None:
    match = _SPLIT_WORD.fullmatch(word)
    return match[1].lower() if match else None


def is_test_split(path: Path) -> bool:
    """Whether a path given by itself, perhaps by a shell pattern, is the test part of a dataset."""
    if not path.is_dir():
        return _split_of_file(path.name) == "test"
    return split_named(path.name) == "test" and "train" in map(split_named, listing(path.parent)[0])


def _split_of_file(name: str, suffixes: tuple[str, ...] = arrays.HDF5_SUFFIXES) -> str | None:
    word = suffix(name) in suffixes and _SPLIT_WORD.search(name)
    return word[1].lower() if word else None


def folder_layout(root: Path, config: DataConfig, video: bool) -> Layout:
    found, ignored = _find(root, config, video)
    if not found:
        raise ValueError(f"{root} holds no file that ends in {', '.join([*PARSERS, *['.png'] * video])}")
    start = len(os.path.join(root, ""))
    parts = sorted((path[start:].split(os.sep), path) for path in found)
    folders = sorted({tuple(names[:-1]) for names, _ in parts})
    splits, rests = _cut_splits(folders)
    # A lone folder around all the class folders is not a class.
    while all(len(rest) > 1 for rest in rests) and len({rest[0] for rest in rests}) == 1:
        rests = [rest[1:] for rest in rests]
    labels = [normalise(rest[0]) if rest and rest[0].lower() not in _UNLABELLED else None for rest in rests]
    meaning = dict(zip(folders, zip(splits, labels, strict=True), strict=True))

    # A lone test.npy is more likely a trial than a split.
    paired = {"train", "test"} <= {_split_of_file(names[-1], arrays.SUFFIXES) for names, _ in parts}
    named = arrays.SUFFIXES if paired else arrays.HDF5_SUFFIXES
    sources = []
    for names, path in parts:
        split, label = meaning[tuple(names[:-1])]
        sources.append(Source(path, split or _split_of_file(names[-1], named), label))
    if any(source.split for source in sources) and not config.labels:
        sources = [source if source.split else _outside_splits(root, source) for source in sources]
    kind = "class folders" if any(labels) else "folder"
    layout = Layout(
        f"{kind} of {'videos' if video else 'clouds'}", sources, None, ignored, stored_labels=True
    )
    if notes := [path[start:] for path in ignored if may_matter(os.path.basename(path))]:
        layout.note = f"not reading {', '.join(notes[:3])}{' and others' * (len(notes) > 3)}, taken for notes"
        layout.note += (
            "" if config.labels else f"; a table of labels or splits is given with {option('labels')}"
        )
    return layout


def _outside_splits(root: Path, source: Source) -> Source:
    if any(part.lower() in _UNLABELLED for part in Path(source.path).relative_to(root).parent.parts):
        return source._replace(split="train")
    raise ValueError(
        f"{root} has train or test files, but {source.path} is in neither split; move it, or give the "
        f"splits in {option('labels')}"
    )


def _cut_splits(folders: list[tuple[str, ...]]) -> tuple[list[str | None], list[tuple[str, ...]]]:
    """Each folder's split, and its path without that part.

    A level at which every folder names a split decides, so a class may be called "train".
    """
    levels = [[i for i, part in enumerate(folder) if split_named(part)] for folder in folders]
    shared = sorted(set(levels[0]).intersection(*levels))
    splits, rests = [], []
    for folder, own in zip(folders, levels, strict=True):
        level = next(iter(shared or own), None)
        splits.append(None if level is None else split_named(folder[level]))
        rests.append(folder if level is None else folder[:level] + folder[level + 1 :])
    return splits, rests


def _find(root: Path, config: DataConfig, video: bool) -> tuple[list[str], list[str]]:
    """The paths of clouds or videos, and of the files passed over."""
    found, ignored = [], []
    table = config.labels and os.path.abspath(config.labels)
    for folder, names in walk(str(root)):
        prefix = os.path.join(folder, "")
        names = [name for name in names if prefix + name != table]
        if video:
            used, are_frames = _video_files(prefix, names, config)
        else:
            used = point_files(names) + [name for name in names if suffix(name) in _UNSUPPORTED]
            are_frames = False
        found += [folder] if are_frames else [prefix + name for name in used]
        ignored += [prefix + name for name in sorted(set(names).difference(used))]
    return found, ignored


def _video_files(prefix: str, names: list[str], config: DataConfig) -> tuple[list[str], bool]:
    """The files of a folder that belong to videos, and whether they are the frames of a single one."""
    if videos := [name for name in names if MSR_NAME.fullmatch(name)]:
        return videos, False
    used = frame_names(names)
    return used, bool(used) and not _are_videos(prefix, used, config)


def _are_videos(prefix: str, names: list[str], config: DataConfig) -> bool:
    """Whether a folder's files are whole videos rather than frames. Its first readable array tells."""
    for name in names:
        if suffix(name) in arrays.SUFFIXES:
            try:
                with blame(name), arrays.open_array(Path(prefix + name), config) as (array, _):
                    return arrays.rank(array) > 2
            except ValueError:
                continue  # parsing will report it
    return False
