"""Clouds and videos that the caller has in memory: arrays, lists and torch datasets."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import torch

from .batch import NO_LABEL
from .cache.store import store_briefly
from .config import DataConfig
from .dataset import Clouds, Videos
from .files import natural_key
from .formats.point_labels import as_labels
from .formats.reading import Cloud
from .formats.samples import Sample
from .identity import cloud_sketch
from .layouts.sources import Source
from .video.thinning import join_frames

NAME = "data"
VECTOR_CHANNELS = ("color", "normal")  # in an array's columns, these take three and any other channel one


class Collection(Protocol):
    """Anything sized and indexable whose items are clouds, or pairs of a cloud and its label."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


def open_collection(items: Collection, config: DataConfig, video: bool) -> Clouds:
    """Each item is read once. A label is a name, a number, or a number for each point."""
    if isinstance(items, Mapping) or not (hasattr(items, "__len__") and hasattr(items, "__getitem__")):
        raise TypeError(f"data must be a path or a sized, indexable collection, got {type(items).__name__}")
    if not len(items):
        raise ValueError("data is empty")
    labels: list[int | str | None] = []

    def samples() -> Iterator[Sample]:
        for index in range(len(items)):
            content, label = split_item(items[index])
            try:
                sample, label = _read(content, label, config, video)
            except ValueError as error:
                raise ValueError(f"{NAME}[{index}]: {error}") from error
            labels.append(label)
            yield sample

    store, count = store_briefly([Source(NAME)], [samples()]), len(items)
    if problem := store.index.problems[0]:
        raise ValueError(f"{NAME}[{len(labels) - 1}]: {problem}")
    numbers, classes = _number(labels, getattr(items, "classes", None))
    names, splits = np.array([f"{NAME}[{index}]" for index in range(count)]), np.full(count, "")
    kind = Videos if video else Clouds
    axes = np.full(count, config.up or "")
    return kind(store, config, np.arange(count), names, splits, axes, numbers, classes, up=config.up)


def to_array(values: Any) -> np.ndarray:
    if not isinstance(values, torch.Tensor):
        return np.asarray(values)
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)


def points_and_channels(cloud: Any, names: Sequence[str]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Of what `read_cloud` returns, or of an array whose columns are x, y, z and then these channels."""
    if isinstance(cloud, Cloud):
        if missing := [name for name in names if name not in cloud.channels]:
            raise ValueError(
                f"it has no channel {missing[0]}, only {', '.join(cloud.channels) or 'x, y and z'}"
            )
        points, parts = cloud.points, [cloud.channels[name].reshape(len(cloud.points), -1) for name in names]
    else:
        array, ends = (
            to_array(cloud),
            np.cumsum([3, *(3 if name in VECTOR_CHANNELS else 1 for name in names)]),
        )
        if (
            array.ndim != 2
            or array.dtype.kind not in "fiu"
            or not ends[-1] <= array.shape[1] <= ends[-1] + 13
        ):
            hint = "; videos need video=True, and labels go in pairs: list(zip(clouds, labels))"
            raise ValueError(
                f"expected numbers of shape (points, {ends[-1]}): {', '.join(['x, y, z', *names])}; "
                f"got {array.dtype} {array.shape}{hint if array.ndim == 3 else ''}"
            )
        points, *parts, _ = np.split(array, ends, 1)
    channels = {name: np.nan_to_num(part.astype(np.float32)) for name, part in zip(names, parts, strict=True)}
    return points.astype(np.result_type(points.dtype, np.float32), copy=False), channels


def split_item(item: Any) -> tuple[Any, Any]:
    """The cloud or video, and its label or None. A video of two frames is no such pair."""
    if isinstance(item, tuple) and len(item) == 1:  # as a TensorDataset of clouds alone gives it
        return item[0], None
    if isinstance(item, Cloud) or not isinstance(item, tuple | list) or len(item) != 2:
        return item, None
    content, label = item
    is_frame = isinstance(label, Cloud) or to_array(label).ndim > 1
    return (item, None) if is_frame or not hasattr(content, "__len__") else (content, label)


def _read(content: Any, label: Any, config: DataConfig, video: bool) -> tuple[Sample, int | str | None]:
    values = None if label is None else to_array(label)
    if values is not None and values.dtype.kind == "f" and (np.nan_to_num(values) % 1).any():
        raise ValueError("its labels must be names or whole numbers")
    if values is not None and values.dtype.kind in "fb":
        values = np.nan_to_num(values, nan=NO_LABEL).astype(np.int64)
    if video:
        sample = join_frames((_cloud(frame, None, config) for frame in content), config)
    else:
        sample = _cloud(content, values if values is not None and values.size > 1 else None, config)
        if not sample.stored:
            raise ValueError("it has no finite point")
        sample = sample._replace(sketch=cloud_sketch(sample.points))
    if values is not None and values.size > 1 and video:
        raise ValueError("a video takes one label")
    return sample, values.item() if values is not None and values.size == 1 else None


def _cloud(cloud: Any, labels: np.ndarray | None, config: DataConfig) -> Sample:
    points, channels = points_and_channels(cloud, config.channels)
    if labels is None and config.point_labels and isinstance(cloud, Cloud):
        labels = cloud.channels.get(config.point_labels.lower())
    if labels is not None:
        if labels.shape != (len(points),):
            raise ValueError(f"expected one label, or a whole number for each of {len(points)} points")
        labels = as_labels(labels, "its labels")
    kept = np.isfinite(points).all(1)
    return Sample(
        points[kept],
        int(kept.sum()),
        fields=tuple(cloud.channels if isinstance(cloud, Cloud) else channels),
        channels={name: values[kept] for name, values in channels.items()},
        point_labels=None if labels is None else labels[kept].astype(np.int32).clip(NO_LABEL),
    )


def _number(labels: list[int | str | None], listed: Any) -> tuple[np.ndarray | None, list[str] | None]:
    """Numbers count the collection's `classes` if it has them, as torchvision's datasets do."""

    def name(label: int | str | None) -> str | None:
        if label is None or label == "" or (isinstance(label, int) and label < 0):
            return None
        if isinstance(label, str) or listed is None:
            return str(label)
        if label >= len(listed):
            raise ValueError(f"{NAME} has the label {label}, but only {len(listed)} classes")
        return str(list(listed)[label])

    names = [name(label) for label in labels]
    classes = sorted({name for name in names if name is not None}, key=natural_key)
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(classes)}
    return (np.array([numbers.get(name, NO_LABEL) for name in names]), classes) if classes else (None, None)
