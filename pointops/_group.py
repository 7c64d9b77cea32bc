"""Neighbourhoods as offsets and features, in one cloud or along a tube."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._library import define_differentiable, needs_reference, run_reference
from ._native import Launch
from ._views import (
    cast,
    center_shape,
    check_layout,
    check_rows,
    check_shape,
    check_video,
    compute_type,
    exceeds,
    optional_output,
    reals,
    slots,
)
from .results import Tubes


def _run(
    launch: Launch,
    points: Tensor,
    centers: Tensor,
    features: Tensor | None,
    idx: Tensor,
    frames: Tensor | None,
) -> Tensor:
    if frames is None:
        check_layout("points", points)
        if idx.dim() < points.dim() - 1:
            raise ValueError(f"idx must end in an axis of neighbours, got shape {tuple(idx.shape)}")
        points_name, centers_name = "points", "centers"
    else:
        check_video(points)
        points_name, centers_name = "video", "tubes.anchors"
    result_type = (points if features is None else features).dtype
    dtype = compute_type(points, centers, features)
    points = reals(points_name, points, dtype, points)
    *source, dim = points.shape
    view = slots(idx, source, frames, points)
    centers = reals(centers_name, centers, dtype, points)
    check_shape(centers_name, centers, center_shape(idx, frames, dim))
    channels = 0
    if features is not None:
        check_rows("features", features, points)
        features = reals("features", features, dtype, points)
        channels = features.shape[-1]
    out = points.new_empty((*idx.shape, dim + int(frames is not None) + channels))
    launch(
        "group",
        out,
        slots=view,
        dim=dim,
        channels=channels,
        points=points,
        centers=centers,
        features=features,
        out=out,
    )
    return cast(out, result_type)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[3:])
    ctx.shape = inputs[0].shape


def _differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    idx, frames = ctx.saved_tensors
    return group_backward(grad, idx, frames, ctx.shape[:-1], ctx.shape[-1], *ctx.needs_input_grad[:3])


_op = define_differentiable(
    "group(Tensor points, Tensor centers, Tensor? features, Tensor idx, Tensor? frames) -> Tensor",
    _run,
    _save,
    _differentiate,
)


def _gradient_shapes(
    grad: Tensor, idx: Tensor, frames: Tensor | None, source: Sequence[int], dim: int
) -> tuple[tuple[int, ...], ...]:
    channels = grad.shape[-1] - dim - int(frames is not None)
    return (*source, dim), center_shape(idx, frames, dim), (*source, channels)


def _run_backward(
    launch: Launch,
    grad: Tensor,
    idx: Tensor,
    frames: Tensor | None,
    source: Sequence[int],
    dim: int,
    *wanted: bool,
) -> tuple[Tensor, ...]:
    grad = reals("grad", grad, compute_type(grad), grad)
    view = slots(idx, source, frames, grad)
    lead = dim + int(frames is not None)
    if grad.dim() == 0 or grad.shape[:-1] != idx.shape or exceeds(0, dim) or exceeds(lead, grad.shape[-1]):
        raise ValueError(f"grad must have shape (*{tuple(idx.shape)}, {lead} + C), got {tuple(grad.shape)}")
    if wanted[1] and idx.dim() < len(source):
        raise ValueError(f"idx must end in an axis of neighbours, got shape {tuple(idx.shape)}")
    shapes = _gradient_shapes(grad, idx, frames, source, dim)
    grad_points, grad_centers, grad_features = [
        optional_output(want, grad, shape) for want, shape in zip(wanted, shapes, strict=True)
    ]
    launch(
        "group_backward",
        grad,
        slots=view,
        dim=dim,
        channels=shapes[2][-1],
        grad=grad,
        grad_points=grad_points,
        grad_centers=grad_centers,
        grad_features=grad_features,
    )
    return grad_points, grad_centers, grad_features


def _save_backward(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*inputs[1:3])
    ctx.shapes, ctx.wanted, ctx.dtype = _gradient_shapes(*inputs[:5]), inputs[5:], output[0].dtype


def _differentiate_backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor]:
    """Grouping is linear apart from its time offset, so the transpose of its backward pass is itself."""
    idx, frames = ctx.saved_tensors
    points, centers, features = (
        grad if want and grad is not None else idx.new_zeros(shape, dtype=ctx.dtype)
        for grad, want, shape in zip(grads, ctx.wanted, ctx.shapes, strict=True)
    )
    if frames is None:  # an axis of one neighbour lets this serve gather, whose idx may have none
        centers = centers.unsqueeze(-2).expand(*idx.shape, points.shape[-1]) if idx.dim() else centers
        return (_op(points, centers, features, idx.unsqueeze(-1), None).squeeze(-2),)
    grouped = _op(points, centers, features, idx, frames)
    return (grouped * (torch.arange(grouped.shape[-1], device=idx.device) != 3),)


group_backward = define_differentiable(
    "group_backward(Tensor grad, Tensor idx, Tensor? frames, SymInt[] source, SymInt dim, bool want_points, "
    "bool want_centers, bool want_features) -> (Tensor, Tensor, Tensor)",
    _run_backward,
    _save_backward,
    _differentiate_backward,
)


def group(points: Tensor, idx: Tensor, centers: Tensor, features: Tensor | None = None) -> Tensor:
    """Each neighbour's offset from its centre, then its features. A missing slot is all zeros.

    Args:
        points: ``(B, N, D)`` or, packed, ``(N, D)``.
        idx: ``(B, M, K)`` or, packed, ``(..., K)``.
        centers: ``(B, M, D)`` or, packed, ``(..., D)``.
        features: ``(B, N, C)`` or, packed, ``(N, C)``.

    Returns:
        ``(*idx.shape, D + C)``, in the dtype of the features if there are any.
    """
    if needs_reference(points=points, idx=idx, centers=centers):
        return run_reference(group, locals())
    return _op(points, centers, features, idx, None)


def tube_group(video: Tensor, tubes: Tubes, features: Tensor | None = None) -> Tensor:
    """Each tube slot's dx, dy, dz and dt, then its features. A missing slot is all zeros.

    Args:
        video: ``(B, T, N, 3)``.
        tubes: from ``tube_query``. dt is a tap's distance from the middle one.
        features: ``(B, T, N, C)``.

    Returns:
        ``(B, T', kernel, M, k, 4 + C)``, in the dtype of the features if there are any.
    """
    if needs_reference(video=video):
        return run_reference(tube_group, locals())
    anchors, idx, frames = tubes
    return _op(video, anchors, features, idx, frames)
