"""Neighbourhoods that run through the frames of a point-cloud video."""

import math

from .graph import INT64, Size, Value, arange, compute_type, concat, constant, full, loop, where
from .grouping import offsets_from, take_packed_rows, take_rows, with_spare_row
from .layout import within
from .neighbors import repeat_first, search_few
from .sampling import sample
from .scanning import first


def tube_query(
    video: Value,
    anchors: Value | None,
    lengths: Value | None,
    radius: float,
    k: Size,
    spatial_stride: int | None,
    kernel: int,
    stride: int,
    before: int,
    after: int,
    pad_mode: str,
) -> list[Value]:
    batch, length, size = (video.size(axis) for axis in range(3))
    steps = (length + (before + after - kernel)) // stride + 1
    frames = (arange(steps) * stride - before).unsqueeze(1) + arange(kernel)
    nearest = frames.at_least(0).at_most(length - 1)
    frames = nearest if pad_mode == "replicate" else where(frames.equals(nearest), frames, -1)
    points = video.cast(compute_type(video, anchors))
    if lengths is not None:
        points = where(within(lengths, size).unsqueeze(-1), points, math.nan)
    taps = points.pad(1, math.nan, 1).take(frames, 1)  # (B, T', kernel, N, 3); frame -1 is the empty one

    if anchors is None:
        count = size // spatial_stride
        middles = taps.take(kernel // 2, 2).reshape(batch * steps, size, 3)
        picks = sample(middles, 3, count)
        anchors = take_rows(middles, picks, math.nan).reshape(batch, steps, count, 3)
        sampled = anchors.cast(video.dtype)
    else:
        count, sampled, picks = anchors.size(2), constant([], video.dtype), constant([])
    balls = batch * steps * kernel
    queries = anchors.cast(points.dtype).unsqueeze(2).expand(kernel, 1, 1).reshape(balls, count, 3)
    idx = search_few(queries, taps.reshape(balls, size, 3), 3, k, radius * radius, first)[1]
    return [sampled, repeat_first(idx, idx).reshape(batch, steps, kernel, count, k), frames, picks]


def _end_to_end(video: Value) -> Value:
    return video.reshape(video.size(0) * video.size(1) * video.size(2), video.size(3))


def _rows(video: Value, idx: Value, frames: Value) -> Value:
    """The tubes' indices into all the videos' frames laid end to end."""
    idx, frames = idx.cast(INT64), frames.cast(INT64).unsqueeze(2, 3)
    starts = ((arange(video.size(0)) * video.size(1)).unsqueeze(1, 2, 3, 4) + frames) * video.size(2)
    return where((idx < 0) | (frames < 0), -1, starts + idx)


def _offsets(video: Value, anchors: Value, rows: Value) -> Value:
    return offsets_from(anchors.unsqueeze(2), take_packed_rows(_end_to_end(video), rows), rows)


def tube_group(video: Value, anchors: Value, features: Value | None, idx: Value, frames: Value) -> Value:
    rows, kernel, dtype = _rows(video, idx, frames), frames.size(1), compute_type(video, anchors, features)
    dt = where(rows < 0, 0, (arange(kernel) - kernel // 2).unsqueeze(1, 2))
    parts = [_offsets(video.cast(dtype), anchors.cast(dtype), rows), dt.unsqueeze(-1)]
    if features is not None:
        parts.append(take_packed_rows(_end_to_end(features), rows))
    return concat([part.cast((features or video).dtype) for part in parts], -1)


def tube_aggregate(
    video: Value,
    anchors: Value,
    weight: Value,
    features: Value | None,
    idx: Value,
    frames: Value,
    combine: str,
    pool: str,
) -> Value:
    """A loop over the slots of all balls, so that no value is stored per neighbour and channel."""
    rows, dtype = _rows(video, idx, frames), compute_type(video, anchors, weight, features)
    if pool == "max":  # a missing slot repeats a real one of its ball, which leaves the maximum as it is
        rows = where(rows < 0, rows.max(-1, keep=True), rows)
    offsets = _offsets(video.cast(dtype), anchors.cast(dtype), rows)
    by_slot, offsets = rows.permute(4, 0, 1, 3, 2), offsets.permute(4, 0, 1, 3, 2, 5)
    mapping = weight.cast(dtype).permute(1, 0)
    table = None if features is None else with_spare_row(_end_to_end(features).cast(dtype), 0, 0)

    def add_slot(slot: Value, pooled: Value) -> list[Value]:
        values = offsets.take(slot) @ mapping
        if table is not None:
            gathered = table.take(by_slot.take(slot))
            values = values * gathered if combine == "mul" else values + gathered
        return [pooled.at_least(values) if pool == "max" else pooled + values]

    nothing = full(-math.inf if pool == "max" else 0, dtype, by_slot.shape().slice(1, 5), weight.size(0))
    (pooled,) = loop(by_slot.size(0), add_slot, nothing)
    if pool == "mean":
        pooled = pooled / (by_slot >= 0).count(0).at_least(1).cast(dtype).unsqueeze(-1)
    return pooled.cast((features or weight).dtype)
