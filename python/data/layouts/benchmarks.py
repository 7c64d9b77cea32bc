"""The benchmarks of single clouds whose layouts say more than their folders' names.

ModelNet's HDF5 and OFF forms and CC3D need nothing here: they are ordinary datasets with splits.
"""

import os
from pathlib import Path

from ..config import DataConfig, option
from ..errors import blame
from ..formats.text import file_statements, read_list
from .class_names import read_class_names
from .sources import Layout, Source

SCANOBJECTNN_FILES = {"train": "training_objectdataset", "test": "test_objectdataset"}
_SCANOBJECTNN_VARIANTS = {  # the first that is present is the default
    "pb_t50_rs": (False, "_augmentedrot_scale75.h5"),
    "obj_bg": (False, ".h5"),
    "obj_only": (True, ".h5"),
}
_SPLITS = ("train", "test")


def scanobjectnn(root: Path, folders: list[str], files: list[str], config: DataConfig) -> Layout | None:
    """Its files are variants of the same objects, not shards of one set, so only one pair is taken."""
    places = [root, *(root / name for name in ("main_split", "main_split_nobg") if name in folders)]
    variants = {}
    for variant, (no_background, end) in _SCANOBJECTNN_VARIANTS.items():
        for place in places:
            paths = {split: place / (start + end) for split, start in SCANOBJECTNN_FILES.items()}
            sources = [Source(str(path), split) for split, path in paths.items() if path.exists()]
            if sources and place.name.endswith("_nobg") == no_background:
                variants[variant] = Layout(f"ScanObjectNN, {variant}", sources, stored_labels=True, up="y")
    if not variants and sum(name.startswith(SCANOBJECTNN_FILES["train"]) for name in files) > 1:
        raise ValueError(
            f"{root} holds several ScanObjectNN variants, and none of the three usual ones; name one file"
        )
    return _pick(root, variants, config)


def modelnet_text(root: Path, folders: list[str], files: list[str], config: DataConfig) -> Layout | None:
    variants = {}
    for variant in ("modelnet40", "modelnet10"):
        if all(f"{variant}_{split}.txt" in files for split in _SPLITS):
            sources = [
                Source(f"{root}{os.sep}{label}{os.sep}{name}.txt", split, label)
                for split in _SPLITS
                for name in _listed(root / f"{variant}_{split}.txt")
                for label in [name.rpartition("_")[0]]
            ]
            names = root / f"{variant}_shape_names.txt"
            classes = read_class_names(names) if names.exists() else None
            if classes and (unknown := {source.label for source in sources}.difference(classes)):
                raise ValueError(f"{names} lacks the class {unknown.pop()}")
            title = f"{variant.replace('modelnet', 'ModelNet')}, text"
            variants[variant] = Layout(title, sources, classes, up="y", options=_normal_columns(sources[0]))
    return _pick(root, variants, config)


def shapenet55(root: Path, folders: list[str], files: list[str], config: DataConfig) -> Layout | None:
    """Given as the folder of clouds or as the one above it. The classes are WordNet numbers."""
    above = root.parent if root.name == "shapenet_pc" else root
    lists = next((above / name for name in ("ShapeNet-55", "ShapeNet-35") if (above / name).is_dir()), None)
    if lists is None or not (above / "shapenet_pc").is_dir():
        return None
    sources = [
        Source(os.path.join(above, "shapenet_pc", name), split, name.partition("-")[0])
        for split in _SPLITS
        for name in _listed(lists / f"{split}.txt")
    ]
    return Layout("ShapeNet55", sources, up="y")


def _normal_columns(source: Source) -> dict[str, list[str]]:
    """Copies of ModelNet's text form often have x, y and z alone."""
    try:
        first = next(file_statements(Path(source.path)), "")
    except (OSError, ValueError):
        return {}  # reading will report it
    return {"column_names": ["x", "y", "z", "nx", "ny", "nz"]} if first.count(",") == 5 else {}


def _listed(file: Path) -> list[str]:
    with blame(file):
        return read_list(file)


def _pick(root: Path, variants: dict[str, Layout], config: DataConfig) -> Layout | None:
    if not variants:
        return None
    default, *_ = variants
    if (name := config.variant or default) not in variants:
        raise ValueError(f"{option('variant')} is {name}, but {root} holds only {', '.join(variants)}")
    if len(variants) > 1 and not config.variant:
        variants[name].note = f"taking {name}; {option('variant')} chooses among {', '.join(variants)}"
    return variants[name]


RECOGNISERS = (scanobjectnn, modelnet_text, shapenet55)
