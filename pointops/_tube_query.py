"""Ball queries through neighbouring frames of a point cloud video."""

import math

import torch
from torch import Tensor

from ._fps import fps
from ._gather import gather
from ._library import define, needs_reference, run_reference
from ._native import Launch
from ._search import squared_radius
from ._views import check_choice, check_count, check_video, clouds, compute_type, integers, reals
from .results import Tubes


def _run(
    launch: Launch,
    video: Tensor,
    anchors: Tensor,
    frames: Tensor,
    radius: float,
    k: int,
    lengths: Tensor | None,
) -> Tensor:
    check_video(video)
    check_count("k", k)
    if frames.dim() != 2:
        raise ValueError(f"frames must have shape (T', kernel), got {tuple(frames.shape)}")
    batch, length = video.shape[:2]
    steps, taps = frames.shape
    if anchors.dim() != 4 or anchors.shape[:2] != (batch, steps) or anchors.shape[3] != 3:
        raise ValueError(f"anchors must have shape ({batch}, {steps}, M, 3), got {tuple(anchors.shape)}")
    dtype = compute_type(video, anchors)
    if lengths is not None:
        lengths = integers("lengths", lengths, video, (batch, length)).flatten()
    source = clouds("video", reals("video", video, dtype, video).flatten(0, 1), lengths, None)
    queries = clouds("anchors", reals("anchors", anchors, dtype, video).flatten(0, 1), None, None)
    pairing = (integers("frames", frames, video), length, steps, taps)
    idx = video.new_empty((batch, steps, taps, queries.rows, k), dtype=torch.int64)
    launch("search", source.data, queries, source, pairing, k, squared_radius(radius), True, True, idx, None)
    return idx


_op = define(
    "tube_query(Tensor video, Tensor anchors, Tensor frames, float radius, SymInt k, Tensor? lengths) "
    "-> Tensor",
    _run,
)


def _tap_frames(video: Tensor, kernel: int, stride: int, padding: tuple[int, int], pad_mode: str) -> Tensor:
    check_choice("pad_mode", pad_mode, ("empty", "replicate"))
    if kernel < 1 or kernel % 2 == 0:
        raise ValueError(f"kernel must be odd and positive, got {kernel}")
    if stride < 1:
        raise ValueError(f"stride must be positive, got {stride}")
    if not isinstance(padding, tuple | list) or len(padding) != 2 or padding[0] < 0 or padding[1] < 0:
        raise ValueError(f"padding must be two counts of frames, (before, after), got {padding}")
    length = video.shape[1]
    spare = length + padding[0] + padding[1] - kernel
    if spare < 0 or spare % stride:
        raise ValueError(
            f"kernel {kernel} and stride {stride} must tile the padded video exactly, "
            f"got {length} frames with padding {tuple(padding)}"
        )
    times = torch.arange(-padding[0], length + padding[1], device=video.device)
    if pad_mode == "replicate":
        times = times.clamp(0, length - 1)
    else:
        times = times.clamp(min=-1).masked_fill(times >= length, -1)
    return times.unfold(0, kernel, stride).contiguous()


def _sample_anchors(video: Tensor, times: Tensor, count: int, lengths: Tensor | None) -> Tensor:
    batch, length, size, _ = video.shape
    steps = times.shape[0]
    times = times.expand(batch, steps)
    frames = gather(video.flatten(2), times, fill=math.nan).view(batch * steps, size, 3)
    if lengths is not None:
        lengths = gather(integers("lengths", lengths, video, (batch, length)).unsqueeze(2), times).flatten()
    return gather(frames, fps(frames, count, lengths=lengths), fill=math.nan).view(batch, steps, count, 3)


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
    check_video(video)
    frames = _tap_frames(video, kernel, stride, padding, pad_mode)
    if anchors is None:
        if spatial_stride is None or spatial_stride < 1:
            raise ValueError(
                f"spatial_stride must be positive unless anchors are given, got {spatial_stride}"
            )
        if not video.dtype.is_floating_point:
            raise TypeError(f"video must have a floating-point dtype, got {video.dtype}")
        anchors = _sample_anchors(video, frames[:, kernel // 2], video.shape[2] // spatial_stride, lengths)
    return Tubes(anchors, _op(video, anchors, frames, radius, k, lengths), frames)
