"""A dataset: clouds or videos with names and, perhaps, labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from .batch import NO_LABEL, Batch, pad, split_channels
from .cache.rows import Rows, decode
from .cache.store import Store
from .config import DataConfig
from .identity import copy_keys
from .inputs import Inputs, Loadable
from .video.clips import ClipConfig, Clips

AXES = "xyz"
MAX_POINT_CLASSES = 1000


@dataclass(frozen=True, eq=False)
class Clouds(Loadable):
    """Samples that are clouds. Each array has a row per sample."""

    store: Store
    config: DataConfig
    where: np.ndarray  # which of the store's samples
    names: np.ndarray
    splits: np.ndarray  # train, val, test, or "" in data without splits
    axes: np.ndarray  # the axis that is up in the file, or "" if that is not known
    labels: np.ndarray | None = None  # indices into `classes`, or NO_LABEL
    classes: list[str] | None = None
    groups: np.ndarray | None = None  # samples with the same number belong on one side of a split
    up: str | None = None  # samples whose own axis is known are turned so that this one is up
    scenes: bool | None = None  # whether they are scenes and not objects, if a benchmark says so
    point_classes: dict[int, str] | None = None  # a benchmark's names for the points' labels

    noun = "clouds"

    def __len__(self) -> int:
        return len(self.where)

    @property
    def identities(self) -> np.ndarray:
        """What recognises each sample in another file: see identity.py."""
        return self.store.records["identity"][self.where]

    @property
    def copies(self) -> list[np.ndarray]:
        """Samples with the same number in one of these arrays are copies of each other."""
        return copy_keys(self.identities)

    @property
    def ties(self) -> list[np.ndarray]:
        """Likewise for copies and for groups, neither of which a split may part."""
        return self.copies if self.groups is None else [*self.copies, self.groups]

    @property
    def sizes(self) -> np.ndarray:
        """Each sample's number of points."""
        return self.store.records["rows"][self.where]

    @property
    def padded_sizes(self) -> np.ndarray:
        """The rows that each sample takes in a batch, at most."""
        return self.sizes

    @property
    def has_point_labels(self) -> bool:
        return bool(self.store.records["labelled"][self.where].any())

    def subset(self, indices: np.ndarray) -> "Clouds":
        columns = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **{name: column[indices] for name, column in columns.items()})

    def labelled(self) -> "Clouds":
        """Without the unlabelled samples of a partly labelled dataset. One with no labels stays as it is."""
        return self if self.labels is None else self.subset(np.flatnonzero(self.labels >= 0))

    def numbered_as(self, classes: list[str]) -> "Clouds":
        """With the labels counting these classes. Samples of any other class have none."""
        if self.labels is None or self.classes is None:
            return self
        numbers = {name: number for number, name in enumerate(classes)}
        table = np.array([*(numbers.get(name, NO_LABEL) for name in self.classes), NO_LABEL])
        return replace(self, labels=table[self.labels], classes=classes)

    def point_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """The point labels that occur and are not ignored (K,), and each sample's count of each (n, K)."""
        sample, code, count = self.store.index.tally.T
        used = (code >= 0) & ~np.isin(code, self.config.ignore_labels or []) & np.isin(sample, self.where)
        codes, column = np.unique(code[used], return_inverse=True)
        if len(codes) > MAX_POINT_CLASSES:
            raise ValueError(
                f"the points have {len(codes):,} different labels, and the limit is {MAX_POINT_CLASSES:,}; "
                f"does --point_labels {self.config.point_labels} hold classes?"
            )
        counts = np.zeros((len(self.store.records), len(codes)), np.int64)
        counts[sample[used], column] = count[used]
        return codes, counts[self.where]

    def rows(self, index: int, frames: Sequence[int] = (0,)) -> list[Rows]:
        """A sample's frames as they lie in the cache. Choose among their rows, then `assemble` them."""
        return self.store.rows(self.where[index], frames)

    def plan(self, index: int) -> np.ndarray:
        """(N, 2): a view of a cloud's two horizontal coordinates, in the file's unit."""
        points = self.rows(index)[0].points
        return {"x": points[:, 1:], "y": points[:, ::2]}.get(str(self.axes[index]), points[:, :2])

    def assemble(self, owners: np.ndarray, parts: Sequence[Rows]) -> Batch:
        """One padded batch from rows of these samples."""
        records, widths = self.store.records, self.store.index.widths
        points = [decode(part.points, records[i]) for part, i in zip(parts, self.where[owners], strict=True)]
        batch = Batch(
            pad(points, np.nan), labels=None if self.labels is None else torch.tensor(self.labels[owners])
        )
        if widths:
            channels = pad([part.channels for part in parts if part.channels is not None], 0)
            batch = replace(batch, channels=split_channels(channels, widths))
        if any(part.labels is not None for part in parts):
            none = np.zeros(0, np.int32)
            labels = pad([none if part.labels is None else part.labels for part in parts], NO_LABEL).long()
            labels = torch.nn.functional.pad(
                labels, (0, batch.points.shape[1] - labels.shape[1]), value=NO_LABEL
            )
            ignored = torch.isin(labels, torch.tensor(self.config.ignore_labels or [], dtype=torch.int64))
            batch = replace(batch, point_labels=labels.masked_fill(ignored, NO_LABEL))
        return adjust(batch, self.config.scale, self.axes[owners].tolist(), self.up)

    def batch(self, indices: np.ndarray) -> Batch:
        """These samples, whole."""
        return self.assemble(indices, [self.rows(index)[0] for index in indices])


class Videos(Clouds):
    """Samples that are videos."""

    noun = "videos"

    @property
    def frames(self) -> np.ndarray:
        return self.store.records["frames"][self.where]

    @property
    def padded_sizes(self) -> np.ndarray:
        return self.frames * self.config.frame_points

    def batch(self, indices: np.ndarray) -> Batch:
        """These videos, whole; shorter ones are padded with empty frames."""
        lengths = self.store.records["frames"][self.where[indices]]
        parts = []
        for index, length in zip(indices, lengths, strict=True):
            frames = self.rows(index, range(length))
            parts += frames + [frames[0].take(slice(0))] * (lengths.max() - length)
        return self.assemble_frames(indices, parts)

    def assemble_frames(self, owners: np.ndarray, frames: Sequence[Rows]) -> Batch:
        """As `assemble`, with equally many frames of each owner."""
        length = len(frames) // len(owners)
        batch = self.assemble(np.repeat(owners, length), frames)
        labels = None if batch.labels is None else batch.labels[::length]
        return replace(batch.map_points(lambda values: values.unflatten(0, (-1, length))), labels=labels)

    def clips(self, length: int, frame_step: int = 1, clip_step: int = 1) -> Inputs:
        """Every window of `length` frames, `frame_step` apart, that starts at a multiple of `clip_step`."""
        return Clips(ClipConfig(length, frame_step, clip_step)).inputs(self)


def adjust(batch: Batch, scale: float | None, axes: list[str], up: str | None) -> Batch:
    """In a run's unit, and with each cloud's own up axis, where that is known, turned to `up`."""
    if scale:
        batch = replace(batch, points=batch.points * scale)
    for axis in set(axes) - {"", up} if up else ():
        chosen = torch.tensor([own == axis for own in axes], device=batch.points.device)[:, None, None]
        batch = turn_batch(batch, axis, str(up), chosen)
    return batch


def turn_batch(batch: Batch, up: str, new_up: str, chosen: torch.Tensor | None = None) -> Batch:
    """Turn the points and normals of all clouds, or of the chosen ones (B, 1, 1)."""

    def turned(vectors: torch.Tensor) -> torch.Tensor:
        result = turn(vectors, up, new_up)
        return result if chosen is None else torch.where(chosen, result, vectors)

    normals = {"normal": turned(batch.channels["normal"])} if "normal" in batch.channels else {}
    return replace(batch, points=turned(batch.points), channels=batch.channels | normals)


def turn(vectors: torch.Tensor, up: str, new_up: str) -> torch.Tensor:
    """A quarter turn of (..., 3) that takes the axis `up` to `new_up`."""
    old, new = AXES.index(up), AXES.index(new_up)
    turned = vectors.clone()
    turned[..., new], turned[..., old] = vectors[..., old], -vectors[..., new]
    return turned
