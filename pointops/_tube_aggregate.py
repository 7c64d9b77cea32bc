"""PSTConv's spatial step, fused: map offsets, combine them with features, pool over the neighbours."""

from typing import Any

import torch
from torch import Tensor

from ._group import group_backward
from ._library import define_backward, define_differentiable, needs_reference, run_reference
from ._native import Launch
from ._views import (
    cast,
    center_shape,
    check_choice,
    check_shape,
    check_video,
    compute_type,
    optional_output,
    reals,
    slots,
)
from .results import Tubes

_INPUTS = (
    "Tensor video, Tensor anchors, Tensor weight, Tensor? features, Tensor idx, Tensor frames, str combine, "
    "str pool"
)


def _describe(
    video: Tensor,
    anchors: Tensor,
    weight: Tensor,
    features: Tensor | None,
    idx: Tensor,
    frames: Tensor,
    combine: str,
    pool: str,
) -> tuple[dict[str, Any], Tensor, tuple[int, ...]]:
    """The kernel's arguments but ``out``, a tensor of the compute type, and the result's shape."""
    check_video(video)
    check_choice("combine", combine, ("mul", "add"))
    check_choice("pool", pool, ("sum", "mean", "max"))
    if weight.dim() != 2 or weight.shape[1] != 3:
        raise ValueError(f"weight must have shape (C, 3), got {tuple(weight.shape)}")
    channels = weight.shape[0]
    dtype = compute_type(video, anchors, weight, features)
    video = reals("video", video, dtype, video)
    view = slots(idx, video.shape[:3], frames, video)
    check_shape("tubes.anchors", anchors, center_shape(idx, frames, 3))
    anchors = reals("tubes.anchors", anchors, dtype, video)
    weight = reals("weight", weight, dtype, video)
    if features is not None:
        check_shape("features, with a channel per row of weight,", features, (*video.shape[:3], channels))
        features = reals("features", features, dtype, video)
    fields = {
        "slots": view,
        "channels": channels,
        "multiply": combine == "mul",
        "pool": pool,
        "points": video,
        "anchors": anchors,
        "weight": weight,
        "features": features,
    }
    return fields, video, (*anchors.shape[:3], idx.shape[2], channels)


def _run(launch: Launch, *inputs: Any) -> Tensor:
    fields, like, shape = _describe(*inputs)
    out = like.new_empty(shape)
    launch("tube_aggregate", out, **fields, out=out)
    weight, features = inputs[2:4]
    return cast(out, (weight if features is None else features).dtype)


def _run_backward(
    launch: Launch, grad: Tensor, want_features: bool, want_offsets: bool, *inputs: Any
) -> tuple[Tensor, Tensor, Tensor]:
    fields, like, shape = _describe(*inputs)
    check_shape("grad", grad, shape)
    grad = reals("grad", grad, like.dtype, like)
    weight, features, idx = inputs[2:5]
    grad_weight = grad.new_empty(weight.shape)
    grad_features = optional_output(
        want_features and features is not None, grad, (*like.shape[:3], shape[-1])
    )
    grad_offsets = optional_output(want_offsets, grad, (*idx.shape, 3))
    launch(
        "tube_aggregate_backward",
        grad,
        forward={**fields, "out": None},
        grad=grad,
        grad_weight=grad_weight,
        grad_features=grad_features,
        grad_offsets=grad_offsets,
    )
    return grad_weight, grad_features, grad_offsets


_backward = define_backward(
    f"tube_aggregate_backward(Tensor grad, bool want_features, bool want_offsets, {_INPUTS}) "
    "-> (Tensor, Tensor, Tensor)",
    _run_backward,
)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:6])
    ctx.options = inputs[6:]


def _differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    saved, needed = ctx.saved_tensors, ctx.needs_input_grad
    moves = needed[0] or needed[1]
    grad_weight, grad_features, grad_offsets = _backward(grad, needed[3], moves, *saved, *ctx.options)
    if not moves:
        return None, None, grad_weight, grad_features
    video, _, _, _, idx, frames = saved
    timed = torch.nn.functional.pad(grad_offsets, (0, 1))
    grad_video, grad_anchors, _ = group_backward(timed, idx, frames, video.shape[:3], 3, *needed[:2], False)
    return grad_video, grad_anchors, grad_weight, grad_features


_op = define_differentiable(f"tube_aggregate({_INPUTS}) -> Tensor", _run, _save, _differentiate)


def tube_aggregate(
    video: Tensor,
    tubes: Tubes,
    weight: Tensor,
    features: Tensor | None = None,
    *,
    combine: str = "mul",
    pool: str = "sum",
) -> Tensor:
    """Pools ``(weight @ offset) * features`` over each ball, without storing a value per neighbour.

    Missing slots take no part, and an empty ball gives zeros. Repeats of the first hit count.

    Args:
        video: ``(B, T, N, 3)``.
        tubes: from ``tube_query``.
        weight: ``(C, 3)``.
        features: ``(B, T, N, C)``. Without them the mapped offsets are pooled alone.
        combine: ``"mul"`` or ``"add"``.
        pool: ``"sum"``, ``"mean"`` or ``"max"``.

    Returns:
        ``(B, T', M, kernel, C)``, in the dtype of the features, or else of the weight.
    """
    if needs_reference(video=video, weight=weight):
        return run_reference(tube_aggregate, locals())
    anchors, idx, frames = tubes
    return _op(video, anchors, weight, features, idx, frames, combine, pool)
