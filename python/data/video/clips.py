"""A video's clips."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ..batch import Batch, present
from ..cache.rows import Rows
from ..checks import bounded, check_bounds
from ..inputs import Cutting, Draw, Inputs, PerInput, Samples

CLIPS_AT_ONCE = 32


@dataclass
class ClipConfig:
    """How videos are cut into clips. A video's score is the mean over its clips.

    Args:
        frames: Frames per clip. A shorter video repeats its last.
        frame_step: Take every so-many-th frame.
        step: Frames between the starts of two clips.
    """

    frames: int = bounded(16, 1, 1024)
    frame_step: int = bounded(1, 1, 1024)
    step: int = bounded(1, 1, 1024)

    def __post_init__(self) -> None:
        check_bounds(self, "clips")


class VideoSamples(Samples, Protocol):
    @property
    def frames(self) -> np.ndarray: ...

    @property
    def labels(self) -> np.ndarray | None: ...

    def assemble_frames(self, owners: np.ndarray, frames: Sequence[Rows]) -> Batch: ...


class Clips(Cutting):
    """Every window that fits. A video too short for one gives a single clip, which repeats its last frame."""

    noun = "clips"

    def __init__(self, config: ClipConfig) -> None:
        self.config, self.frames = config, config.frames

    def counts(self, lengths: Tensor) -> Tensor:
        config = self.config
        return (lengths - 1 - (config.frames - 1) * config.frame_step).clamp(min=0) // config.step + 1

    def frames_of(self, numbers: Tensor, lengths: Tensor) -> Tensor:
        """Clips (...) of videos of such lengths (...) -> their frames (..., T)."""
        offsets = torch.arange(self.config.frames, device=numbers.device) * self.config.frame_step
        return torch.minimum(numbers[..., None] * self.config.step + offsets, lengths[..., None] - 1)

    def inputs(self, samples: VideoSamples) -> Inputs:
        return ClipInputs(self, samples)

    def map(self, function: PerInput, samples: Batch) -> tuple[Tensor, Tensor]:
        """Empty frames at the end of a video are padding."""
        (count, longest), device = samples.points.shape[:2], samples.points.device
        filled = present(samples.points).any(2)
        lengths = (filled * torch.arange(1, longest + 1, device=device)).amax(1, keepdim=True).clamp(min=1)
        config = self.config
        most = max(longest - 1 - (config.frames - 1) * config.frame_step, 0) // config.step + 1
        numbers = torch.arange(most, device=device)[None]
        # While a model is exported, the number of videos is a symbol and must decide nothing.
        at_once = max(1, CLIPS_AT_ONCE // count) if isinstance(count, int) else 1
        results = []
        for some in numbers.split(at_once, 1):
            clips = replace(samples, labels=None).map_points(partial(_cut, self.frames_of(some, lengths)))
            results.append(function(clips).unflatten(0, (count, some.shape[1])))
        counts = self.counts(lengths)
        return torch.cat(results, 1), (numbers < counts) / counts


def _cut(frames: Tensor, videos: Tensor) -> Tensor:
    """Frames (B, W, T) of videos (B, longest, ...) -> clips (B W, T, ...)."""
    return videos[torch.arange(frames.shape[0], device=frames.device)[:, None, None], frames].flatten(0, 1)


class ClipInputs(Inputs):
    def __init__(self, clips: Clips, videos: VideoSamples) -> None:
        self.clips, self.videos, self.lengths = clips, videos, torch.tensor(videos.frames)
        super().__init__(clips.counts(self.lengths).numpy(), self._decode)
        self._kept: dict[torch.device, Batch] = {}

    def batches(self, draws: Iterable[Draw], device: torch.device) -> Iterator[Batch]:
        """Clips overlap, and a GPU takes them faster than they are decoded. So it keeps frames that fit."""
        if device not in self._kept:
            videos, lengths = self.videos, self.lengths.tolist()
            point_bytes = self.batch(np.arange(1)).joined()[0, 0, 0].nbytes
            if sum(lengths) * videos.config.frame_points * point_bytes > spare_bytes(device):
                return super().batches(draws, device)
            frames = [
                rows for video, length in enumerate(lengths) for rows in videos.rows(video, range(length))
            ]
            self._kept[device] = videos.assemble(np.repeat(np.arange(len(videos)), lengths), frames).to(
                device
            )
        return map(partial(self._from_kept, self._kept[device]), draws)

    def _frames(self, indices: np.ndarray) -> Tensor:
        return self.clips.frames_of(torch.tensor(self.number[indices]), self.lengths[self.owner[indices]])

    def _decode(self, _: Inputs, indices: np.ndarray, seed: int | None) -> Batch:
        owners, frames = self.owner[indices], []
        for owner, wanted in zip(owners, self._frames(indices).tolist(), strict=True):
            frames += self.videos.rows(owner, wanted)
        return self.videos.assemble_frames(owners, frames)

    def _from_kept(self, kept: Batch, draw: Draw) -> Batch:
        indices, device = draw[0], kept.points.device
        first = (self.lengths.cumsum(0) - self.lengths)[self.owner[indices]]
        rows = first[:, None] + self._frames(indices)
        rows = (rows.pin_memory() if device.type == "cuda" else rows).to(device, non_blocking=True)
        labels = None if kept.labels is None else kept.labels[rows[:, 0]]
        return replace(kept.map_points(lambda values: values[rows]), labels=labels)


def spare_bytes(device: torch.device) -> int:
    """What a dataset may take of a device's memory. On the CPU, the cache's pages already hold it."""
    return min(torch.cuda.mem_get_info(device)[0] // 8, 2**31) if device.type == "cuda" else 0
