"""Farthest point sampling."""

import torch
from torch import Tensor

from ._library import define, needs_reference, run_reference
from ._native import Launch
from ._views import Clouds, check_count, clouds, compute_type, integers, reals


def sample(
    launch: Launch, source: Clouds, k: int, start: int, starts: Tensor | None, counts: Tensor | None
) -> Tensor:
    data, batch = source["data"], source["count"]
    if starts is not None:
        starts = integers("start", starts, data, (batch,))
    if counts is not None:
        counts = integers("counts", counts, data, (batch,))
    idx = torch.empty(batch, k, dtype=torch.int64, device=data.device)
    launch("fps", data, points=source, k=k, start=start, starts=starts, counts=counts, idx=idx)
    return idx


def split_start(start: int | Tensor) -> tuple[int, Tensor | None]:
    """``start`` as the two arguments that an op's schema needs for it."""
    return (0, start) if isinstance(start, Tensor) else (start, None)


def _run(
    launch: Launch,
    points: Tensor,
    k: int,
    start: int,
    starts: Tensor | None,
    counts: Tensor | None,
    lengths: Tensor | None,
    ptr: Tensor | None,
) -> Tensor:
    source = clouds("points", reals("points", points, compute_type(points), points), lengths, ptr)
    check_count("k", k, source)
    return sample(launch, source, k, start, starts, counts)


_op = define(
    "fps(Tensor points, SymInt k, SymInt start, Tensor? starts, Tensor? counts, Tensor? lengths, "
    "Tensor? ptr) -> Tensor",
    _run,
)


def fps(
    points: Tensor,
    k: int,
    *,
    start: int | Tensor = 0,
    counts: Tensor | None = None,
    lengths: Tensor | None = None,
    ptr: Tensor | None = None,
) -> Tensor:
    """Exact farthest point sampling. No index is repeated, and ties go to the lowest.

    Args:
        points: ``(B, N, D)`` with optional ``lengths (B,)``, or ``(N, D)`` with optional ``ptr (B + 1,)``.
        k: samples per cloud.
        start: the first sample, counted from each cloud's first point: an int, or ``(B,)``. If that point is
            not finite, the first finite one is used.
        counts: ``(B,)``, to take fewer than ``k`` from some clouds.

    Returns:
        ``(B, k)`` indices in the order of selection, padded with -1.
    """
    if needs_reference(points=points):
        return run_reference(fps, locals())
    return _op(points, k, *split_start(start), counts, lengths, ptr)
