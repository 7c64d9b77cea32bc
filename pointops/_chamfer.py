"""Chamfer distance."""

from typing import Any

import torch
from torch import Tensor

from ._library import define_backward, define_differentiable, needs_reference, run_reference
from ._native import Launch
from ._views import (
    Clouds,
    check_choice,
    check_pair,
    check_shape,
    clouds,
    compute_type,
    integers,
    optional_output,
    reals,
)

_REDUCTIONS = ("mean", "sum", "none")
_RAGGED = "Tensor? x_lengths, Tensor? x_ptr, Tensor? y_lengths, Tensor? y_ptr"


def _pair(
    x: Tensor,
    y: Tensor,
    x_lengths: Tensor | None,
    x_ptr: Tensor | None,
    y_lengths: Tensor | None,
    y_ptr: Tensor | None,
) -> tuple[Clouds, Clouds]:
    dtype = compute_type(x, y)
    xs = clouds("x", reals("x", x, dtype, x), x_lengths, x_ptr, "x_")
    ys = clouds("y", reals("y", y, dtype, x), y_lengths, y_ptr, "y_")
    check_pair("x and y", xs, ys)
    return xs, ys


def _run(
    launch: Launch,
    x: Tensor,
    y: Tensor,
    squared: bool,
    x_lengths: Tensor | None,
    x_ptr: Tensor | None,
    y_lengths: Tensor | None,
    y_ptr: Tensor | None,
    reduction: str = "none",
) -> tuple[Tensor, Tensor, Tensor]:
    check_choice("reduction", reduction, _REDUCTIONS)
    xs, ys = _pair(x, y, x_lengths, x_ptr, y_lengths, y_ptr)
    loss = xs["data"].new_empty(xs["count"])
    x_nearest = x.new_empty(size=x.shape[:-1], dtype=torch.int64)
    y_nearest = x_nearest.new_empty(size=y.shape[:-1])
    launch("chamfer", loss, x=xs, y=ys, squared=squared, loss=loss, x_nearest=x_nearest, y_nearest=y_nearest)
    if reduction != "none":
        loss = loss.mean() if reduction == "mean" else loss.sum()
    return loss, x_nearest, y_nearest


def _run_backward(
    launch: Launch,
    grad: Tensor,
    x: Tensor,
    y: Tensor,
    x_nearest: Tensor,
    y_nearest: Tensor,
    squared: bool,
    want_x: bool,
    want_y: bool,
    x_lengths: Tensor | None,
    x_ptr: Tensor | None,
    y_lengths: Tensor | None,
    y_ptr: Tensor | None,
    reduction: str = "none",
) -> tuple[Tensor, Tensor]:
    check_choice("reduction", reduction, _REDUCTIONS)
    xs, ys = _pair(x, y, x_lengths, x_ptr, y_lengths, y_ptr)
    reduced = reduction != "none"
    check_shape("grad", grad, () if reduced else (xs["count"],))
    grad = reals("grad", grad, xs["data"].dtype, x)
    x_nearest = integers("x_nearest", x_nearest, x, x.shape[:-1])
    y_nearest = integers("y_nearest", y_nearest, x, y.shape[:-1])
    grad_x, grad_y = optional_output(want_x, grad, x.shape), optional_output(want_y, grad, y.shape)
    launch(
        "chamfer_backward",
        grad,
        x=xs,
        y=ys,
        squared=squared,
        reduced=reduced,
        divisor=xs["count"] if reduction == "mean" else 1,
        grad=grad,
        x_nearest=x_nearest,
        y_nearest=y_nearest,
        grad_x=grad_x,
        grad_y=grad_y,
    )
    return grad_x, grad_y


_backward = define_backward(
    "chamfer_distance_backward(Tensor grad, Tensor x, Tensor y, Tensor x_nearest, Tensor y_nearest, "
    f"bool squared, bool want_x, bool want_y, {_RAGGED}, str reduction='none') -> (Tensor, Tensor)",
    _run_backward,
)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    x, y, ctx.squared, *ragged = inputs[:7]
    ctx.reduction = inputs[7] if len(inputs) > 7 else "none"  # the dispatcher drops a default
    ctx.save_for_backward(x, y, *output[1:], *ragged)


def _differentiate(ctx: Any, grad: Tensor, *_: None) -> tuple[Tensor, Tensor]:
    saved = ctx.saved_tensors
    return _backward(grad, *saved[:4], ctx.squared, *ctx.needs_input_grad[:2], *saved[4:], ctx.reduction)


_op = define_differentiable(
    f"chamfer_distance(Tensor x, Tensor y, bool squared, {_RAGGED}, str reduction='none') "
    "-> (Tensor, Tensor, Tensor)",
    _run,
    _save,
    _differentiate,
)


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
    """The mean distance from each point of ``x`` to the nearest of ``y``, plus the same from ``y`` to ``x``.

    A pair with an empty cloud or a non-finite point gives NaN, so a diverged model cannot look healthy.

    Args:
        x: ``(B, N, D)`` with optional ``x_lengths``, or ``(N, D)`` with optional ``x_ptr``.
        y: likewise, with any number of points.
        squared: average squared distances, or Euclidean ones.
        reduction: ``"mean"`` or ``"sum"`` over the clouds, or ``"none"`` for ``(B,)``.
    """
    if needs_reference(x=x, y=y):
        return run_reference(chamfer_distance, locals())
    return _op(x, y, squared, x_lengths, x_ptr, y_lengths, y_ptr, reduction)[0]
