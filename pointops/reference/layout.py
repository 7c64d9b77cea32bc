"""Reduces padded and packed batches to one form: ``(B, N, D)`` with NaN, which is absent, as padding."""

import torch
from torch import Tensor

from .grouping import gather


class Batch:
    """``points`` in that form, ``inside (B, N)`` marking the rows that are not padding, and the way back."""

    def __init__(self, points: Tensor, lengths: Tensor | None, ptr: Tensor | None) -> None:
        self.packed = points.ndim == 2
        self.starts = None
        if ptr is not None:
            self.starts, lengths = ptr[:-1], ptr.diff()
            slots = torch.arange(max(lengths.tolist(), default=0), device=points.device)
            self.inside = slots < lengths[:, None]
            self.points = gather(points, self.indices(torch.where(self.inside, slots, -1)), fill=torch.nan)
            return
        self.points = points[None] if self.packed else points
        if lengths is None:
            self.inside = torch.ones(self.points.shape[:2], dtype=torch.bool, device=points.device)
        else:
            self.inside = torch.arange(self.points.shape[1], device=points.device) < lengths[:, None]
            self.points = torch.where(self.inside[..., None], self.points, torch.nan)

    def indices(self, idx: Tensor) -> Tensor:
        """Turns per-cloud indices ``(B, ...)`` into the caller's: global rows when packed."""
        if self.starts is None:
            return idx
        return torch.where(idx < 0, -1, idx + self.starts.reshape(-1, *[1] * (idx.ndim - 1)))

    def rows(self, values: Tensor) -> Tensor:
        """Turns per-point results ``(B, N, ...)`` into the caller's layout."""
        return values[self.inside] if self.packed else values
