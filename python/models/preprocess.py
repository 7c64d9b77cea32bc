"""From raw clouds of any size, position and unit to the network's input."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

import pointops

from .checks import check_range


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
    """

    num_points: int = 1024
    sampling: Literal["random", "first", "fps"] = "random"
    normalize: Literal["sphere", "dataset", "none"] = "sphere"
    scale: float | None = None

    def __post_init__(self) -> None:
        check_range(self, 2, 65536, fields="num_points", group="preprocess")
        check_range(self, 1e-30, fields="scale", group="preprocess")


def finite(points: Tensor) -> Tensor:
    """(..., 3) -> which rows are present. A reduction over so short an axis would take far longer."""
    x, y, z = points.unbind(-1)
    return (x + y + z).isfinite()


def center(points: Tensor) -> tuple[Tensor, Tensor]:
    """(B, N, 3) with NaN rows for absent points -> the centred clouds and their radii (B, 1, 1)."""
    points = points - points.nanmean(1, keepdim=True)
    return points, points.norm(dim=-1, keepdim=True).nan_to_num().amax(1, keepdim=True)


class Preprocess(nn.Module):
    def __init__(self, config: PreprocessConfig) -> None:
        super().__init__()
        self.config = config

    def forward(self, raw: Tensor, random: bool | None = None) -> Tensor:
        """(B, N, 3) -> float32 (B, num_points, 3). Non-finite rows are absent, so NaN pads a ragged batch.

        With `random` (the default in training mode) the points are a fresh draw in a fresh order. Without,
        they keep their order and depend on nothing but the cloud.
        """
        if raw.ndim != 3 or raw.shape[1] == 0 or raw.shape[2] != 3:
            raise ValueError(f"points must have shape (B, N, 3) with N > 0, got {tuple(raw.shape)}")
        config = self.config
        random = self.training if random is None else random
        points = raw if raw.dtype == torch.float64 else raw.float()
        present = finite(points)
        if config.sampling == "first":
            present = present & (present.cumsum(1) <= config.num_points)
        rows = torch.where(present, torch.arange(raw.shape[1], device=raw.device), -1)
        points = self._normalize(pointops.gather(points, rows, fill=torch.nan)).float()

        # Point-MAE trains on a random 1024 of 1200 farthest points.
        pool = config.num_points * 1200 // 1024 if random else config.num_points
        if config.sampling == "fps" and points.shape[1] > pool:
            chosen = pointops.fps(points, pool).sort(1).values
            points, present = pointops.gather(points, chosen), chosen >= 0
        return pointops.gather(points, self._choose(present, random))

    def _normalize(self, points: Tensor) -> Tensor:
        if self.config.normalize == "none":
            return points
        points, radius = center(points)
        if self.config.normalize == "sphere":
            return points / radius.masked_fill(radius == 0, 1)
        if self.config.scale is None:
            raise ValueError("preprocess.normalize is 'dataset', but preprocess.scale is not set")
        return points / self.config.scale

    def _choose(self, present: Tensor, random: bool) -> Tensor:
        """(B, N) mask -> (B, num_points) indices of present points, none twice before all were used."""
        size, wanted, device = present.shape[1], self.config.num_points, present.device
        if random:
            keys = torch.rand(present.shape, device=device)
        else:  # The i-th present point always has the same key, however the batch is padded.
            fixed = torch.rand(size, generator=torch.Generator().manual_seed(0)).to(device)
            keys = fixed[present.cumsum(1) - 1]
        chosen = keys.masked_fill(~present, 2).topk(min(wanted, size), largest=False).indices
        if not random:
            chosen = (chosen + size * ~present.gather(1, chosen)).sort(1).values % size
        count = present.sum(1, keepdim=True).clamp(min=1)
        return chosen.gather(1, torch.arange(wanted, device=device) % count)
