"""Opening datasets: recognised, parsed through the cache, and labelled."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from .cache.store import Part, Store
from .clouds import Clouds
from .config import DEFAULTS, DataConfig, option
from .formats.reading import sample_name
from .layouts.folders import is_test_split
from .layouts.recognition import PathLike, Split, recognise
from .layouts.sample_labels import label_samples
from .layouts.sources import Layout, Source

log = logging.getLogger(__name__)
MAX_LISTED = 20


def open_clouds(
    paths: Sequence[PathLike], split: Split, config: DataConfig = DEFAULTS, *, video: bool = False
) -> Clouds:
    """One split of one or more datasets; a dataset without splits is taken whole.

    The result has labels only if it is a single dataset, since the classes of two need not agree.
    With `video`, each sample is a video.
    """
    if isinstance(paths, str) or not paths:
        raise ValueError(f"expected a list of files or folders, got {paths!r}")
    if config.labels and len(paths) > 1:
        raise ValueError(f"{option('labels')} describes one folder, but {len(paths)} were given")
    if config.crop_points and video:
        raise ValueError(f"{option('crop_points')} applies to clouds, not to videos")
    layouts = [recognise(path, config, video) for path in paths]
    for path, layout in zip(paths, layouts, strict=True):
        if layout.note:
            log.warning("%s: %s", path, layout.note)
    chosen = [_select(path, layout, split) for path, layout in zip(paths, layouts, strict=True)]
    parts = [Part(path, sources) for path, lists in zip(paths, chosen, strict=True) for sources in lists]
    store = Store(parts, config, video)
    _report_problems(store, config)

    records = store.records
    owners = records["source"].tolist()
    names = [
        sample_name(store.sources[i].path, item)
        for i, item in zip(owners, records["item"].tolist(), strict=True)
    ]
    labels, classes = label_samples(layouts[0], store) if len(layouts) == 1 else (None, None)
    where = np.stack([np.arange(len(records)), np.zeros(len(records), np.int64)], 1)
    frames = records["frames"].copy() if video else None
    clouds = Clouds(
        store,
        config,
        where,
        np.array(names),
        records["id"].copy(),
        labels,
        classes,
        _groups(chosen, owners),
        frames,
    )
    return _with_crops(clouds, config.crops_per_cloud) if config.crops_per_cloud > 1 else clouds


def _select(path: PathLike, layout: Layout, split: Split) -> list[list[Source]]:
    if split == "train" and is_test_split(Path(path).absolute()):
        raise ValueError(
            f"{path} is named as a test split, which is never trained on: leave it out or rename it"
        )
    splits = layout.by_split()
    if split == "all" or None in splits:
        return list(splits.values())
    if split not in splits:
        raise ValueError(f"{path} has no {split} split, only {' and '.join(map(str, splits))}")
    return [splits[split]]


def _report_problems(store: Store, config: DataConfig) -> None:
    bad = [
        f"{source.path}: {cause}"
        for source, cause in zip(store.sources, store.problems, strict=True)
        if cause
    ]
    if not bad:
        return
    if config.skip_bad and len(store.records):
        for line in bad:
            log.warning("Skipping %s", line)
        return
    if len(store.sources) == 1:
        raise ValueError(bad[0])
    more = [f"and {len(bad) - MAX_LISTED:,} more, which `pointops inspect` lists"] * (len(bad) > MAX_LISTED)
    advice = f" ({option('skip_bad')} true leaves them out)" if len(store.records) else ""
    head = f"{len(bad):,} of {len(store.sources):,} files cannot be read{advice}:"
    raise ValueError((" " if len(bad) == 1 else "\n  ").join([head, *bad[:MAX_LISTED], *more]))


def _groups(chosen: list[list[list[Source]]], owners: list[int]) -> np.ndarray | None:
    """A number for each group of each dataset; a sample without a group is alone in its own."""
    keys = [
        (dataset, source.group) if source.group else None
        for dataset, lists in enumerate(chosen)
        for sources in lists
        for source in sources
    ]
    if not any(keys):
        return None
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(keys[owner] or i, len(numbers)) for i, owner in enumerate(owners)])


def _with_crops(clouds: Clouds, count: int) -> Clouds:
    """Each cloud `count` times. The crops of one cloud overlap, so they form a group."""
    if clouds.groups is None:
        clouds = replace(clouds, groups=np.arange(len(clouds)))
    crops = clouds.subset(np.repeat(np.arange(len(clouds)), count))
    crops.where[:, 1] = np.tile(np.arange(count), len(clouds))
    return crops
