"""Ball queries through neighbouring frames of a point cloud video."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from ._fps import sample
from ._gather import gather_gradient, take_points, take_rows
from ._library import define_differentiable, needs_reference, run_reference
from ._native import MAX_CLOUD_SIZE, Launch
from ._search import squared_radius
from ._views import (
    Clouds,
    Pairing,
    cast,
    check_choice,
    check_count,
    check_shape,
    check_video,
    compute_type,
    exceeds,
    integers,
    padded_clouds,
    plain_slots,
    reals,
)
from .results import Tubes


def _count_windows(length: int, kernel: int, stride: int, before: int, after: int) -> int:
    if kernel < 1 or kernel % 2 == 0:
        raise ValueError(f"kernel must be odd and positive, got {kernel}")
    if stride < 1:
        raise ValueError(f"stride must be positive, got {stride}")
    if not (0 <= before <= MAX_CLOUD_SIZE and 0 <= after <= MAX_CLOUD_SIZE):
        raise ValueError(f"padding must be between 0 and {MAX_CLOUD_SIZE:,}, got {(before, after)}")
    spare = length + before + after - kernel
    if exceeds(0, spare) or exceeds(spare % stride, 0):
        raise ValueError(
            f"kernel {kernel} and stride {stride} must tile the padded video exactly, "
            f"got {length} frames with padding {(before, after)}"
        )
    steps = spare // stride + 1
    if exceeds(steps * kernel, MAX_CLOUD_SIZE):
        raise ValueError(
            f"kernel {kernel} and padding {(before, after)} must give at most {MAX_CLOUD_SIZE:,} taps, "
            f"got {steps * kernel:,}"
        )
    return steps


def _windows(
    device: torch.device,
    batch: int,
    length: int,
    steps: int,
    kernel: int,
    stride: int,
    before: int,
    after: int,
    mode: str,
) -> tuple[Tensor, Tensor]:
    """The frame that each tap reads, ``(T', kernel)``, and the middle ones for each video, ``(B, T')``."""
    starts = torch.arange(0, steps * stride, stride, device=device).unsqueeze(1)
    frames = starts + torch.arange(-before, kernel - before, device=device)
    if mode == "replicate":
        frames.clamp_(min=0).clamp_(max=length - 1)
    else:
        if before > 1:
            frames.clamp_(min=-1)
        if after:
            frames.masked_fill_(frames >= length, -1)
    return frames, frames.select(1, kernel // 2).expand(batch, steps).contiguous()


# Making these takes longer than a small query. A GPU makes them anew, for its streams and graphs.
_MOST_KEPT = 1 << 14  # elements
_kept_windows = lru_cache(maxsize=64)(_windows)


def _sample_anchors(
    launch: Launch, source: Clouds, middles: Tensor, length: int, count: int
) -> tuple[Tensor, Tensor]:
    """The anchors, and their indices in the middle frames."""
    batch, steps = middles.shape
    rows, lengths, windows = source["rows"], source["lengths"], batch * steps
    by_time = plain_slots(middles, count=batch, queries=1, k=steps, rows=length)
    points = take_points(launch, source["data"], by_time, (windows, rows, 3), rows * 3)
    if lengths is not None:
        lengths = take_rows(launch, lengths, by_time, (windows,), 1, None)
    middle_frames = padded_clouds(points, count=windows, rows=rows, dim=3, lengths=lengths)
    picks = sample(launch, middle_frames, count, 0, None, None)
    by_pick = plain_slots(picks, count=windows, queries=1, k=count, rows=rows)
    return take_points(launch, points, by_pick, (batch, steps, count, 3), 3), picks


def _run(
    launch: Launch,
    video: Tensor,
    anchors: Tensor | None,
    lengths: Tensor | None,
    radius: float,
    k: int,
    spatial_stride: int | None,
    taps: int,
    stride: int,
    before: int,
    after: int,
    pad_mode: str,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Returns the anchors, ``idx``, ``frames`` and the anchors' indices, or for given anchors empty ends."""
    check_video(video)
    check_count("k", k)
    batch, length, rows, _ = video.shape
    check_count("the number of points in a frame of video", rows)
    data = reals("video", video, compute_type(video, anchors), video)
    if lengths is not None:
        lengths = integers("lengths", lengths, video, (batch, length))
    source = padded_clouds(data, count=batch * length, rows=rows, dim=3, lengths=lengths)
    check_choice("pad_mode", pad_mode, ("empty", "replicate"))
    steps, radius2 = _count_windows(length, taps, stride, before, after), squared_radius(radius)
    if anchors is None:
        if spatial_stride is None or spatial_stride < 1:
            raise ValueError(f"spatial_stride must be positive if no anchors are given, got {spatial_stride}")
        count = rows // spatial_stride
    else:
        check_shape("anchors", anchors, (batch, steps, anchors.shape[-2] if anchors.dim() > 1 else 1, 3))
        count = anchors.shape[2]
        check_count("the number of anchors", count)
        anchors = reals("anchors", anchors, data.dtype, video)
    # The largest array comes first, so that a result too large for memory fails before any work is done.
    idx = data.new_empty((batch, steps, taps, count, k), dtype=torch.int64)
    keep = type(video) is Tensor and video.is_cpu and steps * (batch + taps) <= _MOST_KEPT
    windows = _kept_windows if keep else _windows
    frames, middles = windows(video.device, batch, length, steps, taps, stride, before, after, pad_mode)
    if anchors is None:
        anchors, picks = _sample_anchors(launch, source, middles, length, count)
        sampled = cast(anchors, video.dtype)
    else:
        sampled, picks = video.new_empty(0), frames.new_empty(0)
    queries = padded_clouds(anchors, count=batch * steps, rows=count, dim=3)
    pairing: Pairing = {"frames": frames, "frames_in": length, "frames_out": steps, "taps": taps}
    launch(
        "search",
        data,
        query=queries,
        points=source,
        pairing=pairing,
        k=k,
        radius2=radius2,
        by_index=True,
        pad_first=True,
        idx=idx,
        dist2=None,
    )
    return sampled, idx, frames.clone() if keep else frames, picks


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*output[2:])
    ctx.shape, ctx.sampled = inputs[0].shape, inputs[1] is None


def _differentiate(ctx: Any, grad: Tensor, *_: None) -> tuple[Tensor | None]:
    if not ctx.sampled:
        return (None,)
    frames, picks = ctx.saved_tensors
    batch, length, rows, _dim = ctx.shape
    steps, taps = frames.shape
    to_frames = gather_gradient(grad.flatten(0, 1), picks, (batch * steps, rows))
    middles = frames[:, taps // 2].expand(batch, steps)
    return (
        gather_gradient(to_frames.view(batch, steps, rows * 3), middles, (batch, length)).view(ctx.shape),
    )


_op = define_differentiable(
    "tube_query(Tensor video, Tensor? anchors, Tensor? lengths, float radius, SymInt k, int? spatial_stride, "
    "int kernel, int stride, int before, int after, str pad_mode) -> (Tensor, Tensor, Tensor, Tensor)",
    _run,
    _save,
    _differentiate,
)


def tube_query(
    video: Tensor,
    radius: float,
    k: int,
    *,
    spatial_stride: int | None = None,
    kernel: int = 3,
    stride: int = 1,
    padding: tuple[int, int] = (0, 0),
    pad_mode: str = "empty",
    anchors: Tensor | None = None,
    lengths: Tensor | None = None,
) -> Tubes:
    """Slides a window of ``kernel`` frames along a video, and searches each around the window's anchors.

    A ball keeps its first ``k`` points by index. Spare slots repeat the first hit; an empty ball is -1.

    Args:
        video: ``(B, T, N, 3)`` with optional ``lengths (B, T)``.
        spatial_stride: take ``M = N // spatial_stride`` anchors from each window's middle frame by ``fps``.
            Where the frame runs short they are NaN.
        stride, padding: along time, giving ``T' = (T + sum(padding) - kernel) / stride + 1`` windows.
        pad_mode: a padding frame is ``"empty"``, or with ``"replicate"`` the nearest real one.
        anchors: ``(B, T', M, 3)``, to use instead of sampled ones.
    """
    if needs_reference(video=video):
        return run_reference(tube_query, locals())
    if not isinstance(padding, (tuple, list)) or len(padding) != 2:
        raise ValueError(f"padding must be two counts of frames, (before, after), got {padding}")
    sampled, idx, frames, _ = _op(
        video, anchors, lengths, radius, k, spatial_stride, kernel, stride, *padding, pad_mode
    )
    return Tubes(sampled if anchors is None else anchors, idx, frames)
