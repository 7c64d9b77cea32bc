"""One mean point for each occupied cell of a grid.

It takes two ops, so that the one size that depends on the data is read between them, where tracing sees it.
"""

import math
from typing import Any

import torch
from torch import Tensor

from ._gather import gather
from ._library import define, define_differentiable, needs_reference, run_reference
from ._native import Launch
from ._views import cast, check_layout, check_rows, clouds, compute_type, exceeds, integers, reals
from .results import Voxels


def _run_cells(
    launch: Launch, points: Tensor, size: float, lengths: Tensor | None, ptr: Tensor | None
) -> tuple[Tensor, Tensor]:
    if not 0 < size < math.inf:
        raise ValueError(f"size must be positive and finite, got {size}")
    points = reals("points", points, compute_type(points), points)
    source = clouds("points", points, lengths, ptr)
    inverse = points.new_empty(size=points.shape[:-1], dtype=torch.int64)
    cell_ptr = inverse.new_empty(size=(source["count"] + 1,))
    launch("voxel_cells", points, points=source, size=size, inverse=inverse, ptr=cell_ptr)
    return inverse, cell_ptr


_cells = define(
    "voxel_cells(Tensor points, float size, Tensor? lengths, Tensor? ptr) -> (Tensor, Tensor)", _run_cells
)


def _run_means(launch: Launch, features: Tensor, inverse: Tensor, cells: int) -> tuple[Tensor, Tensor]:
    check_layout("features", features, "C")
    values = reals("features", features, compute_type(features), inverse)
    inverse = integers("inverse", inverse, values, values.shape[:-1])
    if exceeds(0, cells):
        raise ValueError(f"cells must be zero or more, got {cells}")
    width = values.shape[-1]
    means, counts = values.new_empty(size=(cells, width)), inverse.new_empty(size=(cells,))
    launch(
        "voxel_means",
        values,
        values=values,
        inverse=inverse,
        rows=inverse.numel(),
        width=width,
        cells=cells,
        means=means,
        counts=counts,
    )
    return cast(means, features.dtype), counts


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(inputs[1], output[1])


def _differentiate(ctx: Any, grad: Tensor, _: None) -> tuple[Tensor]:
    inverse, counts = ctx.saved_tensors
    return (gather(cast(grad, compute_type(grad)) / counts.unsqueeze(-1), inverse),)


_means = define_differentiable(
    "voxel_means(Tensor features, Tensor inverse, SymInt cells) -> (Tensor, Tensor)",
    _run_means,
    _save,
    _differentiate,
)


def voxelize(
    points: Tensor,
    size: float,
    features: Tensor | None = None,
    *,
    lengths: Tensor | None = None,
    ptr: Tensor | None = None,
) -> Voxels:
    """The mean of the points, and of their features, in each occupied cell of a grid.

    A point's cell is ``floor(point / size)``, computed in float64, so the grid has a corner at the origin and
    no bounds. Cells come cloud by cloud, in the order of their first points. Means are summed in float64, in
    the order of the points, and are differentiable. On CUDA, the call waits for the number of cells.

    Args:
        points: ``(B, N, D)`` with optional ``lengths (B,)``, or ``(N, D)`` with optional ``ptr (B + 1,)``.
        size: the edge of a cell.
        features: ``(B, N, C)`` or, packed, ``(N, C)``.

    Returns:
        ``Voxels``, which is a packed batch whichever layout came in.
    """
    if getattr(size, "requires_grad", False):  # the schema would quietly take the tensor's value
        raise TypeError("size gets no gradient, so it must be a number, got a tensor that needs one")
    if needs_reference(points=points):
        return run_reference(voxelize, locals())
    inverse, cell_ptr = _cells(points, size, lengths, ptr)
    # A meta tensor has no values, so it gets the most cells that there can be.
    cells: Any = inverse.numel() if points.is_meta else cell_ptr[-1].item()
    centroids, counts = _means(points, inverse, cells)
    if features is not None:
        if isinstance(features, Tensor):  # the op names any other type
            check_rows("features", features, points)
        features = _means(features, inverse, cells)[0]
    return Voxels(centroids, features, counts, inverse, cell_ptr)
