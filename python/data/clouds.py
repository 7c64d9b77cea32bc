"""A dataset: clouds or videos with names and, perhaps, labels; and the clips of videos."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .batching import Batched, pad
from .cache.store import Store
from .config import DataConfig
from .sampling import draw


@dataclass(frozen=True, eq=False)
class Clouds(Batched):
    store: Store
    config: DataConfig
    where: np.ndarray  # (n, 2): which of the store's samples, and which crop of it
    names: np.ndarray
    ids: np.ndarray  # hashes of the points: equal for equal clouds, wherever they are stored
    labels: np.ndarray | None = None  # indices into `classes`; -1 for a sample without one
    classes: list[str] | None = None
    groups: np.ndarray | None = None  # samples with the same number belong on one side of a split
    frames: np.ndarray | None = None  # of each video; None for clouds

    def __len__(self) -> int:
        return len(self.where)

    def subset(self, indices: np.ndarray) -> "Clouds":
        columns = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **{name: column[indices] for name, column in columns.items()})

    def labelled(self) -> "Clouds":
        """Without the unlabelled samples of a partly labelled dataset. One with no labels stays as it is."""
        return self if self.labels is None else self.subset(np.flatnonzero(self.labels >= 0))

    def batch(self, indices: np.ndarray, seed: int | None = None) -> Tensor:
        """(B, N, 3), padded with NaN.

        What is drawn from a large cloud depends only on `seed` and the sample's index, and without a seed
        only on the cloud.
        """
        if self.frames is not None:
            raise ValueError("these samples are videos; take batches from their clips()")
        clouds = []
        for index, (i, crop) in zip(np.asarray(indices).tolist(), self.where[indices].tolist(), strict=True):
            key = (crop,) if seed is None else (seed % 2**64, index % len(self), 1)
            clouds.append(self.store.decode(i, draw(self.store.rows(i)[0], self.config, key)))
        return pad(clouds)

    def clips(self, length: int, frame_step: int = 1, clip_step: int = 1) -> "Clips":
        """Every window of `length` frames, `frame_step` apart, that starts at a multiple of `clip_step`.

        A video too short for one gives a single clip, which repeats its last frame.
        """
        if self.frames is None:
            raise ValueError("only videos have clips, and these samples are clouds")
        if min(length, frame_step, clip_step) < 1:
            raise ValueError(
                f"clip length and steps must be positive, got {length}, {frame_step}, {clip_step}"
            )
        counts = np.maximum(self.frames - 1 - (length - 1) * frame_step, 0) // clip_step + 1
        owner = np.repeat(np.arange(len(self)), counts)
        starts = (np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]) * clip_step
        labels = None if self.labels is None else self.labels[owner]
        return Clips(self, owner, starts, range(0, length * frame_step, frame_step), labels)


@dataclass(frozen=True, eq=False)
class Clips(Batched):
    videos: Clouds
    owner: np.ndarray  # the index of each clip's video
    starts: np.ndarray  # each clip's first frame
    offsets: Sequence[int]  # of a clip's frames from its first
    labels: np.ndarray | None
    _kept: dict[torch.device, Tensor] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.owner)

    @property
    def names(self) -> np.ndarray:
        """The name of each clip's video. The strings are shared, since there may be millions of clips."""
        return self.videos.names.astype(object)[self.owner]

    def batch(self, indices: np.ndarray, seed: int | None = None) -> Tensor:
        """(B, T, N, 3), padded with NaN. Nothing in a clip is random, so `seed` changes nothing."""
        frames = self._decode(self.owner[indices], self._frame_numbers(indices).tolist())
        return frames.unflatten(0, (-1, len(self.offsets)))

    def batches(
        self, batches: Iterable[np.ndarray], device: torch.device, seed: int | None = None
    ) -> Iterator[tuple[Tensor, Tensor | None]]:
        """Clips overlap, and a GPU takes them faster than they are decoded. So it keeps frames that fit."""
        lengths = self._lengths
        if device not in self._kept:
            if lengths.sum() * self.videos.config.frame_points * 12 > spare_bytes(device):
                return super().batches(batches, device, seed)
            self._kept[device] = self._decode(range(len(lengths)), map(range, lengths)).to(device)
        frames, first = self._kept[device], np.cumsum(lengths) - lengths

        def rows(indices: np.ndarray) -> Tensor:
            return torch.from_numpy(first[self.owner[indices], None] + self._frame_numbers(indices))

        return ((frames[chosen], labels) for chosen, labels in self._read_ahead(rows, batches, device))

    @cached_property
    def _lengths(self) -> np.ndarray:
        assert self.videos.frames is not None
        return self.videos.frames.astype(np.int64)

    def _frame_numbers(self, indices: np.ndarray) -> np.ndarray:
        """(B, T), counted within each clip's video."""
        last = self._lengths[self.owner[indices], None] - 1
        return np.minimum(self.starts[indices, None] + np.array(self.offsets), last)

    def _decode(self, videos: Iterable[int], numbers: Iterable[Sequence[int]]) -> Tensor:
        """These frames of these videos, as one padded batch of frames."""
        store, frames = self.videos.store, []
        for video, wanted in zip(videos, numbers, strict=True):
            i = self.videos.where[video, 0]
            frames += [store.decode(i, rows) for rows in store.rows(i, wanted)]
        return pad(frames)


def spare_bytes(device: torch.device) -> int:
    """What a dataset may take of a device's memory. On the CPU, the cache's pages already hold it."""
    return min(torch.cuda.mem_get_info(device)[0] // 8, 2**31) if device.type == "cuda" else 0
