"""Scenes of any size as network inputs: vertical columns of one physical radius. z is up."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

import pointops

from .batch import Batch, pad, present
from .checks import bounded, check_bounds
from .inputs import Cutting, Inputs, PerInput, PerPoint, Samples
from .sampling import random_rows, spread

COLUMNS_AT_ONCE = 4
MAX_COLUMN_POINTS = 65_536  # of a denser column, so many are read
GRID_BYTES = 2**31  # training keeps the grids of its scenes up to this size, at 4 bytes a point
CANDIDATES = 256  # points among which a training column's middle is drawn
MIN_SCENE_POINTS = 8192  # a smaller cloud is always taken whole
PLAN_CELLS = 12  # along each side of the grid on which a cloud is searched for a ground
_BLOCK = 2**20
CELLS_PER_ROW = 2**31  # a cell's key is x * CELLS_PER_ROW + y


@dataclass
class SceneConfig:
    """How scenes are cut into crops, which are vertical columns.

    Args:
        cut: The samples are scenes, not objects. By default the data decides.
        radius: Of a crop, in the data's unit. By default, a typical crop holds `points` points.
        points: The points of a crop that the model keeps.
    """

    cut: bool | None = None
    radius: float | None = bounded(None, 1e-30)
    points: int = bounded(8192, 16, MAX_COLUMN_POINTS)

    def __post_init__(self) -> None:
        check_bounds(self, "scenes")


class PlanGrid:
    """A scene's rows, sorted into square cells of the ground plan. Empty cells take no memory."""

    def __init__(self, points: np.ndarray, side: float) -> None:
        self.side, self.corner = side, np.array([points[:, 0].min(), points[:, 1].min()], np.float64)
        keys = np.empty(len(points), np.int64)
        for start in range(0, len(points), _BLOCK):
            x, y = self._cell(points[start : start + _BLOCK, :2]).T
            keys[start : start + _BLOCK] = x * CELLS_PER_ROW + y
        self.order = keys.argsort().astype(np.int32)
        keys.sort()
        self.starts = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [len(keys)]])
        self.keys = keys[self.starts[:-1]]

    def _cell(self, places: np.ndarray) -> np.ndarray:
        return ((places - self.corner) / self.side).clip(max=CELLS_PER_ROW - 2).astype(np.int64)

    def cells(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The middle and the rows of each cell that has points."""
        for key, start, end in zip(self.keys.tolist(), self.starts, self.starts[1:], strict=False):
            yield (
                self.corner + (np.array(divmod(key, CELLS_PER_ROW)) + 0.5) * self.side,
                self.order[start:end],
            )

    def column(self, points: np.ndarray, middle: np.ndarray) -> np.ndarray:
        """The rows of the points that lie within a cell's side of `middle` on the plan, in their order."""
        x, y = self._cell(middle)
        keys = np.arange(x - 1, x + 2)[:, None] * CELLS_PER_ROW + [y - 1, y + 2]
        rows = np.concatenate(
            [self.order[start:end] for start, end in self.starts[self.keys.searchsorted(keys)]]
        )
        near = points[rows]
        return np.sort(rows[(near[:, 0] - middle[0]) ** 2 + (near[:, 1] - middle[1]) ** 2 <= self.side**2])


class Columns(Cutting):
    """Training cuts columns around random points. Inference tiles the plan with squares whose side is the
    radius, and answers for each point once, in the column around its square."""

    noun = "crops"

    def __init__(self, config: SceneConfig) -> None:
        if config.radius is None:
            raise ValueError("scenes.cut is true, but scenes.radius is not set")
        self.config, self.radius = config, config.radius

    def inputs(self, samples: Samples) -> Inputs:
        """So many that an epoch sees about as many points as the scenes have."""
        return Inputs(-(-samples.sizes // self.config.points), partial(self._read, samples, {}))

    def map(self, function: PerInput, samples: Batch) -> tuple[Tensor, Tensor]:
        """A column counts for the points of its square."""
        results, shares = [], []
        for index in range(len(samples)):
            parts = [
                (function(columns), (rows >= 0).sum(1)) for columns, _, rows in self._tiles(samples, index)
            ]
            values, counts = (torch.cat(part) for part in zip(*parts, strict=True))
            results.append(values)
            shares.append(counts / counts.sum())
        joined = torch.nn.utils.rnn.pad_sequence
        return joined(results, batch_first=True), joined(shares, batch_first=True)

    def map_points(self, function: PerPoint, samples: Batch) -> Tensor:
        results = None
        for index in range(len(samples)):
            for columns, queries, rows in self._tiles(samples, index):
                values = function(columns, queries)
                if results is None:
                    results = values.new_zeros(*samples.points.shape[:2], values.shape[2])
                results[index, rows[rows >= 0]] = values[rows >= 0]
        assert results is not None
        return results

    def sizes(self, radius: PerInput, samples: Batch) -> Tensor:
        """The radius that would suit each scene; NaN for a scrap, which is too small to tell."""
        scenes, enough = (_finite_points(scene)[0] for scene in samples.points), self.config.points
        return torch.tensor(
            [column_radius(points, enough) if 8 * len(points) >= enough else np.nan for points in scenes]
        )

    def _tiles(self, samples: Batch, index: int) -> Iterator[tuple[Batch, Batch, Tensor]]:
        """A few columns of one scene at a time, the points of their squares, and those points' rows."""
        if not isinstance(samples.points.shape[1], int):
            raise ValueError("how a scene is cut depends on its points, so it cannot be exported whole")
        points, places = _finite_points(samples.points[index])
        scene = replace(samples, point_labels=None).map(lambda values: values[index])
        grid = PlanGrid(points, self.radius)

        def take(parts: list[np.ndarray]) -> tuple[Batch, Tensor]:
            rows = pad(parts if places is None else [places[part] for part in parts], -1)
            rows = rows.to(samples.points.device, torch.int64)
            labels = None if scene.labels is None else scene.labels.expand(len(parts))
            return replace(scene.take(rows), labels=labels), rows

        cells = grid.cells()
        while some := list(islice(cells, COLUMNS_AT_ONCE)):
            columns = [_at_most(grid.column(points, middle), MAX_COLUMN_POINTS) for middle, _ in some]
            yield take(columns)[0], *take([rows for _, rows in some])

    def _read(
        self,
        samples: Samples,
        grids: dict[int, PlanGrid],
        inputs: Inputs,
        indices: np.ndarray,
        seed: int | None,
    ) -> Batch:
        parts, side = [], self.radius / (samples.config.scale or 1)
        for index in indices.tolist():
            owner, rng = int(inputs.owner[index]), inputs.random(index, seed)
            scene = samples.plan(owner)
            if owner not in grids:
                while grids and sum(grid.order.nbytes for grid in grids.values()) > GRID_BYTES:
                    del grids[next(iter(grids))]
                grids[owner] = PlanGrid(scene, side)
            (stored,) = samples.rows(owner)
            middle = _draw_middle(len(scene), stored.labels, samples.config.ignore_labels or [], rng)
            rows = grids[owner].column(scene, scene[middle])
            if len(rows) > 2 * self.config.points:  # the model draws its own points from these
                rows = rows[random_rows(len(rows), 2 * self.config.points, rng)]
            parts.append(stored.take(rows))
        return samples.assemble(inputs.owner[indices], parts)


def _draw_middle(count: int, labels: np.ndarray | None, ignored: list[int], rng: np.random.Generator) -> int:
    """A random row, and one with a label if any of a few candidates has one."""
    candidates = rng.integers(count, size=CANDIDATES)
    if labels is None:
        return candidates[0]
    codes = labels[candidates]
    return candidates[((codes >= 0) & ~np.isin(codes, ignored)).argmax()]


def _finite_points(points: Tensor) -> tuple[np.ndarray, np.ndarray | None]:
    """A scene's points on the host, and their rows if some were absent."""
    points = points.detach().cpu()
    kept = torch.cat([present(block) for block in points.split(_BLOCK)])
    if not kept.any():
        raise ValueError("a scene has no finite point")
    return (points.numpy(), None) if kept.all() else (points[kept].numpy(), kept.nonzero()[:, 0].numpy())


def _at_most(rows: np.ndarray, count: int) -> np.ndarray:
    return rows if len(rows) <= count else rows[spread(np.arange(count), len(rows), count)]


def column_radius(points: np.ndarray, count: int) -> float:
    """The radius at which a typical column holds `count` points. In a dense scan that would leave too little
    around a point to tell what it is, so a column is at least as wide as the scene is high."""
    some = _at_most(points, max(2**15, 32 * len(points) // count)).astype(np.float64)
    plan = torch.from_numpy(some[:, :2] - some[0, :2])
    neighbors = min(len(some), max(1, round(count * len(some) / len(points))))
    middles = plan[_at_most(np.arange(len(plan)), 32)]
    dense = pointops.knn(middles, plan, neighbors).dist2[:, -1].median().sqrt().item()
    low, high = np.percentile(some[:, 2], [5, 95])
    return max(dense, float(high - low) / 2) or 1.0


def looks_like_a_scene(points: np.ndarray, labels: np.ndarray | None, surveyed: bool = False) -> bool:
    """Whether a cloud is large, and either has a wide ground or has labels too fine to be carried by
    the thousand points that an object is reduced to. In a laser survey, the ground may be narrow."""
    if len(points) < MIN_SCENE_POINTS:
        return False
    rows = _at_most(np.arange(len(points)), 2**15)
    some = points[rows] - points[0]
    low, high = np.percentile(some, [2, 98], axis=0)
    length, width, height = high - low
    wide = min(length, width) > 1.5 * height
    if wide or (surveyed and min(length, width) > 0):
        cells = (
            ((some[:, :2] - low[:2]) / [length, width] * PLAN_CELLS).astype(np.int64).clip(0, PLAN_CELLS - 1)
        )
        lowest = np.full((PLAN_CELLS, PLAN_CELLS), np.inf)
        np.minimum.at(lowest, tuple(cells.T), some[:, 2])
        ceiling = low[2] + (0.8 if wide else 0.3) * height  # a table top or a tree's crown is no ground
        if (lowest <= ceiling).mean() > 0.6:
            return True
    if labels is None or (labels[rows] >= 0).sum() < MIN_SCENE_POINTS // 2:
        return False
    some, labels = some[labels[rows] >= 0], labels[rows][labels[rows] >= 0]
    few = _at_most(np.arange(len(some)), 1024)
    nearest = pointops.knn(torch.from_numpy(some), torch.from_numpy(some[few]), 1).idx[:, 0].numpy()
    carried = labels[few][nearest]
    overlaps = [
        ((labels == code) & (carried == code)).sum() / ((labels == code) | (carried == code)).sum()
        for code in np.unique(labels)
    ]
    return bool(np.mean(overlaps) < 0.6)
