"""Inverse-distance interpolation of features."""

from typing import Any

import torch
from torch import Tensor

from ._library import define_backward, define_differentiable, needs_reference, run_reference
from ._native import MAX_CLOUD_SIZE, Launch
from ._search import RAGGED, launch_backward, neighbor_slots, query_and_points, search
from ._views import (
    Slots,
    cast,
    check_count,
    check_rows,
    check_shape,
    compute_type,
    exceeds,
    optional_output,
    reals,
    slots,
    with_batch_axis,
)

_LARGEST = torch.finfo(torch.float32).max


def _describe(features: Tensor, view: Slots, dist2: Tensor, power: float, eps: float) -> dict[str, Any]:
    """The kernel's arguments but ``out``."""
    if not 0 <= power <= _LARGEST:
        raise ValueError(f"power must be between 0 and {_LARGEST:.2g}, got {power}")
    if not 0 <= eps <= _LARGEST:
        raise ValueError(f"eps must be between 0 and {_LARGEST:.2g}, got {eps}")
    dtype = compute_type(features, dist2)
    idx = view["idx"]
    features = reals("features", features, dtype, idx)
    return {
        "slots": view,
        "channels": features.shape[-1],
        "power": power,
        "eps": eps,
        "dist2": reals("dist2", dist2, dtype, idx),
        "features": features,
    }


def _run(
    launch: Launch,
    query: Tensor,
    points: Tensor,
    features: Tensor,
    k: int,
    power: float,
    lengths: Tensor | None,
    ptr: Tensor | None,
    query_lengths: Tensor | None,
    query_ptr: Tensor | None,
    eps: float = 0.0,
) -> tuple[Tensor, Tensor, Tensor]:
    queries, source = query_and_points(query, points, lengths, ptr, query_lengths, query_ptr)
    check_count("k", k)
    check_rows("features", features, points)
    dist2, idx = search(launch, queries, source, k)
    fields = _describe(features, slots(idx, points.shape[:-1], None, idx), dist2, power, eps)
    out = fields["features"].new_empty((*query.shape[:-1], features.shape[-1]))
    launch("interpolate", out, **fields, out=out)
    return cast(out, features.dtype), idx, dist2


def _run_backward(
    launch: Launch,
    grad: Tensor,
    query: Tensor,
    points: Tensor,
    features: Tensor,
    idx: Tensor,
    dist2: Tensor,
    power: float,
    eps: float,
    want_query: bool,
    want_points: bool,
    want_features: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    view = neighbor_slots(query, points, idx)
    check_rows("features", features, points)
    check_shape("dist2", dist2, idx.shape)
    check_shape("grad", grad, (*idx.shape[:-1], features.shape[-1]))
    fields = _describe(features, view, dist2, power, eps)
    grad = reals("grad", grad, fields["features"].dtype, idx)
    grad_dist2 = optional_output(want_query or want_points, grad, idx.shape)
    grad_features = optional_output(want_features, grad, features.shape)
    launch(
        "interpolate_backward",
        grad,
        forward={**fields, "out": None},
        grad=grad,
        grad_dist2=grad_dist2,
        grad_features=grad_features,
    )
    return *launch_backward(launch, grad_dist2, query, points, view, want_query, want_points), grad_features


_backward = define_backward(
    "interpolate_backward(Tensor grad, Tensor query, Tensor points, Tensor features, Tensor idx, "
    "Tensor dist2, float power, float eps, bool want_query, bool want_points, bool want_features) "
    "-> (Tensor, Tensor, Tensor)",
    _run_backward,
)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.mark_non_differentiable(output[2])  # dist2 is returned only to be saved
    ctx.save_for_backward(*inputs[:3], *output[1:])
    ctx.power = inputs[4]
    ctx.eps = inputs[9] if len(inputs) > 9 else 0.0  # the dispatcher drops an argument that has its default


def _differentiate(ctx: Any, grad: Tensor, *_: None) -> tuple[Tensor, Tensor, Tensor]:
    return _backward(grad, *ctx.saved_tensors, ctx.power, ctx.eps, *ctx.needs_input_grad[:3])


_op = define_differentiable(
    "interpolate(Tensor query, Tensor points, Tensor features, SymInt k, float power, "
    f"{RAGGED}, float eps=0.0) -> (Tensor, Tensor, Tensor)",
    _run,
    _save,
    _differentiate,
)


def interpolate(
    query: Tensor,
    points: Tensor,
    features: Tensor,
    k: int = 3,
    *,
    power: float = 1,
    eps: float = 0,
    lengths: Tensor | None = None,
    ptr: Tensor | None = None,
    query_lengths: Tensor | None = None,
    query_ptr: Tensor | None = None,
) -> Tensor:
    """The features of each query's ``k`` nearest points, averaged with weights 1 / (distance + eps)^power.

    The result is the same in any unit of length. For any power above zero, a query on a point takes that
    point's features, or the mean of several, and gives the positions no gradient. A query with no neighbour
    gives zeros. Differentiable in the features and both sets of positions.

    Args:
        query, points: tensors, as for ``knn``.
        features: ``(B, N, C)`` or, packed, ``(N, C)``.
        eps: a length, only to reproduce code that adds one, such as PointNet++'s 1e-8.

    Returns:
        ``(B, M, C)`` or ``(M, C)``, in the dtype of the features.
    """
    if getattr(power, "requires_grad", False) or getattr(eps, "requires_grad", False):
        # The schema would quietly take the tensor's value.
        raise TypeError("power and eps get no gradient, so they must be numbers, got a tensor that needs one")
    if needs_reference(query=query, points=points, features=features):
        return run_reference(interpolate, locals())
    if not torch.compiler.is_compiling() and points.dim() > 1 and exceeds(k, points.shape[-2]):
        k = points.shape[-2] if k <= MAX_CLOUD_SIZE else k  # more slots would only be stored as missing
    query = with_batch_axis(query, points, query_ptr)
    return _op(query, points, features, k, power, lengths, ptr, query_lengths, query_ptr, eps)[0]
