"""Checks tensors and describes them to the kernels, as the views of csrc/common/views.h."""

import math
from collections.abc import Collection, Sequence
from typing import TypedDict

import torch
from torch import Tensor

from ._native import MAX_CLOUD_SIZE


class Clouds(TypedDict):
    data: Tensor
    lengths: Tensor | None
    ptr: Tensor | None
    count: int
    rows: int
    dim: int
    prefix: str


class Pairing(TypedDict):
    frames: Tensor | None
    frames_in: int
    frames_out: int
    taps: int


class Slots(TypedDict):
    idx: Tensor
    count: int
    queries: int
    k: int
    sources: int
    rows: int
    pairing: Pairing


ONE_TO_ONE = Pairing(frames=None, frames_in=0, frames_out=0, taps=1)  # cloud b with cloud b


def exceeds(size: int, limit: int) -> bool:
    """``size > limit``, but false while either is symbolic, so that tracing does not narrow its range."""
    return type(size) is int and type(limit) is int and size > limit


def check_shape(name: str, tensor: Tensor, expected: Sequence[int]) -> None:
    if tensor.shape != tuple(expected):
        raise ValueError(f"{name} must have shape {tuple(expected)}, got {tuple(tensor.shape)}")


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def check_count(name: str, count: int, source: Clouds | None = None) -> None:
    """A count is never negative, and not more than the clouds of a plain batch ``source`` hold."""
    if type(count) is int and not 0 <= count <= MAX_CLOUD_SIZE:
        raise ValueError(f"{name} must be between 0 and {MAX_CLOUD_SIZE:,}, got {count}")
    if source and source["lengths"] is None and source["ptr"] is None and exceeds(count, source["rows"]):
        raise ValueError(f"{name} must be at most the number of points, {source['rows']}, got {count}")


def check_device(name: str, tensor: Tensor, like: Tensor) -> None:
    if tensor.device != like.device:
        raise ValueError(f"{name} must be on device {like.device} with the other inputs, got {tensor.device}")


def compute_type(*tensors: Tensor | None) -> torch.dtype:
    for tensor in tensors:
        if tensor is not None and tensor.dtype is torch.float64:
            return torch.float64
    return torch.float32


def cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor if tensor.dtype is dtype else tensor.to(dtype)  # the test is far cheaper than the call


def reals(name: str, tensor: Tensor, dtype: torch.dtype, like: Tensor) -> Tensor:
    """A contiguous ``tensor`` of the compute type."""
    if tensor.dtype is dtype and (tensor is like or tensor.device == like.device):
        return tensor.contiguous()
    if not tensor.dtype.is_floating_point:
        raise TypeError(f"{name} must have a floating-point dtype, got {tensor.dtype}")
    check_device(name, tensor, like)
    return cast(tensor, dtype).contiguous()


def integers(name: str, tensor: Tensor, like: Tensor, shape: Sequence[int] | None = None) -> Tensor:
    """A contiguous int64 ``tensor``."""
    if tensor.dtype is not torch.int64 and tensor.dtype is not torch.int32:
        raise TypeError(f"{name} must have dtype int64 or int32, got {tensor.dtype}")
    check_device(name, tensor, like)
    if shape is not None:
        check_shape(name, tensor, shape)
    return cast(tensor, torch.int64).contiguous()


def check_rows(name: str, tensor: Tensor, points: Tensor) -> None:
    """``tensor`` has a row of channels for each of ``points``."""
    if tensor.shape[:-1] != points.shape[:-1]:
        expected = ", ".join(map(str, points.shape[:-1]))
        raise ValueError(f"{name} must have shape ({expected}, C), got {tuple(tensor.shape)}")


def check_layout(name: str, tensor: Tensor, width: str = "D") -> None:
    if tensor.dim() not in (2, 3):
        raise ValueError(f"{name} must have shape (B, N, {width}) or (N, {width}), got {tuple(tensor.shape)}")


def check_video(video: Tensor) -> None:
    if video.dim() != 4 or video.shape[3] != 3:
        raise ValueError(f"video must have shape (B, T, N, 3), got {tuple(video.shape)}")


def clouds(name: str, data: Tensor, lengths: Tensor | None, ptr: Tensor | None, prefix: str = "") -> Clouds:
    """Describes a padded or packed batch. ``data`` comes from ``reals``."""
    shape = data.shape
    axes = len(shape)
    if axes != 2 and axes != 3:  # the test is far cheaper than the call
        check_layout(name, data)
    rows, dim = shape[-2], shape[-1]
    if exceeds(1, dim):
        raise ValueError(f"{name} must have at least one coordinate, got shape {tuple(shape)}")
    if axes == 3:
        batch = shape[0]
        if ptr is not None:
            raise ValueError(f"{prefix}ptr needs packed {name} of shape (N, D), got {tuple(shape)}")
        if lengths is not None:
            lengths = integers(f"{prefix}lengths", lengths, data, (batch,))
    elif lengths is not None:
        raise ValueError(f"{prefix}lengths needs padded {name} of shape (B, N, D), got {tuple(shape)}")
    elif ptr is None:
        batch = 1
    else:
        ptr = integers(f"{prefix}ptr", ptr, data)
        if ptr.dim() != 1 or exceeds(2 if exceeds(rows, 0) else 1, ptr.shape[0]):
            raise ValueError(f"{prefix}ptr must be B + 1 offsets, 0 to {rows}, got shape {tuple(ptr.shape)}")
        batch = ptr.shape[0] - 1
    if exceeds(rows, MAX_CLOUD_SIZE):
        raise ValueError(f"{name} must have at most {MAX_CLOUD_SIZE:,} rows, got {rows:,}")
    return {
        "data": data,
        "lengths": lengths,
        "ptr": ptr,
        "count": batch,
        "rows": rows,
        "dim": dim,
        "prefix": prefix,
    }


def padded_clouds(data: Tensor, *, count: int, rows: int, dim: int, lengths: Tensor | None = None) -> Clouds:
    """Describes a padded batch that needs no checks, whatever shape ``data`` has."""
    return {
        "data": data,
        "lengths": lengths,
        "ptr": None,
        "count": count,
        "rows": rows,
        "dim": dim,
        "prefix": "",
    }


def with_batch_axis(query: Tensor, points: Tensor, query_ptr: Tensor | None) -> Tensor:
    """One cloud of queries beside padded points is a batch of one, so that its indices suit those points."""
    return query.unsqueeze(0) if points.dim() == 3 and query.dim() == 2 and query_ptr is None else query


def check_pair(names: str, a: Clouds, b: Clouds, may_search_packed: bool = False) -> None:
    """Two batches that an op compares have the same layout, number of clouds and dimension.

    With ``may_search_packed``, a padded ``a`` can also go with a packed ``b``.
    """
    layouts_fit = a["data"].dim() == b["data"].dim() or (may_search_packed and b["data"].dim() == 2)
    if not layouts_fit or a["dim"] != b["dim"]:
        raise ValueError(
            f"{names} must be both (B, N, D) or both (N, D), with the same D, "
            f"got shapes {tuple(a['data'].shape)} and {tuple(b['data'].shape)}"
        )
    if a["count"] != b["count"]:
        hint = f" (see {a['prefix']}ptr and {b['prefix']}ptr)" if b["data"].dim() == 2 else ""
        raise ValueError(
            f"{names} must hold the same number of clouds, got {a['count']} and {b['count']}{hint}"
        )


def plain_slots(idx: Tensor, *, count: int, queries: int, k: int, rows: int) -> Slots:
    """Describes checked indices, each into its own cloud of ``rows`` rows."""
    return {
        "idx": idx,
        "count": count,
        "queries": queries,
        "k": k,
        "sources": count,
        "rows": rows,
        "pairing": ONE_TO_ONE,
    }


def slots(idx: Tensor, source: Sequence[int], frames: Tensor | None, like: Tensor) -> Slots:
    """Describes indices into rows of shape ``source``: (N,), (B, N) or, with ``frames``, (B, T, N)."""
    idx = integers("idx", idx, like)
    shape = idx.shape
    if len(source) not in ((1, 2) if frames is None else (3,)):
        raise ValueError(f"the source must be (N,), (B, N) or, with frames, (B, T, N), got {tuple(source)}")
    if frames is not None:
        batch, length, rows = source
        if len(shape) != 5 or shape[0] != batch:
            raise ValueError(f"tubes.idx must have shape ({batch}, T', kernel, M, k), got {tuple(shape)}")
        _, steps, taps, anchors, k = shape
        frames = integers("tubes.frames", frames, like, (steps, taps))
        pairing: Pairing = {"frames": frames, "frames_in": length, "frames_out": steps, "taps": taps}
        return {
            "idx": idx,
            "count": batch * steps,
            "queries": anchors,
            "k": k,
            "sources": batch * length,
            "rows": rows,
            "pairing": pairing,
        }
    batch = 1
    if len(source) == 2:
        batch = source[0]
        if not shape or shape[0] != batch:
            raise ValueError(f"idx must have shape ({batch}, ...) to match the batch, got {tuple(shape)}")
        shape = shape[1:]
    return plain_slots(
        idx, count=batch, queries=math.prod(shape[:-1]), k=shape[-1] if shape else 1, rows=source[-1]
    )


def center_shape(idx: Tensor, frames: Tensor | None, dim: int) -> tuple[int, ...]:
    """The shape of the centres, or anchors, that ``idx`` lists the neighbours of."""
    shape = idx.shape
    return (*shape[:-1], dim) if frames is None else (shape[0], shape[1], shape[3], dim)


def optional_output(wanted: bool, like: Tensor, shape: Sequence[int]) -> Tensor:
    """An op's outputs cannot be None, so an unwanted one is empty: its address is null to the kernel."""
    return like.new_empty(size=shape if wanted else (0,))  # by keyword, torch parses it in half the time
