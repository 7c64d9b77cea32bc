"""A bounded amount of data that may hold scans of any size."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..data import Clouds
from ..data.cache.rows import Rows
from ..data.sampling import random_rows

SCAN_POINTS = 400_000
TOTAL_POINTS = 1_600_000


@dataclass(frozen=True, eq=False)
class Excerpts(Clouds):
    """Clouds of at most `SCAN_POINTS`. A larger scene is cut to a square at its full density, since a model
    of scenes depends on that; a larger object is thinned."""

    kept: dict[int, np.ndarray] = field(default_factory=dict)  # the rows of large samples, by `where`

    @property
    def whole_sizes(self) -> np.ndarray:
        return super().sizes

    @property
    def sizes(self) -> np.ndarray:
        return self.whole_sizes.clip(max=SCAN_POINTS)

    def rows(self, index: int, frames: Sequence[int] = (0,)) -> list[Rows]:
        (whole,) = super().rows(index)
        kept = self.kept.get(self.where[index])
        return [whole if kept is None else whole.take(kept)]


def excerpts(clouds: Clouds, scenes: bool) -> Excerpts:
    """The first samples, as many as come to `TOTAL_POINTS`."""
    if isinstance(clouds, Excerpts):
        return clouds
    clouds = clouds.subset(np.flatnonzero(clouds.sizes.clip(max=SCAN_POINTS).cumsum() <= TOTAL_POINTS))
    kept = {}
    for index in np.flatnonzero(clouds.sizes > SCAN_POINTS).tolist():
        kept[clouds.where[index]] = (
            _middle_square(clouds.plan(index))
            if scenes
            else random_rows(int(clouds.sizes[index]), SCAN_POINTS, np.random.default_rng(0))
        )
    return Excerpts(**vars(clouds), kept=kept)


def _middle_square(plan: np.ndarray) -> np.ndarray:
    """The rows of the `SCAN_POINTS` around the most central point, which is never in a gap of the plan."""

    def distances(places: np.ndarray, middle: np.ndarray) -> np.ndarray:
        return np.maximum(np.abs(places[:, 0] - middle[0]), np.abs(places[:, 1] - middle[1]))

    some = plan[random_rows(len(plan), SCAN_POINTS, np.random.default_rng(0))]
    middle = some[distances(some, np.median(some, axis=0)).argmin()]
    return np.sort(distances(plan, middle).argpartition(SCAN_POINTS)[:SCAN_POINTS])
