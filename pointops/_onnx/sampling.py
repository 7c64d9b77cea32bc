"""Farthest point sampling as a loop, and the patches around its samples."""

import math

from .arithmetic import sum_of_squares
from .graph import INT64, Size, Value, arange, compute_type, constant, full, loop, where
from .grouping import offsets_from, take_rows
from .layout import Batch, finite, within
from .neighbors import search_few


def sample(points: Value, dim: int, k: Size, start: Size = 0) -> Value:
    """``(B, k)`` indices into ``points (B, N, D)``. ``start`` is one number, or ``(B, 1, 1)``."""
    columns = points.permute(0, 2, 1).pad(1, math.nan, 2)  # so that an empty cloud has a row to pick
    present = finite(columns, 1)
    columns = where(present, columns, 0)
    batch, used = points.size(0), constant(-1, points.dtype)
    used_column = full(-1, points.dtype, batch, 1, 1)

    # gap (B, 1, N) is each point's squared distance to the nearest sample, or -1 once it cannot be picked.
    def step(_: Value, gap: Value, pick: Value) -> list[Value]:
        center = columns.apply("GatherElements", pick.apply("Expand", [1, dim, 1]), axis=2)
        gap = gap.at_most(sum_of_squares((columns - center).split(dim, 1)))
        gap = gap.apply("ScatterElements", pick, used_column, axis=2)
        return [gap, gap.argmax(2), pick]

    is_start = arange(columns.size(2)).equals(start).cast(points.dtype)
    steps = constant(k).at_least(1)
    picks = loop(steps, step, where(present, math.inf, used), where(present, is_start, used).argmax(2))[2]
    idx = picks.reshape(steps, batch).permute(1, 0).slice(0, k, 1)
    return where(arange(k) < present.count(2), idx, -1)


def _sample(clouds: Batch, k: Size, start: Size, starts: Value | None) -> Value:
    return sample(
        clouds.points, clouds.dim, k, start if starts is None else starts.cast(INT64).unsqueeze(1, 2)
    )


def fps(
    points: Value,
    k: Size,
    start: Size,
    starts: Value | None,
    counts: Value | None,
    lengths: Value | None,
    ptr: Value | None,
) -> Value:
    clouds = Batch(points, lengths, ptr, compute_type(points))
    idx = _sample(clouds, k, start, starts)
    if counts is not None:
        idx = where(within(counts, constant(k)), idx, -1)
    return clouds.indices(idx, rank=2)


def patchify(
    points: Value,
    num_patches: Size,
    patch_size: Size,
    start: Size,
    starts: Value | None,
    lengths: Value | None,
    ptr: Value | None,
) -> list[Value]:
    clouds = Batch(points, lengths, ptr, compute_type(points))
    picks = _sample(clouds, num_patches, start, starts)
    centers = take_rows(clouds.points, picks, math.nan)
    idx = search_few(centers, clouds.points, clouds.dim, patch_size)[1]
    offsets = offsets_from(centers, take_rows(clouds.points, idx), idx)
    return [
        centers.cast(points.dtype),
        offsets.cast(points.dtype),
        clouds.indices(idx),
        clouds.indices(picks, rank=2),
    ]
