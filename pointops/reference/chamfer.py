"""The Chamfer distance."""

import torch
from torch import Tensor

from .arithmetic import power_of
from .layout import Batch
from .neighbors import search


def _one_way(source: Batch, target: Batch, squared: bool) -> Tensor:
    dist2 = torch.where(source.inside, search(source.points, target.points, 1).dist2[..., 0], 0)
    count = source.inside.sum(-1)
    mean = (dist2 if squared else power_of(dist2, 0.5)).sum(-1) / count.clamp(min=1)
    return torch.where((count > 0) & (source.points.isfinite().all(-1).sum(-1) == count), mean, torch.nan)


def chamfer_distance(
    x: Tensor,
    y: Tensor,
    *,
    squared: bool = True,
    reduction: str = "mean",
    x_lengths: Tensor | None = None,
    y_lengths: Tensor | None = None,
    x_ptr: Tensor | None = None,
    y_ptr: Tensor | None = None,
) -> Tensor:
    """See :func:`pointops.chamfer_distance`."""
    xs, ys = Batch(x, x_lengths, x_ptr), Batch(y, y_lengths, y_ptr)
    both = _one_way(xs, ys, squared) + _one_way(ys, xs, squared)
    both = torch.where(both.isnan(), torch.nan, both)  # Cuts the gradient of a NaN cloud's healthy direction.
    return both if reduction == "none" else both.mean() if reduction == "mean" else both.sum()
