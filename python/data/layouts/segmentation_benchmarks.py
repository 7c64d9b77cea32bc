"""The benchmarks with a label for every point: ShapeNetPart and SemanticKITTI."""

import json
import os
import re
from itertools import accumulate
from pathlib import Path

from ..config import DataConfig
from ..errors import blame
from ..files import listing
from ..formats.point_labels import LabelFile
from ..formats.text import read_lines, read_list
from .class_names import SEMANTIC_KITTI, SHAPENET_PARTS
from .label_files import attach_labels
from .sources import Layout, Source

SHARD = re.compile(r"ply_data_(train|val|test)\d+\.h5")
HDF5_CATEGORIES, _TEXT_CATEGORIES = "all_object_categories.txt", "synsetoffset2category.txt"
_FIRST_PARTS = dict(zip(SHAPENET_PARTS, accumulate(SHAPENET_PARTS.values(), initial=0), strict=False))
_KITTI_SPLITS = {f"{n:02}": "val" if n == 8 else "train" if n <= 10 else "test" for n in range(22)}


def shapenetpart_hdf5(root: Path, folders: list[str], files: list[str], config: DataConfig) -> Layout | None:
    if HDF5_CATEGORIES not in files:
        return None
    sources = [Source(str(root / name), match[1]) for name in files if (match := SHARD.fullmatch(name))]
    if not sources:
        return None
    layout = _shapenetpart("HDF5", sources, _categories(root / HDF5_CATEGORIES))
    layout.options, layout.stored_labels = {"point_labels": "pid"}, True
    return layout


def shapenetpart_text(root: Path, folders: list[str], files: list[str], config: DataConfig) -> Layout | None:
    """The original form has points/ and points_label/ in each category; the later one has tables alone."""
    if _TEXT_CATEGORIES not in files or "train_test_split" not in folders:
        return None
    categories = _categories(root / _TEXT_CATEGORIES)
    present = {synset: name for synset, name in categories.items() if synset in folders}
    original = any((root / synset / "points").is_dir() for synset in present)
    sources = []
    for split in ("train", "val", "test"):
        for synset, shape in _shapes(root / "train_test_split" / f"shuffled_{split}_file_list.json"):
            if not (name := present.get(synset)):
                continue
            folder = os.path.join(root, synset)
            if original:
                labels = LabelFile(
                    os.path.join(folder, "points_label", f"{shape}.seg"), _FIRST_PARTS[name] - 1
                )
                path = os.path.join(folder, "points", f"{shape}.pts")
                sources.append(Source(path, split, name, label_file=labels))
            else:
                sources.append(Source(os.path.join(folder, f"{shape}.txt"), split, name))
    if not sources:
        raise ValueError(f"{root} has ShapeNetPart's lists, but none of the folders that they name")
    layout = _shapenetpart("text", sources, categories)
    if original:
        layout.options = {"point_labels": ".seg"}
    else:
        layout.options = {"point_labels": "label", "column_names": ["x", "y", "z", "nx", "ny", "nz", "label"]}
    return layout


def _shapes(file: Path) -> list[tuple[str, str]]:
    """The synset and the name of each listed shape."""
    with blame(file):
        try:
            parts = [entry.split("/") for entry in json.loads("".join(read_lines(file)))]
            return sorted({(synset, shape) for *_, synset, shape in parts})
        except (AttributeError, TypeError, ValueError) as error:
            raise ValueError("expected a JSON list of paths such as shape_data/02691156/name") from error


def _categories(file: Path) -> dict[str, str]:
    """The name of each synset, in label order."""
    with blame(file):
        rows = [line.split() for line in read_list(file)]
        if odd := [row for row in rows if len(row) != 2 or row[0] not in SHAPENET_PARTS]:
            raise ValueError(
                f"expected one of ShapeNetPart's categories and its number, got '{' '.join(odd[0])}'"
            )
    return {synset: name for name, synset in rows}


def _shapenetpart(form: str, sources: list[Source], categories: dict[str, str]) -> Layout:
    parts = {
        first + part: f"{name}_{part + 1}"
        for name, first in _FIRST_PARTS.items()
        for part in range(SHAPENET_PARTS[name])
    }
    classes = list(categories.values())
    return Layout(f"ShapeNetPart, {form}", sources, classes, up="y", scenes=False, point_classes=parts)


def semantic_kitti(root: Path, folders: list[str], files: list[str], config: DataConfig) -> Layout | None:
    """Given as sequences/, as the folder above it, or as one sequence."""
    if root.parent.name == "sequences":
        sequences = [root]
    elif root.name == "sequences" or "sequences" in folders:
        above = root if root.name == "sequences" else root / "sequences"
        sequences = [above / name for name in listing(above)[0]]
    else:
        return None
    sequences = [sequence for sequence in sequences if (sequence / "velodyne").is_dir()]
    if not all(sequence.name in _KITTI_SPLITS for sequence in sequences):
        return None
    splits = [_KITTI_SPLITS[sequence.name] for sequence in sequences]
    sources = []
    for sequence, split in zip(sequences, splits, strict=True):
        # A split that is a single group could not be divided, nor given an interval.
        sources += _sweeps(sequence, split, sequence.name if splits.count(split) > 1 else None, config)
    if not sources:
        return None
    layout = Layout("SemanticKITTI", sources, up="z", scenes=True, point_classes=dict(SEMANTIC_KITTI))
    layout.options = {"bin_columns": 4, "point_labels": ".label", "ignore_labels": [0, 1]}
    return layout


def _sweeps(sequence: Path, split: str, group: str | None, config: DataConfig) -> list[Source]:
    clouds, labels = sequence / "velodyne", sequence / "labels"
    stems = [name.removesuffix(".bin") for name in listing(clouds)[1] if name.endswith(".bin")]
    sources = [Source(os.path.join(clouds, f"{stem}.bin"), split, group=group) for stem in stems]
    names = set(listing(labels)[1]) if labels.is_dir() else set()
    matched = {
        source.path: os.path.join(labels, f"{stem}.label")
        for source, stem in zip(sources, stems, strict=True)
        if f"{stem}.label" in names
    }
    return attach_labels(sources, matched, ".label", sequence, config) if matched else sources


RECOGNISERS = (shapenetpart_hdf5, shapenetpart_text, semantic_kitti)
