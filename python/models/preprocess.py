"""From raw inputs of any size, position and unit to what the network sees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import pointops

from ..data.batch import Batch, pad, present, split_channels
from ..data.checks import bounded, check_bounds
from ..data.collection import points_and_channels
from ..data.dataset import turn_batch
from ..data.sampling import spread
from .placement import Placement, ground, sphere, strays

POOL = 65_536  # in evaluation, so many points stand for a larger cloud
Raw = Tensor | np.ndarray | Batch
Draw = Literal["fixed", "training", "vote"]
Statistics = Mapping[str, Mapping[str, Sequence[float]]]  # each channel's "mean" and "deviation"


@dataclass
class PreprocessConfig:
    """How raw clouds are prepared; stored with the run and applied whenever it is used.

    Args:
        num_points: Points that the network sees. Smaller clouds repeat theirs.
        sampling: Which points of a larger cloud are taken: random ones, the first, or the farthest apart.
            A video's frames always give random ones.
        normalize: Centre each cloud and fit it to the unit sphere, centre it and divide by one scale for
            the whole dataset, or leave it as it is.
        scale: The divisor for `dataset`. By default it is measured on the training data.
        strays: Leave out a few points that lie far outside all others, before normalising.
    """

    num_points: int = bounded(1024, 2, POOL)
    sampling: Literal["random", "first", "fps"] = "random"
    normalize: Literal["sphere", "dataset", "none"] = "sphere"
    scale: float | None = bounded(None, 1e-30)
    strays: Literal["drop", "keep"] = "drop"

    def __post_init__(self) -> None:
        check_bounds(self, "preprocess")


class Preprocess(nn.Module):
    """For clouds. With a `column_radius` they are crops of a scene, and keep their size and height.

    `up` is the vertical axis of the caller's clouds, if the network has learned another, `network_up`.
    """

    axes: tuple[str, ...] = ("B", "N")
    mean: Tensor
    deviation: Tensor
    keys: Tensor

    def __init__(
        self,
        config: PreprocessConfig,
        channels: Statistics | None = None,
        column_radius: float | None = None,
        up: str | None = None,
        network_up: str = "z",
    ) -> None:
        super().__init__()
        self.config, self.statistics, self.column_radius = config, dict(channels or {}), column_radius
        self.up, self.network_up = up, network_up
        self.widths = {name: len(values["mean"]) for name, values in self.statistics.items()}
        for name in ("mean", "deviation"):
            columns = [value for values in self.statistics.values() for value in values[name]]
            self.register_buffer(name, torch.tensor(columns, dtype=torch.float32), persistent=False)
        # What is random in evaluation is drawn here, once: a generator in `forward` would be exported too.
        self.register_buffer("keys", self._fixed_draw(torch.Generator().manual_seed(0)), persistent=False)

    @property
    def keeps_size(self) -> bool:
        """Whether the result depends on the unit of length."""
        return self.column_radius is not None or self.config.normalize != "sphere"

    def forward(self, raw: Any, random: bool | None = None) -> Tensor:
        """What `read` takes -> float32 (B, num_points, 3 + C).

        With `random` (the default in training mode) the points are a fresh draw in a fresh order. Without,
        they keep their order and depend on nothing but the cloud.
        """
        random = self.training if random is None else random
        return self.prepare(self.read(raw), "training" if random else "fixed")[0].joined()

    def read(self, raw: Any) -> Batch:
        """A tensor or array (B, N, 3 + C), a list of clouds, or a `Batch` -> a batch on this module's device.

        Rows that are not finite are absent, so NaN pads a ragged batch.
        """
        if isinstance(raw, Batch):
            if missing := [name for name in self.widths if name not in raw.channels]:
                raise ValueError(f"the model needs the channel {missing[0]}")
            return replace(raw, channels={name: raw.channels[name] for name in self.widths})
        if isinstance(raw, list | tuple) and len(self.axes) == 2 and len(raw):
            parts = [points_and_channels(cloud, list(self.widths)) for cloud in raw]
            raw = pad([np.hstack([points, *channels.values()]) for points, channels in parts], np.nan)
        if not isinstance(raw, Tensor):
            raw = torch.from_numpy(np.array(raw))
        width = 3 + sum(self.widths.values())
        if raw.ndim != len(self.axes) + 1 or raw.shape[-1] != width or any(size == 0 for size in raw.shape):
            columns = f", with the columns x, y, z, {', '.join(self.widths)}" if self.widths else ""
            raise ValueError(
                f"the input must have shape ({', '.join(self.axes)}, {width}){columns}, and no empty axis; "
                f"got {tuple(raw.shape)}"
            )
        raw = raw.to(self.mean.device, torch.float64 if raw.dtype == torch.float64 else torch.float32)
        batch = Batch(raw[..., :3], split_channels(raw[..., 3:], self.widths))
        return turn_batch(batch, self.up, self.network_up) if self.up else batch

    def prepare(self, raw: Batch, draw: Draw, count: int | None = None) -> tuple[Batch, Placement]:
        """The network's input, and where it was. With a `count`, so many points and no repeats."""
        config, wanted = self.config, count or self.config.num_points
        # Point-MAE trains and votes on a random 1024 of 1200 farthest points.
        pool = wanted if draw == "fixed" else wanted * 1200 // 1024
        if draw != "training":
            raw = raw.take(_pool_rows(present(raw.points)))
        kept = present(raw.points)
        if config.sampling == "first":
            kept = kept & (kept.cumsum(1) <= (pool if draw == "vote" else wanted))
        raw = replace(raw, points=raw.points.masked_fill(~kept[..., None], torch.nan))
        if self._drops_strays:
            raw = replace(raw, points=raw.points.masked_fill(strays(raw.points)[..., None], torch.nan))
        placement = self._place(raw.points)
        batch = self.normalize(raw, placement)
        if config.sampling == "fps" and (draw == "fixed" or batch.points.shape[1] > pool):
            lengths = torch.full_like(kept[:, 0], kept.shape[1], dtype=torch.int64)
            batch = batch.take(pointops.fps(batch.points, pool, lengths=lengths).sort(1).values)
        rows = self.choose(present(batch.points), wanted, random=draw != "fixed", repeat=count is None)
        return batch.take(rows), placement

    def normalize(self, raw: Batch, placement: Placement) -> Batch:
        """Any points of the raw inputs, in the network's coordinates and with standardised channels."""
        points = (raw.points.flatten(1, -2) - placement.origin) / placement.unit
        batch = replace(raw, points=points.float().view(raw.points.shape))
        if not self.widths:
            return batch
        channels = torch.cat([raw.channels[name] for name in self.widths], -1).nan_to_num()
        return replace(
            batch, channels=split_channels(((channels - self.mean) / self.deviation).float(), self.widths)
        )

    def radius(self, raw: Batch) -> Tensor:
        """(B, 1): each raw input's radius, in its own unit."""
        points = raw.points.flatten(1, -2).double()
        if self.config.strays == "drop":
            points = points.masked_fill(strays(points)[..., None], torch.nan)
        return sphere(points).unit[:, 0]

    def choose(self, kept: Tensor, wanted: int, *, random: bool, repeat: bool) -> Tensor:
        """(B, N) mask -> (B, wanted) rows of kept points. After all were used, they repeat or are -1."""
        size, device = kept.shape[1], kept.device
        # Unless it is random, the i-th kept point always has the same key, however the batch is padded.
        keys = torch.rand(kept.shape, device=device) if random else self.keys[kept.cumsum(1) - 1]
        keys, rows = F.pad(keys.masked_fill(~kept, 2), (0, wanted), value=2).topk(wanted, largest=False)
        if not random:
            rows = rows.masked_fill(keys > 1, size).sort(1).values
        count, slots = kept.sum(1, keepdim=True), torch.arange(wanted, device=device)
        rows = rows.masked_fill(slots >= count, -1)
        return rows.gather(1, slots % count.clamp(min=1)) if repeat else rows

    @property
    def _drops_strays(self) -> bool:
        config = self.config
        return config.strays == "drop" and config.normalize != "none" and self.column_radius is None

    def _fixed_draw(self, generator: torch.Generator) -> Tensor:
        return torch.rand(POOL, generator=generator)

    def _place(self, points: Tensor) -> Placement:
        config, one = self.config, torch.ones_like(points[:, :1, :1])
        if self.column_radius is not None:
            return Placement(ground(points), one * self.column_radius)
        if config.normalize == "none":
            return Placement(torch.zeros_like(points[:, :1]), one)
        origin, radius = sphere(points)
        if config.normalize == "sphere":
            return Placement(origin, radius.masked_fill(radius == 0, 1))
        if config.scale is None:
            raise ValueError("preprocess.normalize is 'dataset', but preprocess.scale is not set")
        return Placement(origin, one * config.scale)


class ClipPreprocess(Preprocess):
    """For clips (B, T, N, 3 + C), which are normalised clip by clip.

    `frame_points` is how many points the cache keeps of a frame. Choosing among those same points makes a
    full frame give the answer that its cached form gives.
    """

    axes = ("B", "T", "N")

    def __init__(
        self,
        config: PreprocessConfig,
        channels: Statistics | None = None,
        frame_points: int | None = None,
        up: str | None = None,
        network_up: str = "z",
    ) -> None:
        super().__init__(config, channels, None, up, network_up)
        self.frame_points = frame_points

    def prepare(self, raw: Batch, draw: Draw, count: int | None = None) -> tuple[Batch, Placement]:
        """An empty frame shows the last frame before it that has points, or else the first. Points come in a
        shuffled order, since a ball keeps its first points and scans have an order."""
        (clips, length, size, _), wanted = raw.points.shape, self.config.num_points
        ranks = present(raw.points).cumsum(-1, dtype=torch.int32)  # (B, T, N)
        totals = ranks[..., -1:]
        counts = totals.clamp(max=self.frame_points) if self.frame_points else totals

        # Evenly spaced ranks from a random start: no point twice before all were used.
        spots = self.keys
        if draw != "fixed":
            spots = torch.randperm(wanted, device=ranks.device) / wanted
            spots = spots + torch.rand(counts.shape, device=ranks.device)
        chosen = (spots * counts).long() % counts.clamp(min=1)
        if self.frame_points:
            chosen = torch.where(totals > counts, spread(chosen, totals.long(), self.frame_points), chosen)
        frames = torch.arange(length, device=ranks.device)
        rows = torch.searchsorted(ranks, chosen.int() + 1).clamp(max=size - 1) + frames[:, None] * size

        filled = totals[..., 0] > 0
        latest = (frames * filled[:, None] * (frames <= frames[:, None])).amax(2)  # ONNX has no cummax
        shown = torch.maximum(latest, filled.int().argmax(1, keepdim=True))
        batch = raw.map_points(lambda values: values.flatten(1, 2)).take(
            pointops.gather(rows, shown).flatten(1)
        )
        batch = replace(batch, points=batch.points.masked_fill(~filled.any(1)[:, None, None], 0))
        if self._drops_strays:
            batch = batch.take(_without(strays(batch.points).view(clips, length, wanted)))
        placement = self._place(batch.points)
        batch = self.normalize(batch, placement)
        return batch.map_points(lambda values: values.unflatten(1, (length, wanted))), placement

    def _fixed_draw(self, generator: torch.Generator) -> Tensor:
        return torch.randperm(self.config.num_points, generator=generator) / self.config.num_points


def _pool_rows(kept: Tensor) -> Tensor:
    """(B, N) mask -> the rows of the kept points, then -1; of more than POOL, that many."""
    ranks = kept.cumsum(1)
    total, slots = ranks[:, -1:], torch.arange(torch.sym_min(kept.shape[1], POOL), device=kept.device)
    rows = torch.searchsorted(ranks, torch.where(total > POOL, spread(slots, total, POOL), slots) + 1)
    return rows.masked_fill(slots >= total, -1)


def _without(stray: Tensor) -> Tensor:
    """(B, T, N) mask -> rows (B, T N) in which its frame's first sound point stands in for each stray."""
    _, length, size = stray.shape
    slots = torch.arange(size, device=stray.device)
    rows = torch.where(stray, stray.int().argmin(2, keepdim=True), slots)
    return (rows + torch.arange(length, device=stray.device)[:, None] * size).flatten(1)
