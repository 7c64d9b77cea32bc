"""Every neighbour within a radius."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from . import _native
from ._forest import forest_of, plant
from ._gather import gather, gather_gradient
from ._index import Index, searched
from ._library import define_differentiable, needs_reference, run_reference
from ._native import Launch
from ._platform import host_memory
from ._search import RAGGED, dist2_gradients, query_and_points, squared_radius
from ._views import exceeds, with_batch_axis
from .results import Pairs

_MOST_SCANNED_QUERIES = (
    64  # for each cloud. Building a tree takes a CPU as long as scanning for about twice as many.
)


@cache
def _memory(device: torch.device) -> int:
    """The bytes that this process could ever have there."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return host_memory()


def _count(balls: dict[str, Any], offsets: Tensor, radius: float) -> int:
    """Fills ``offsets``, which arrive as zeros, and returns their last."""
    data = balls["query"]["data"]
    memory = _memory(data.device)
    most, counts = memory // (offsets.element_size() + data.element_size()), offsets[1:]
    _native.launch("radius_count", data, balls=balls, most=most, counts=counts)
    counts.cumsum_(0)
    pairs = int(offsets[-1])
    if pairs > most:
        raise MemoryError(
            f"radius {radius} takes in over {most:,} pairs, which would not fit the {memory / 2**30:.1f} GiB "
            f"of memory on {data.device}. Use a smaller radius, fewer queries at a time, or ball_query"
        )
    return pairs


def _run(
    launch: Launch,
    query: Tensor,
    points: Tensor,
    radius: float,
    forest: Tensor | None,
    *ragged: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    queries, source = query_and_points(query, points, *ragged)
    data, radius2 = queries["data"], squared_radius(radius)
    rows = data.shape[0] * data.shape[1] if data.dim() == 3 else data.shape[0]
    if forest is None and exceeds(rows, _MOST_SCANNED_QUERIES * source["count"]):
        forest = plant(launch, source)
    balls = {"query": queries, "points": source, "forest": forest_of(source, forest), "radius2": radius2}
    offsets = data.new_zeros(size=(rows + 1,), dtype=torch.int64)
    pairs: Any  # symbolic when traced
    if launch is _native.launch:
        pairs = _count(balls, offsets, radius)
    else:  # traced, or only checked
        pairs = 0 if data.is_meta else torch.library.get_ctx().new_dynamic_size()
    idx, dist2 = offsets.new_empty(size=(pairs,)), data.new_empty(size=(pairs,))
    launch("radius_query", data, balls=balls, ptr=offsets, pairs=pairs, idx=idx, dist2=dist2)
    return dist2, idx, offsets


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor, Tensor]) -> None:
    ctx.save_for_backward(inputs[0], inputs[1], output[1], output[2])


def _differentiate(ctx: Any, grad: Tensor, *_: None) -> tuple[Tensor | None, Tensor | None]:
    """Each pair counts as a query of its own, with one neighbour."""
    query, points, idx, offsets = ctx.saved_tensors
    needed, rows = ctx.needs_input_grad, Pairs(idx, grad, offsets).query_idx
    if points.dim() == 3:
        idx = idx + rows // query.shape[1] * points.shape[1]
    queries = query.flatten(0, -2)
    of_pairs, of_points = dist2_gradients(
        grad.unsqueeze(1), gather(queries, rows), points.flatten(0, -2), idx.unsqueeze(1), needed
    )
    return (
        gather_gradient(of_pairs, rows, queries.shape[:1]).view(query.shape) if needed[0] else None,
        of_points.view(points.shape) if needed[1] else None,
    )


_op = define_differentiable(
    f"radius_query(Tensor query, Tensor points, float radius, Tensor? forest, {RAGGED}) "
    "-> (Tensor dist2, Tensor idx, Tensor offsets)",
    _run,
    _save,
    _differentiate,
)


def radius_query(
    query: Tensor,
    points: Tensor | Index,
    radius: float,
    *,
    lengths: Tensor | None = None,
    ptr: Tensor | None = None,
    query_lengths: Tensor | None = None,
    query_ptr: Tensor | None = None,
) -> Pairs:
    """Every point with ``dist2 < radius ** 2`` around each query, by ascending index.

    The inputs are those of ``knn``. The result's size depends on the data, so on CUDA this waits for the
    device. A result larger than the device's memory raises ``MemoryError`` before it is allocated.

    Returns:
        Flat ``idx`` and differentiable ``dist2``, of which query i owns ``ptr[i]:ptr[i + 1]``. Padded queries
        count as ``B * M`` rows, and those that are padding own nothing.
    """
    points, lengths, ptr, forest = searched(query, points, lengths, ptr)
    if needs_reference(query=query, points=points):
        del forest
        return run_reference(radius_query, locals())
    query = with_batch_axis(query, points, query_ptr)
    dist2, idx, offsets = _op(query, points, radius, forest, lengths, ptr, query_lengths, query_ptr)
    return Pairs(idx, dist2, offsets)
