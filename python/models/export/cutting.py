"""`Clips` and `Columns` in ONNX operators. Their sizes depend on the data, so torch cannot trace them."""

from collections.abc import Callable

import torch

from pointops._onnx.bisection import count_below
from pointops._onnx.graph import (
    DOUBLE,
    END,
    FLOAT,
    INT64,
    Value,
    arange,
    concat,
    constant,
    either,
    full,
    loop,
)
from pointops._onnx.layout import finite

from ...data import ClipConfig
from ...data.dataset import turn
from ...data.sampling import spread
from ...data.scenes import CELLS_PER_ROW, MAX_COLUMN_POINTS

Network = Callable[[Value], Value]  # one input -> (outputs,)


def present(points: Value) -> Value:
    """(..., 3 + C) -> which rows have finite coordinates."""
    return finite(points.slice(0, 3, -1)).squeeze(-1)


def map_clips(network: Network, video: Value, config: ClipConfig) -> tuple[Value, Value]:
    """The result for each clip of a video (T, N, 3 + C), and its share."""
    filled = (present(video).count(1) > 0).cast(INT64)
    last = (filled * arange(video.size(0))).max(0)
    offsets = [frame * config.frame_step for frame in range(config.frames)]
    count = (last - offsets[-1]).at_least(0) // config.step + 1
    (results,) = loop(count, lambda clip: [network(video.take((clip * config.step + offsets).at_most(last)))])
    return results, full(1, FLOAT, count) / count.cast(FLOAT)


class Squares:
    """The `PlanGrid` of a scene (N, 3 + C). `order` lists its present rows square by square."""

    def __init__(self, scene: Value, side: float, up: str | None) -> None:
        rows = present(scene).nonzero()
        points, self.side = scene.take(rows), side
        xyz = points.slice(0, 3, 1)
        # The network does not see where a column lies, and a runtime sums small numbers more exactly.
        self.points = concat([xyz - xyz.slice(0, 1), points.slice(3, END, 1)], 1)
        to_plan = turn(torch.eye(3), up, "z") if up else torch.eye(3)
        self.plan = xyz @ constant(to_plan[:, :2].tolist(), DOUBLE)
        self.corner = self.plan.min(0)
        x, y = ((self.plan - self.corner) / side).at_most(CELLS_PER_ROW - 2).cast(INT64).split(2, 1)
        keys, self.ranks = (x * CELLS_PER_ROW + y).squeeze(1).sort()
        self.order = rows.take(self.ranks)
        firsts = (keys > concat([constant([-1]), keys], 0).slice(0, -1)).nonzero()
        self.count, self.keys = firsts.size(0), keys.take(firsts)
        self.starts = concat([firsts, keys.shape()], 0)

    def square(self, number: Value) -> Value:
        return self.points.take(self.ranks.slice(self.starts.take(number), self.starts.take(number + 1)))

    def column(self, number: Value) -> Value:
        """The points that lie within a side of a square's middle, in their order."""
        key = self.keys.take(number)
        cell = concat([(key // CELLS_PER_ROW).unsqueeze(0), (key % CELLS_PER_ROW).unsqueeze(0)], 0)
        middle = self.corner + (cell.cast(DOUBLE) + 0.5) * self.side
        around = key + [x * CELLS_PER_ROW + y for x in (-1, 0, 1) for y in (-1, 2)]
        ends = self.starts.take(count_below(self.keys, around)).split(6, 0)
        near = concat([self.ranks.slice(ends[i], ends[i + 1]) for i in (0, 2, 4)], 0)
        inside = (self.plan.take(near) - middle).square().sum(1) <= self.side**2
        rows = near.take(inside.nonzero()).sort()[0]
        total = rows.size(0)

        def thinned() -> list[Value]:
            return [rows.take(spread(arange(MAX_COLUMN_POINTS), total, MAX_COLUMN_POINTS))]  # type: ignore[type-var]

        return self.points.take(either(total > MAX_COLUMN_POINTS, thinned, lambda: [rows])[0])


def map_columns(network: Network, squares: Squares) -> tuple[Value, Value]:
    """The result for each column of a scene, and its share: that of the points in its square."""
    (results,) = loop(squares.count, lambda number: [network(squares.column(number))])
    counts = squares.starts.slice(1, squares.count + 1) - squares.starts.slice(0, -1)
    return results, counts.cast(FLOAT) / squares.order.size(0).cast(FLOAT)
