"""Sampling, neighbour search and centring in one call."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._fps import sample, split_start
from ._gather import gather_gradient, take_points
from ._group import group_backward
from ._library import define_backward, define_differentiable, needs_reference, run_reference
from ._native import Launch
from ._views import (
    ONE_TO_ONE,
    cast,
    check_count,
    check_shape,
    clouds,
    compute_type,
    integers,
    padded_clouds,
    plain_slots,
    reals,
    slots,
)
from .results import Patches


def _run(
    launch: Launch,
    points: Tensor,
    num_patches: int,
    patch_size: int,
    start: int,
    starts: Tensor | None,
    lengths: Tensor | None,
    ptr: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    data = reals("points", points, compute_type(points), points)
    source = clouds("points", data, lengths, ptr)
    check_count("num_patches", num_patches, source)
    check_count("patch_size", patch_size, source)
    picks = sample(launch, source, num_patches, start, starts, None)
    # The indices of a packed batch are global, so to them it is one cloud.
    batch, rows, dim = source["count"], source["rows"], source["dim"]
    sources, patches = (batch, num_patches) if data.dim() == 3 else (1, batch * num_patches)
    view = plain_slots(picks, count=sources, queries=patches, k=1, rows=rows)
    centers = take_points(launch, data, view, (batch, num_patches, dim), dim)
    queries = padded_clouds(centers, count=batch, rows=num_patches, dim=dim)
    idx = picks.new_empty((batch, num_patches, patch_size))
    launch(
        "search",
        data,
        query=queries,
        points=source,
        pairing=ONE_TO_ONE,
        k=patch_size,
        radius2=math.inf,
        by_index=False,
        pad_first=False,
        idx=idx,
        dist2=None,
    )
    offsets = data.new_empty((batch, num_patches, patch_size, dim))
    view = plain_slots(idx, count=sources, queries=patches, k=patch_size, rows=rows)
    launch(
        "group",
        data,
        slots=view,
        dim=dim,
        channels=0,
        points=data,
        centers=centers,
        features=None,
        out=offsets,
    )
    return cast(centers, points.dtype), cast(offsets, points.dtype), idx, picks


def _run_backward(
    launch: Launch,
    grad_centers: Tensor | None,
    grad_offsets: Tensor,
    idx: Tensor,
    picks: Tensor,
    source: Sequence[int],
) -> Tensor:
    shape = grad_offsets.shape
    if len(shape) != 4:
        raise ValueError(f"grad_offsets must have shape (B, G, S, D), got {tuple(shape)}")
    batch, patches, size, dim = shape
    check_shape("idx", idx, (batch, patches, size))
    dtype = compute_type(grad_centers, grad_offsets)
    grad_offsets = reals("grad_offsets", grad_offsets, dtype, idx)
    if grad_centers is not None:
        check_shape("grad_centers", grad_centers, (batch, patches, dim))
        grad_centers = reals("grad_centers", grad_centers, dtype, idx)
    view = slots(idx, source, None, idx)
    grad_points = grad_offsets.new_empty((*source, dim))
    launch(
        "patchify_backward",
        grad_points,
        slots=view,
        dim=dim,
        picks=integers("picks", picks, idx, (batch, patches)),
        grad_centers=grad_centers,
        grad_offsets=grad_offsets,
        grad_points=grad_points,
    )
    return grad_points


_backward = define_backward(
    "patchify_backward(Tensor? grad_centers, Tensor grad_offsets, Tensor idx, Tensor picks, SymInt[] source) "
    "-> Tensor",
    _run_backward,
)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*output[2:])
    ctx.shape = inputs[0].shape


def _differentiate(ctx: Any, grad_centers: Any, grad_offsets: Tensor | None, *_: None) -> tuple[Tensor]:
    idx, picks = ctx.saved_tensors
    source, dim = ctx.shape[:-1], ctx.shape[-1]
    if grad_offsets is None:
        return (gather_gradient(grad_centers, picks, source),)
    if not torch.is_grad_enabled():
        return (_backward(grad_centers, grad_offsets, idx, picks, source),)
    # This pass is itself being recorded, so it is built from ops that can be differentiated again.
    grad_points, to_centers, _none = group_backward(grad_offsets, idx, None, source, dim, True, True, False)
    if grad_centers is not None:
        to_centers = to_centers + grad_centers
    return (grad_points + gather_gradient(to_centers, picks, source),)


_op = define_differentiable(
    "patchify(Tensor points, SymInt num_patches, SymInt patch_size, SymInt start, Tensor? starts, "
    "Tensor? lengths, Tensor? ptr) -> (Tensor, Tensor, Tensor, Tensor)",
    _run,
    _save,
    _differentiate,
)


def patchify(
    points: Tensor,
    num_patches: int,
    patch_size: int,
    *,
    start: int | Tensor = 0,
    lengths: Tensor | None = None,
    ptr: Tensor | None = None,
) -> Patches:
    """Cuts clouds into patches: ``fps`` centres, their ``knn``, and each neighbour's offset from its centre.

    ``points``, ``start``, ``lengths`` and ``ptr`` are those of ``fps``.

    Returns:
        ``centers (B, G, D)``, ``offsets (B, G, S, D)`` and ``idx (B, G, S)``. Where a cloud runs short, a
        centre is NaN, an offset zero and an index -1.
    """
    if needs_reference(points=points):
        return run_reference(patchify, locals())
    return Patches(*_op(points, num_patches, patch_size, *split_start(start), lengths, ptr)[:3])
