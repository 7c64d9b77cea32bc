"""Means over the cells of a grid."""

import torch
from torch import Tensor

from .._views import compute_type
from ..results import Voxels
from .arithmetic import in_float64
from .layout import Batch


def voxelize(
    points: Tensor,
    size: float,
    features: Tensor | None = None,
    *,
    lengths: Tensor | None = None,
    ptr: Tensor | None = None,
) -> Voxels:
    """See :func:`pointops.voxelize`."""
    batch = Batch(points.detach(), lengths, ptr)
    wide = in_float64(batch.points)
    cells = (wide / wide.new_full((1,), size)).floor()  # CUDA would multiply by a plain number's reciprocal
    present = cells.isfinite().all(-1)
    cloud = present.nonzero()[:, 0]
    distinct, cell, counts = torch.cat([cloud[:, None], cells[present]], 1).unique(
        dim=0, return_inverse=True, return_counts=True
    )
    rows = torch.arange(len(cell), device=cell.device)
    order = torch.zeros_like(counts).scatter_reduce(0, cell, rows, "amin", include_self=False).argsort()
    cell, counts = order.argsort()[cell], counts[order]
    inverse = torch.full_like(present, -1, dtype=torch.int64).masked_scatter(present, cell)
    inverse = batch.rows(inverse.to(points.device))
    clouds = torch.arange(len(wide) + 1, device=cell.device)
    cell_ptr = torch.searchsorted(distinct[:, 0].long(), clouds)

    def means(values: Tensor) -> Tensor:
        members = in_float64(values[inverse >= 0])
        sums = members.new_zeros(len(counts), values.shape[-1]).index_add(0, cell, members)
        return (sums / counts[:, None]).to(compute_type(values)).to(values)

    return Voxels(
        means(points),
        None if features is None else means(features),
        counts.to(points.device),
        inverse,
        cell_ptr.to(points.device),
    )
