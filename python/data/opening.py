"""Opening datasets: recognised, parsed through the cache, and labelled."""

import copy
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from .cache.chunks import read_source
from .cache.store import Part, Store, store_briefly, store_files
from .collection import Collection, open_collection
from .config import DEFAULTS, DataConfig, option
from .dataset import Clouds, Videos
from .errors import BadFile
from .formats.reading import sample_name
from .layouts.folders import is_test_split
from .layouts.recognition import PathLike, recognise
from .layouts.sample_labels import label_samples
from .layouts.sources import Layout, Source
from .synthetic.generated import is_generated

log = logging.getLogger(__name__)
MAX_LISTED = 20
Split = Literal["train", "val", "test", "all"]
Data = PathLike | Sequence[PathLike] | Collection


def open_clouds(
    data: Data, split: Split = "all", config: DataConfig = DEFAULTS, *, video: bool = False
) -> Clouds:
    """One split of one or more datasets; a dataset without splits is taken whole.

    The result has labels only if it is a single dataset, since the classes of two need not agree.
    With `video`, each sample is a video.
    """
    return Catalogue(data, config, video).open(split)


def paths_of(data: Data) -> list[str]:
    """The absolute paths that `data` names; none if it is in memory."""
    return [_absolute(path) for path in _listed_paths(data)]


def _absolute(path: PathLike) -> str:
    return os.fspath(path) if is_generated(path) else os.path.abspath(path)


def _listed_paths(data: Data) -> list[PathLike]:
    items = [data] if isinstance(data, str | os.PathLike) else data
    if isinstance(items, list | tuple) and all(isinstance(item, str | os.PathLike) for item in items):
        return list(items)
    return []


class Catalogue:
    """What some data holds, as far as can be told before a file is parsed."""

    def __init__(self, data: Data, config: DataConfig, video: bool) -> None:
        self.paths, self.config, self.video = paths_of(data), config, video
        self._given = {_absolute(path): os.fspath(path) for path in _listed_paths(data)}
        self.name = ", ".join(self.paths) or "the data"
        if config.labels and len(self.paths) != 1:
            raise ValueError(f"{option('labels')} describes one folder, but {len(self.paths)} were given")
        if video and (config.crop_points or config.point_labels):
            name = option("crop_points") if config.crop_points else "--point_labels"
            raise ValueError(f"{name} applies to clouds, not to videos")
        self.layouts = [recognise(path, config, video) for path in self.paths]
        for path, layout in zip(self.paths, self.layouts, strict=True):
            if layout.note:
                log.warning("%s: %s", path, layout.note)
        self._opened = None if self.paths else _from_memory(data, config, video)

    @property
    def has_point_labels(self) -> bool:
        if self._opened is not None:
            return self._opened.has_point_labels
        return any(implied_options(self.config, layout).point_labels for layout in self.layouts)

    @property
    def labels_test_split(self) -> bool:
        """False for a test split whose files of labels are withheld, as SemanticKITTI's are."""
        sources = [source for layout in self.layouts for source in layout.sources if source.label_file]
        return not sources or any(source.split == "test" for source in sources)

    def as_given(self, name: str) -> str:
        """A sample's name, beginning as the caller wrote its path."""
        if name in self._given:
            return self._given[name]
        path = next((path for path in self._given if name.startswith((path + os.sep, f"{path}["))), None)
        return name if path is None else self._given[path].rstrip(os.sep) + name[len(path) :]

    def has_split(self, split: Split) -> bool:
        if self._opened is not None:
            return bool((self._opened.splits == split).any())
        return any(split in layout.by_split() for layout in self.layouts)

    def open(self, *splits: Split, cached: bool = True) -> Clouds:
        """The samples of these splits, in this order. The first must exist, unless there are no splits.

        Files that are met only once need not be `cached`.
        """
        if unknown := set(splits) - set(get_args(Split)):
            raise ValueError(f"split must be one of {', '.join(get_args(Split))}, got {unknown.pop()!r}")
        if self._opened is not None:
            return _select_samples(self._opened, splits)
        chosen = [
            [
                Part(path, sources, implied_options(self.config, layout))
                for sources in _select(path, layout, splits)
            ]
            for path, layout in zip(self.paths, self.layouts, strict=True)
        ]
        parts = [part for parts in chosen for part in parts]
        if cached:
            store = store_files(parts, self.video)
        else:
            contents = (
                read_source(source, part.config, self.video) for part in parts for source in part.sources
            )
            store = store_briefly([source for part in parts for source in part.sources], contents)
        _report_problems(store, self.config)
        return self._label(store, [sum(len(part.sources) for part in parts) for parts in chosen])

    def _label(self, store: Store, source_counts: list[int]) -> Clouds:
        owners, first = store.records["source"], self.layouts[0]
        sources = [store.sources[owner] for owner in owners.tolist()]
        datasets = np.repeat(np.arange(len(self.layouts)), source_counts)[owners]
        items = zip(sources, store.records["item"].tolist(), strict=True)
        labels, classes = (
            label_samples(first, store.sources, store.records) if len(self.layouts) == 1 else (None, None)
        )
        axes = np.array([up_axis(self.config, layout) or "" for layout in self.layouts])[datasets]
        return (Videos if self.video else Clouds)(
            store,
            implied_options(self.config, first),
            np.arange(len(owners)),
            np.array([sample_name(source.path, item) for source, item in items]),
            np.array([source.split or "" for source in sources]),
            axes,
            labels,
            classes,
            _groups(datasets.tolist(), [source.group for source in sources]),
            up=next(filter(None, axes.tolist()), None),
            scenes=first.scenes,
            point_classes=first.point_classes,
        )


def up_axis(config: DataConfig, layout: Layout) -> str | None:
    return layout.up or config.up if "up" in config.inherited else config.up or layout.up


def implied_options(config: DataConfig, layout: Layout) -> DataConfig:
    """With a benchmark's values for the options that were not set for these files."""
    config = copy.copy(config)
    for name, value in layout.options.items():
        if getattr(config, name) is None or name in config.inherited:
            setattr(config, name, value)
    return config


def _from_memory(data: Data, config: DataConfig, video: bool) -> Clouds:
    if not isinstance(data, Clouds):
        return open_collection(data, config, video)  # type: ignore[arg-type]
    if isinstance(data, Videos) != video:
        raise ValueError(
            f"the data was opened as {data.noun}, but {'videos' if video else 'clouds'} are needed"
        )
    if data.config.channels != config.channels:
        raise ValueError(
            f"the data was opened with the channels {data.config.channels}, not {config.channels}"
        )
    return data


def _select(path: str, layout: Layout, splits: Sequence[Split]) -> list[list[Source]]:
    if splits[0] == "train" and is_test_split(Path(path)):
        raise ValueError(
            f"{path} is named as a test split, which is never trained on: leave it out or rename it"
        )
    found = layout.by_split()
    if splits[0] == "all" or None in found:
        return list(found.values())
    if splits[0] not in found:
        raise ValueError(f"{path} has no {splits[0]} split, only {' and '.join(map(str, found))}")
    return [found[split] for split in splits if split in found]


def _select_samples(clouds: Clouds, splits: Sequence[Split]) -> Clouds:
    if splits[0] == "all" or "" in clouds.splits:
        return clouds
    if splits[0] not in clouds.splits:
        raise ValueError(f"the data has no {splits[0]} split, only {' and '.join(np.unique(clouds.splits))}")
    return clouds.subset(np.concatenate([np.flatnonzero(clouds.splits == split) for split in splits]))


def _report_problems(store: Store, config: DataConfig) -> None:
    causes = zip(store.sources, store.index.problems, strict=True)
    bad = [f"{source.path}: {cause}" for source, cause in causes if cause]
    report_bad_files(bad, len(store.sources), config, "cannot be used")


def report_bad_files(bad: list[str], files: int, config: DataConfig, outcome: str) -> None:
    """Raise with a line for each, unless they are to be skipped and others remain."""
    if not bad:
        return
    if config.skip_bad and len(bad) < files:
        for line in bad:
            log.warning("Skipping %s", line)
        return
    if files == 1:
        raise BadFile(bad[0])
    advice = f" ({option('skip_bad')} true leaves them out)" if len(bad) < files else ""
    lines = [f"{len(bad):,} of {files:,} files {outcome}{advice}:", *bad[:MAX_LISTED]]
    if len(bad) > MAX_LISTED:
        lines.append(f"and {len(bad) - MAX_LISTED:,} more, which `pointops inspect` lists")
    raise BadFile((" " if len(bad) == 1 else "\n  ").join(lines))


def _groups(datasets: list[int], groups: list[str | None]) -> np.ndarray | None:
    """A number for each group of each dataset; a sample without a group is alone in its own."""
    if not any(groups):
        return None
    numbers: dict[object, int] = {}
    keys = [
        (dataset, group) if group else i
        for i, (dataset, group) in enumerate(zip(datasets, groups, strict=True))
    ]
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])
