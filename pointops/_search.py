"""What the neighbour searches share: their two batches, their kernel, and the gradient of ``dist2``."""

import math
from typing import Any

import torch
from torch import Tensor

from ._forest import Forest
from ._group import group, group_backward
from ._library import define_backward
from ._native import Launch
from ._views import (
    ONE_TO_ONE,
    Clouds,
    Slots,
    check_layout,
    check_pair,
    check_shape,
    clouds,
    compute_type,
    optional_output,
    reals,
    slots,
)

RAGGED = "Tensor? lengths, Tensor? ptr, Tensor? query_lengths, Tensor? query_ptr"


def query_and_points(query: Tensor, points: Tensor, *ragged: Tensor | None) -> tuple[Clouds, Clouds]:
    lengths, ptr, query_lengths, query_ptr = ragged
    dtype = compute_type(query, points)
    queries = clouds("query", reals("query", query, dtype, points), query_lengths, query_ptr, "query_")
    source = clouds("points", reals("points", points, dtype, points), lengths, ptr)
    check_pair("query and points", queries, source, may_search_packed=True)
    return queries, source


def squared_radius(radius: float) -> float:
    if not radius >= 0:
        raise ValueError(f"radius must be zero or more, got {radius}")
    return radius * radius


def search(
    launch: Launch,
    queries: Clouds,
    source: Clouds,
    k: int,
    radius2: float = math.inf,
    by_index: bool = False,
    pad_first: bool = False,
    forest: Forest | None = None,
    kernel: str = "search",
) -> tuple[Tensor, Tensor]:
    data = queries["data"]
    shape = (queries["count"], queries["rows"], k) if data.dim() == 3 else (queries["rows"], k)
    dist2, idx = data.new_empty(size=shape), data.new_empty(size=shape, dtype=torch.int64)
    fields = {
        "query": queries,
        "points": source,
        "pairing": ONE_TO_ONE,
        "k": k,
        "radius2": radius2,
        "by_index": by_index,
        "pad_first": pad_first,
        "idx": idx,
        "dist2": dist2,
    }
    if forest is None:
        launch(kernel, data, **fields)
    else:
        launch("search_forest", data, search=fields, forest=forest)
    return dist2, idx


def neighbor_slots(query: Tensor, points: Tensor, idx: Tensor) -> Slots:
    """Describes ``idx``, which must have the shape that a search of ``points`` for ``query`` gives."""
    check_layout("points", points)
    shape, idx_shape = points.shape, idx.shape
    if len(idx_shape) not in (len(shape), 3):
        raise ValueError(f"idx must have {len(shape)} dimensions, got shape {tuple(idx_shape)}")
    check_shape("query", query, (*idx_shape[:-1], shape[-1]))
    return slots(idx, shape[:-1], None, points)


def launch_backward(
    launch: Launch,
    grad: Tensor,
    query: Tensor,
    points: Tensor,
    view: Slots,
    want_query: bool,
    want_points: bool,
) -> tuple[Tensor, Tensor]:
    """The gradients of the query and the points, from a checked ``grad`` of ``dist2``."""
    grad_query = optional_output(want_query, grad, query.shape)
    grad_points = optional_output(want_points, grad, points.shape)
    if want_query or want_points:
        launch(
            "search_backward",
            grad,
            slots=view,
            dim=points.shape[-1],
            query=reals("query", query, grad.dtype, grad),
            points=reals("points", points, grad.dtype, grad),
            grad=grad,
            grad_query=grad_query,
            grad_points=grad_points,
        )
    return grad_query, grad_points


def _run_backward(
    launch: Launch,
    grad: Tensor,
    query: Tensor,
    points: Tensor,
    idx: Tensor,
    want_query: bool,
    want_points: bool,
) -> tuple[Tensor, Tensor]:
    view = neighbor_slots(query, points, idx)
    check_shape("grad", grad, idx.shape)
    grad = reals("grad", grad, compute_type(grad, query, points), points)
    return launch_backward(launch, grad, query, points, view, want_query, want_points)


_backward = define_backward(
    "search_backward(Tensor grad, Tensor query, Tensor points, Tensor idx, bool want_query, "
    "bool want_points) -> (Tensor, Tensor)",
    _run_backward,
)


def dist2_gradients(
    grad: Tensor, query: Tensor, points: Tensor, idx: Tensor, needed: tuple[bool, ...]
) -> tuple[Tensor, Tensor]:
    """The gradients of the query and the points."""
    if not torch.is_grad_enabled():
        return _backward(grad, query, points, idx, needed[0], needed[1])
    # This pass is itself being recorded, so it is built from ops that can be differentiated again.
    weighted = group(points.to(grad.dtype), idx, query) * (2 * grad).unsqueeze(-1)
    grad_points, grad_query, _ = group_backward(
        weighted, idx, None, points.shape[:-1], points.shape[-1], needed[1], needed[0], False
    )
    return grad_query, grad_points


def save_search(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(inputs[0], inputs[1], output[1])


def differentiate_search(ctx: Any, grad: Tensor, _: None) -> tuple[Tensor, Tensor]:
    query, points, idx = ctx.saved_tensors
    return dist2_gradients(grad, query, points, idx, ctx.needs_input_grad)
