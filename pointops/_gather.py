"""Rows by index."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._group import group_backward
from ._library import define_differentiable, needs_reference, run_reference
from ._native import Launch
from ._views import Slots, check_layout, slots

_NAN = {
    dtype: torch.full((), math.nan, dtype=dtype, device="cpu") for dtype in (torch.float32, torch.float64)
}


def take_rows(
    launch: Launch, values: Tensor, view: Slots, shape: tuple[int, ...], width: int, fill: Tensor | None
) -> Tensor:
    """Gathers rows of ``width`` contiguous values. A missing row is ``fill``, from host memory, or zeros."""
    out = values.new_empty(shape)
    size = out.element_size()
    launch(
        "gather",
        out,
        slots=view,
        values=values,
        row_bytes=width * size,
        fill=fill,
        element_bytes=size,
        out=out,
    )
    return out


def take_points(launch: Launch, points: Tensor, view: Slots, shape: tuple[int, ...], width: int) -> Tensor:
    """Gathers rows of ``width`` checked coordinates. A missing row is NaN."""
    return take_rows(launch, points, view, shape, width, _NAN[points.dtype])


def _element(fill: float, dtype: torch.dtype) -> Tensor | None:
    """``fill`` in host memory, or None for zeros."""
    if fill == 0:
        return None
    try:
        if dtype.is_floating_point or dtype.is_complex or type(fill) is not float or fill.is_integer():
            return torch.full((), fill, dtype=dtype, device="cpu")
    except RuntimeError:  # out of range
        pass
    raise ValueError(f"fill must be a value that {dtype} can hold, got {fill}")


def _run(launch: Launch, values: Tensor, idx: Tensor, fill: float) -> Tensor:
    check_layout("values", values, "C")
    *source, channels = values.shape
    view = slots(idx, source, None, values)
    element = _element(fill, values.dtype)
    return take_rows(launch, values.contiguous(), view, (*idx.shape, channels), channels, element)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[1])
    ctx.source = inputs[0].shape[:-1]


def gather_gradient(grad: Tensor, idx: Tensor, source: Sequence[int]) -> Tensor:
    """Gathering is grouping without coordinates."""
    return group_backward(grad, idx, None, source, 0, False, False, True)[2]


_op = define_differentiable(
    "gather(Tensor values, Tensor idx, Scalar fill) -> Tensor",
    _run,
    _save,
    lambda ctx, grad: (gather_gradient(grad, ctx.saved_tensors[0], ctx.source),),
)


def gather(values: Tensor, idx: Tensor, *, fill: float = 0) -> Tensor:
    """The rows of ``values`` that ``idx`` names. Index -1 gives ``fill`` and no gradient.

    Args:
        values: ``(B, N, C)`` or, packed, ``(N, C)``, of any dtype.
        idx: ``(B, ...)`` or, packed, any shape.

    Returns:
        ``(*idx.shape, C)``.
    """
    if needs_reference(values=values, idx=idx):
        return run_reference(gather, locals())
    return _op(values, idx, fill)
