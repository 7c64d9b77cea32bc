"""The Chamfer distance."""

import math

from .graph import Value, where
from .layout import Batch, finite, within
from .neighbors import batches, search


def _one_way(source: Batch, target: Batch, squared: bool) -> tuple[Value, Value]:
    """Each cloud's mean, and each point's nearest."""
    dist2, idx = (slots.squeeze(2) for slots in search(source, target, 1))
    lengths = source.lengths
    terms = where(within(lengths, dist2.size(1)), dist2 if squared else dist2.sqrt(), 0)
    sound = (lengths > 0) & finite(source.points).squeeze(2).count(1).equals(lengths)
    return where(sound, terms.sum(1) / lengths.cast(terms.dtype), math.nan), source.rows(
        target.indices(idx, 2)
    )


def chamfer_distance(
    x: Value,
    y: Value,
    squared: bool,
    x_lengths: Value | None,
    x_ptr: Value | None,
    y_lengths: Value | None,
    y_ptr: Value | None,
    reduction: str = "none",
) -> list[Value]:
    xs, ys = batches(x, y, y_lengths, y_ptr, x_lengths, x_ptr)
    (there, x_nearest), (back, y_nearest) = _one_way(xs, ys, squared), _one_way(ys, xs, squared)
    loss = there + back
    if reduction != "none":
        loss = loss.apply("ReduceMean" if reduction == "mean" else "ReduceSum", keepdims=0)
    return [loss, x_nearest, y_nearest]
