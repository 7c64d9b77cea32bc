"""Neighbour search by comparing all pairs, a block of queries at a time."""

import math
from collections.abc import Callable

from .arithmetic import sum_of_squares
from .graph import FLOAT, Size, Value, constant, loop, parts_of
from .layout import by_axis

PAIRS = 2**16  # compared at a time: few enough for a CPU's cache

# Squared distances (..., N), a limit and k -> the chosen distances and their indices. Where too few lie below
# the limit, the last slots hold others.
Select = Callable[[Value, float, Size], list[Value]]


def nearest(dist2: Value, limit: float, k: Size) -> list[Value]:
    return dist2.top(k)


def first(dist2: Value, limit: float, k: Size) -> list[Value]:
    idx = (dist2 < limit).cast(FLOAT).top(k, largest=True)[1]
    return [dist2.apply("GatherElements", idx, axis=-1), idx]


def scan(query: Value, points: Value, dim: int, k: Size, limit: float, select: Select) -> list[Value]:
    """For ``query (B, M, D)``, the slots ``(B, M, k)`` of the ``points (B, N, D)`` that ``select`` picks."""
    batch, count = query.size(0), query.size(1)
    # Absent queries and points lie at opposite infinities, so their distances are inf and never NaN.
    missing = (constant(k) - points.size(1)).at_least(0)
    columns = by_axis(points, math.inf).pad(missing, math.inf, 2).split(dim, 1)
    blocks = parts_of(count, (PAIRS // (batch * columns[0].size(2)).at_least(1)).at_least(1))
    size = parts_of(count, blocks)
    queries = by_axis(query, -math.inf).pad(blocks * size - count, -math.inf, 2)
    queries = queries.reshape(batch, dim, blocks, size, 1).permute(2, 1, 0, 3, 4)

    def block(number: Value) -> list[Value]:
        own = queries.take(number)
        return select(sum_of_squares(own.take(axis) - columns[axis] for axis in range(dim)), limit, k)

    return [
        slots.permute(1, 0, 2, 3).reshape(batch, blocks * size, k).slice(0, count, 1)
        for slots in loop(blocks, block)
    ]
