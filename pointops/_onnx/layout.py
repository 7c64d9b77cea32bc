"""Reduces padded and packed batches to one form: ``(B, N, D)`` with NaN, which is absent, as padding."""

import math

from onnxscript import ir

from .graph import INT64, Value, arange, full, where
from .grouping import take_packed_rows


def finite(points: Value, axis: int = -1) -> Value:
    """Which points are present. It keeps the axis of their coordinates."""
    return (points - points).sum(axis, keep=True).equals(0)  # the difference is NaN for either infinity too


def within(lengths: Value, size: Value) -> Value:
    """Which of ``size`` rows are not padding, along a new last axis."""
    return arange(size) < lengths.cast(INT64).unsqueeze(-1)


class Batch:
    """``points`` in that form and in ``dtype``, each cloud's ``lengths``, and the way back."""

    def __init__(self, points: Value, lengths: Value | None, ptr: Value | None, dtype: ir.DataType) -> None:
        dim = points.traced_shape[-1]
        if not isinstance(dim, int):
            raise ValueError("for ONNX, the number of coordinates of a point must be fixed, not dynamic")
        self.dim, self.packed = dim, len(points.traced_shape) == 2
        size = points.traced_shape[-2]
        self.most_rows = size if isinstance(size, int) else math.inf
        self.starts: Value | None = None
        points = points.cast(dtype)
        if ptr is not None:
            ptr = ptr.cast(INT64)
            self.starts = ptr.slice(0, -1)
            lengths = ptr.slice(1, ptr.size(0)) - self.starts
            longest = lengths.max(0).at_least(0)
            rows = where(within(lengths, longest), self.starts.unsqueeze(1) + arange(longest), -1)
            points = take_packed_rows(points, rows, math.nan)
        elif self.packed:
            points = points.unsqueeze(0)
        elif lengths is not None:
            points = where(within(lengths, points.size(1)).unsqueeze(-1), points, math.nan)
        self.points, self._lengths = points, lengths

    @property
    def lengths(self) -> Value:
        if self._lengths is None:
            return full(0, INT64, self.points.size(0)) + self.points.size(1)
        return self._lengths.cast(INT64)

    def indices(self, idx: Value, rank: int = 3) -> Value:
        """Turns per-cloud indices ``(B, ...)`` into the caller's: global rows when packed."""
        if self.starts is None:
            return idx
        return where(idx < 0, -1, idx + self.starts.unsqueeze(*range(1, rank)))

    def rows(self, values: Value) -> Value:
        """Turns per-point results ``(B, N, ...)`` into the caller's layout."""
        if self.starts is None:
            return values.squeeze(0) if self.packed else values
        size = values.size(1)
        flat = values.reshape(values.size(0) * size, values.shape().slice(2, 4))
        return flat.take(within(self.lengths, size).reshape(flat.size(0)).nonzero())


def by_axis(points: Value, absent: float) -> Value:
    """``(B, N, D) -> (B, D, N)``, with all coordinates of absent points replaced."""
    columns = points.permute(0, 2, 1)
    return where(finite(columns, 1), columns, absent)
