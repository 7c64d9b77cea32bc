"""What runs from the reader to the loss: points, and whatever belongs to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor

import pointops

NO_LABEL = -1


@dataclass(frozen=True)
class Batch:
    """Clouds, or videos with an axis of frames after the first. Rows that are not finite are absent."""

    points: Tensor  # (B, N, 3) or (B, T, N, 3)
    channels: dict[str, Tensor] = field(default_factory=dict)  # each shaped as `points`, with its own width
    labels: Tensor | None = None  # (B,): the number of each sample's class
    point_labels: Tensor | None = None  # (B, N): each point's own code, or NO_LABEL

    def __len__(self) -> int:
        return len(self.points)

    def joined(self) -> Tensor:
        """(..., 3 + C): each point's coordinates and then its channels, as a backbone takes them."""
        if not self.channels:
            return self.points
        return torch.cat([self.points, *(part.to(self.points.dtype) for part in self.channels.values())], -1)

    def map(self, function: Callable[[Tensor], Tensor]) -> "Batch":
        """Apply to all tensors something that leaves the points as they are, such as a move or a choice of
        samples."""
        labels = None if self.labels is None else function(self.labels)
        return replace(self.map_points(function), labels=labels)

    def map_points(self, function: Callable[[Tensor], Tensor]) -> "Batch":
        """Apply a change of shape or order to all that has a row per point."""
        return Batch(
            function(self.points),
            {name: function(values) for name, values in self.channels.items()},
            self.labels,
            None if self.point_labels is None else function(self.point_labels),
        )

    def take(self, rows: Tensor) -> "Batch":
        """These rows (B, M) of each cloud, where -1 gives an absent point."""
        labels = self.point_labels
        return Batch(
            pointops.gather(self.points, rows, fill=torch.nan),
            {name: pointops.gather(values, rows) for name, values in self.channels.items()},
            self.labels,
            None if labels is None else pointops.gather(labels[..., None], rows, fill=NO_LABEL)[..., 0],
        )

    def chunk(self, count: int) -> list["Batch"]:
        """So many equal parts."""
        size = len(self) // count
        return [self.map(itemgetter(slice(start, start + size))) for start in range(0, count * size, size)]

    def to(self, device: torch.device) -> "Batch":
        return self.map(lambda tensor: tensor.to(device, non_blocking=device.type == "cuda"))


def split_channels(joined: Tensor, widths: dict[str, int]) -> dict[str, Tensor]:
    """Columns (..., C) -> channels by name."""
    return dict(zip(widths, joined.split(list(widths.values()), -1), strict=True)) if widths else {}


def present(points: Tensor) -> Tensor:
    """(..., 3) -> which rows are finite. A reduction over so short an axis would take far longer."""
    x, y, z = points.unbind(-1)
    return (x + y + z).isfinite()


def pad(arrays: Sequence[np.ndarray], fill: float) -> Tensor:
    """Arrays (N_i, ...) -> (B, max N_i, ...), in the widest of their types."""
    dtype = np.result_type(*{array.dtype for array in arrays})
    padded = np.empty((len(arrays), max(1, *map(len, arrays)), *arrays[0].shape[1:]), dtype)
    for row, array in zip(padded, arrays, strict=True):
        row[: len(array)] = array
        row[len(array) :] = fill
    return torch.from_numpy(padded)
