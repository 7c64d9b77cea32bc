"""Clouds as network inputs: whole, or as a few crops of so many points."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

import pointops

from .batch import Batch, present
from .inputs import Cutting, Inputs, PerInput, Samples
from .sampling import random_rows, spread


class Whole(Cutting):
    """Each cloud is one input. Training draws `max_points` of a larger one afresh at each use."""

    noun = "clouds"

    def inputs(self, samples: Samples) -> Inputs:
        return Inputs(np.ones(len(samples), np.int64), partial(self._read, samples))

    def map(self, function: PerInput, samples: Batch) -> tuple[Tensor, Tensor]:
        results = function(samples)[:, None]
        return results, torch.ones_like(results[..., 0])

    def _read(self, samples: Samples, inputs: Inputs, indices: np.ndarray, seed: int | None) -> Batch:
        parts, most = [], samples.config.max_points
        for index in indices.tolist():
            (rows,) = samples.rows(index)
            if len(rows.points) > most:
                rows = rows.take(random_rows(len(rows.points), most, inputs.random(index, seed)))
            parts.append(rows)
        return samples.assemble(indices, parts)


class Crops(Cutting):
    """Each cloud gives `count` inputs: the `size` points nearest to one of its points."""

    noun = "crops"

    def __init__(self, size: int, count: int) -> None:
        self.size, self.count = size, count

    def inputs(self, samples: Samples) -> Inputs:
        return Inputs(np.full(len(samples), self.count), partial(self._read, samples))

    def map(self, function: PerInput, samples: Batch) -> tuple[Tensor, Tensor]:
        ranks = present(samples.points).cumsum(1)
        slots = torch.arange(self.count, device=ranks.device)
        middles = torch.searchsorted(ranks, spread(slots, ranks[:, -1:], self.count) + 1)
        nearest = self._nearest(samples.points, middles.clamp(max=ranks.shape[1] - 1))
        results = torch.stack([function(samples.take(rows)) for rows in nearest.unbind(1)], 1)
        return results, torch.full_like(results[..., 0], 1 / self.count)

    def _nearest(self, points: Tensor, middles: Tensor) -> Tensor:
        """(B, N, 3) and rows (B, M) -> rows (B, M, size) in their order; a smaller cloud gives some -1."""
        lengths = torch.full_like(middles[:, 0], points.shape[1])
        found = pointops.knn(pointops.gather(points, middles), points, self.size, lengths=lengths)
        return found.idx.sort().values

    def _read(self, samples: Samples, inputs: Inputs, indices: np.ndarray, seed: int | None) -> Batch:
        parts = []
        for index in indices.tolist():
            (rows,) = samples.rows(inputs.owner[index])
            if len(rows.points) > self.size:
                middle = torch.tensor([[inputs.random(index, seed).integers(len(rows.points))]])
                rows = rows.take(self._nearest(torch.tensor(rows.points)[None], middle)[0, 0].numpy())
            parts.append(rows)
        return samples.assemble(inputs.owner[indices], parts)
