"""Channels-first features ``(B, C, N)``, in which a point is a column.

``blend`` gives each query the sum of the columns at ``idx (B, M, K)`` times ``weights``, and ``spread`` is
its transpose. The weights get no gradient. Without them K is 1, and columns are copied.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._library import define_differentiable
from .._native import Launch, launch
from .._views import check_count, check_shape, compute_type, integers, reals, slots
from ._shared import can_write, check_rank, fill, runs_kernels


def _check(name: str, values: Tensor, idx: Tensor, weights: Tensor | None) -> None:
    check_rank(name, values, "(B, C, N)")
    check_rank("idx", idx, "(B, M, K)")
    if idx.shape[0] != values.shape[0]:
        raise ValueError(f"idx must have shape ({len(values)}, M, ...), got {tuple(idx.shape)}")
    if weights is not None:
        check_shape("weight", weights, idx.shape)


def _launch(
    launch: Launch, kernel: str, values: Tensor, idx: Tensor, weights: Tensor | None, size: int, out: Tensor
) -> Tensor:
    fields = {
        "slots": slots(idx, (values.shape[0], size), None, values),
        "channels": values.shape[1],
        "weights": None if weights is None else reals("weight", weights, out.dtype, values),
        "from": reals("features", values, out.dtype, values),
        "to": out,
    }
    launch(kernel, out, **fields)
    return out


def _run_blend(launch: Launch, features: Tensor, idx: Tensor, weights: Tensor | None) -> Tensor:
    _check("features", features, idx, weights)
    out = features.new_empty((*features.shape[:2], idx.shape[1]), dtype=compute_type(features))
    return _launch(launch, "blend_columns", features, idx, weights, features.shape[2], out)


def _run_spread(launch: Launch, grad: Tensor, idx: Tensor, weights: Tensor | None, size: int) -> Tensor:
    _check("grad_out", grad, idx, weights)
    check_shape("grad_out", grad, (*grad.shape[:2], idx.shape[1]))
    check_count("size", size)
    out = grad.new_empty((*grad.shape[:2], size), dtype=compute_type(grad))
    return _launch(launch, "spread_columns", grad, idx, weights, size, out)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[1:3])
    ctx.size = inputs[0].shape[2]


def _transposed(is_blend: bool, ctx: Any, grad: Tensor) -> tuple[Tensor]:
    idx, weights = ctx.saved_tensors
    return (_spread(grad, idx, weights, ctx.size) if is_blend else _blend(grad, idx, weights),)


_blend = define_differentiable(
    "blend_columns(Tensor features, Tensor idx, Tensor? weights) -> Tensor",
    _run_blend,
    _save,
    partial(_transposed, True),
)
_spread = define_differentiable(
    "spread_columns(Tensor grad, Tensor idx, Tensor? weights, SymInt size) -> Tensor",
    _run_spread,
    _save,
    partial(_transposed, False),
)


def _suits_kernel(values: Tensor) -> bool:
    """Other types and devices use torch's indexing. So do traces, which any exporter then understands."""
    return values.dtype in (torch.float32, torch.float64) and runs_kernels(values)


def _for_each_channel(idx: Tensor, values: Tensor) -> Tensor:
    return integers("idx", idx, values).flatten(1)[:, None].expand(-1, values.shape[1], -1)


def blend(features: Tensor, idx: Tensor, weights: Tensor | None = None) -> Tensor:
    """``(B, C, M)``."""
    _check("features", features, idx, weights)
    weights = None if weights is None else weights.detach()
    if _suits_kernel(features):
        return _blend(features, idx, weights)
    columns = features.gather(2, _for_each_channel(idx, features))
    if weights is None:
        return columns
    return (columns.unflatten(2, idx.shape[1:]) * weights[:, None]).sum(3).to(features.dtype)


def blend_into(
    out: Tensor, features: Tensor, idx: Tensor, weights: Tensor | None, shape: Sequence[int]
) -> None:
    """Fills the caller's ``out``, which has ``shape``, without a copy where the kernel can write to it."""
    _check("features", features, idx, weights)
    check_shape("out", out, (*features.shape[:2], *shape))
    if _suits_kernel(out) and can_write(out, features):
        _launch(launch, "blend_columns", features, idx, weights, features.shape[2], out)
    else:
        fill("out", out, blend(features.detach(), idx, weights).view(out.shape))


def spread(grad: Tensor, idx: Tensor, weights: Tensor | None, size: int) -> Tensor:
    """``(B, C, size)``, from ``grad (B, C, M)``."""
    _check("grad_out", grad, idx, weights)
    check_shape("grad_out", grad, (*grad.shape[:2], idx.shape[1]))
    weights = None if weights is None else weights.detach()
    if _suits_kernel(grad):
        return _spread(grad, idx, weights, size)
    shares = grad if weights is None else (grad[..., None] * weights[:, None]).flatten(2)
    return shares.new_zeros(*grad.shape[:2], size).scatter_add_(2, _for_each_channel(idx, grad), shares)


def singly(idx: Tensor) -> Tensor:
    """``idx (B, ...)`` as lists of one neighbour, which is what ``blend`` needs in order to copy columns."""
    if idx.dim() < 2:
        raise ValueError(f"idx must have shape (B, M, ...), got {tuple(idx.shape)}")
    return idx.flatten(1).unsqueeze(2)
