"""Recognising a dataset: which files belong to which split, and what its classes are called."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from .cache import Store
from .class_names import SCANOBJECTNN, read_class_names
from .clouds import Clouds
from .readers import HDF5_SUFFIXES, READERS

Split = Literal["train", "test", "all"]
MAX_CLASSES = 100_000
_SPLIT_WORD = re.compile(r"(?<![a-z])(train|test|val)(?:ing|idation)?(?![a-z])", re.IGNORECASE)


def open_clouds(paths: Sequence[str | os.PathLike[str]], split: Split) -> Clouds:
    """One split of one or more datasets; a dataset without splits is taken whole.

    The result has labels only if it is a single dataset, since the classes of two need not agree.
    """
    files = [_files(Path(path).absolute(), split) for path in paths]
    stores = [Store(group) for group in files]
    return Clouds.join(stores, _classes(files[0][0], stores[0]) if len(stores) == 1 else None)


def has_split(path: str | os.PathLike[str], split: Split) -> bool:
    return split in _splits(Path(path))


def _files(path: Path, split: Split) -> list[Path]:
    splits = _splits(path)
    if split == "train" and path.is_file() and _split_of(Path(path.name)) == "test":
        raise ValueError(
            f"{path} is named as a test split, which is never trained on: leave it out or rename it"
        )
    if split == "all" or None in splits:
        return [file for files in splits.values() for file in files]
    if split not in splits:
        raise ValueError(f"{path} has no {split} split, only {' and '.join(map(str, splits))}")
    return splits[split]


def _splits(path: Path) -> dict[str | None, list[Path]]:
    """The files by split, or all of them under None."""
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder")
    if not path.is_dir():
        return {None: [path]}
    found = [file.relative_to(path) for file in sorted(path.rglob("*")) if file.suffix.lower() in READERS]
    found = [file for file in found if not any(part.startswith((".", "__MACOSX")) for part in file.parts)]
    if not found:
        raise ValueError(f"{path} holds no file that ends in {', '.join(READERS)}")

    splits: dict[str | None, list[Path]] = {}
    for file in found:
        splits.setdefault(_split_of(file), []).append(path / file)
    if None in splits and len(splits) > 1:
        raise ValueError(f"{path} has train or test files, but {splits[None][0]} is in neither split")
    for files in splits.values():
        _check_one_variant(path, files)
    return splits


def _split_of(file: Path) -> str | None:
    """A folder named after a split decides; so does a word in an HDF5 file's name."""
    matches = [_SPLIT_WORD.fullmatch(folder) for folder in file.parent.parts]
    if file.suffix.lower() in HDF5_SUFFIXES:
        matches.append(_SPLIT_WORD.search(file.stem))
    return next((match[1].lower() for match in matches if match), None)


def _check_one_variant(path: Path, files: list[Path]) -> None:
    """ScanObjectNN keeps variants of the same objects side by side; they are not shards of one set."""
    variants = [file for file in files if _is_scanobjectnn(file)]
    if len(variants) > 1:
        raise ValueError(f"{path} holds several ScanObjectNN variants; name one file, such as {variants[0]}")


def _is_scanobjectnn(file: Path) -> bool:
    return file.name.startswith(("training_objectdataset", "test_objectdataset"))


def _classes(file: Path, store: Store) -> list[str] | None:
    if store.labels.max() < 0:
        return None
    if store.labels.min() < 0:
        raise ValueError(f"{store.names[store.labels.argmin()]} has no label, but other clouds beside it do")
    count = int(store.labels.max()) + 1
    if count > MAX_CLASSES:
        raise ValueError(f"{file.parent} has the label {count - 1}; the limit is {MAX_CLASSES:,} classes")
    if (listing := file.with_name("shape_names.txt")).exists():
        names = read_class_names(listing)
    else:
        names = SCANOBJECTNN if _is_scanobjectnn(file) else [str(label) for label in range(count)]
    if count > len(names):
        raise ValueError(f"{file.parent} has the label {count - 1}, but only {len(names)} class names")
    return names
