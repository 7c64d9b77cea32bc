"""Neighbour search in large clouds: queries that lie together are compared only with the points near them.

A point's distance to the box around a block of queries is computed by the same rounded steps as its distance
to a query, so it is never the greater, and the result is that of a full scan.
"""

import math

from .arithmetic import sum_of_squares
from .graph import Size, Value, arange, concat, constant, loop, parts_of, where
from .layout import by_axis, finite
from .scanning import Select, nearest

# An estimate of where pruning pays. In ONNX Runtime, its second TopK costs as much as a scan of 1,000 points.
LEAST_QUERIES, LEAST_POINTS = 1024, 4096
_BLOCK = 128  # queries at most
_STRIDE = 8  # every so-many-th point tells how far from a box enough points lie


def _blocks(queries: Value) -> Value:
    """For finite ``queries (D, M)``, the leaves of a k-d tree: ``(blocks, size)``, with each row once.
    The numbers from M on fill them up, and stand for the last row."""
    count, powers = queries.size(1), constant([2**power for power in range(32)])
    levels = (powers * _BLOCK < count).count(0)
    blocks = powers.take(levels)

    def halve(_: Value, rows: Value) -> list[Value]:
        own = queries.take(rows.at_most(count - 1), 1)
        widest = (own.max(2, keep=True) - own.min(2, keep=True)).argmax(0)
        along = own.apply("GatherElements", widest.expand(rows.shape()), axis=0).squeeze(0)
        rows = rows.apply("GatherElements", along.sort()[1], axis=1)
        return [rows.reshape(rows.size(0) * 2, rows.size(1) // 2)]

    return loop(levels, halve, arange(blocks * parts_of(count, blocks)).unsqueeze(0))[0]


def _search_cloud(
    queries: Value, points: Value, dim: int, k: Size, limit: float, select: Select
) -> list[Value]:
    """``queries (D, M)`` are finite, and absent ``points (D, N)`` are inf."""
    count, size = queries.size(1), points.size(1)
    columns = [column.squeeze(0) for column in points.pad(k, math.inf, 1).split(dim, 0)]
    spare = size + arange(k)  # absent points, which fill the slots that are left
    blocks = _blocks(queries)
    by_block = queries.take(blocks.at_most(count - 1), 1).permute(1, 0, 2)
    lows, highs = by_block.min(2, keep=True), by_block.max(2, keep=True)

    def block(number: Value) -> list[Value]:
        own = by_block.take(number).permute(1, 0).split(dim, 1)
        outside = points.at_least(lows.take(number)).at_most(highs.take(number)) - points
        to_box = sum_of_squares(outside.split(dim, 0)).squeeze(0)

        def distances_within(reach: Value | float) -> tuple[Value, Value]:
            rows = concat([(to_box <= reach).nonzero(), spare], 0)
            return sum_of_squares(q - column.take(rows) for q, column in zip(own, columns, strict=True)), rows

        reach: Value | float = limit
        if select is nearest:  # any k points bound the distance of the k-th nearest
            some = to_box.apply("Slice", [0], size.unsqueeze(0), [0], [_STRIDE]).pad(k, math.inf)
            reach = distances_within(some.top(k)[0].max(0))[0].top(k)[0].max(1).max(0).at_most(limit)
        dist2, rows = distances_within(reach)
        dist2, idx = select(dist2, limit, k)
        return [dist2, rows.take(idx)]

    total = blocks.size(0) * blocks.size(1)
    places = arange(total).apply("ScatterElements", blocks.reshape(total), arange(total)).slice(0, count)
    return [slots.reshape(total, k).take(places) for slots in loop(blocks.size(0), block)]


def pruned_scan(query: Value, points: Value, dim: int, k: Size, limit: float, select: Select) -> list[Value]:
    """What ``scan`` gives, for a batch that is not empty."""
    queries, clouds = by_axis(query, 0), by_axis(points, math.inf)
    dist2, idx = loop(
        query.size(0), lambda b: _search_cloud(queries.take(b), clouds.take(b), dim, k, limit, select)
    )
    return [where(finite(query), dist2, math.inf), idx]
