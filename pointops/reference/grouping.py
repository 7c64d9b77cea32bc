"""Reading rows by index."""

import torch
from torch import Tensor

from .._views import compute_type


def gather(values: Tensor, idx: Tensor, *, fill: float = 0) -> Tensor:
    """See :func:`pointops.gather`."""
    channels = values.shape[-1]
    table = torch.cat([values.new_full((1, channels), fill), values.flatten(0, -2)])
    rows = idx.long() + 1
    if values.ndim == 3:
        starts = torch.arange(len(values), device=idx.device) * values.shape[1]
        rows = torch.where(idx < 0, 0, rows + starts.reshape(-1, *[1] * (idx.ndim - 1)))
    return table.index_select(0, rows.flatten()).reshape(*idx.shape, channels)


def group(points: Tensor, idx: Tensor, centers: Tensor, features: Tensor | None = None) -> Tensor:
    """See :func:`pointops.group`."""
    dtype = compute_type(points, centers, features)
    offsets = gather(points.to(dtype), idx) - centers.to(dtype).unsqueeze(-2)
    offsets = torch.where(idx[..., None] >= 0, offsets, 0)
    if features is None:
        return offsets.to(points.dtype)
    return torch.cat([offsets.to(features.dtype), gather(features, idx)], -1)
