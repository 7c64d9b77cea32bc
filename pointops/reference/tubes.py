"""Neighbourhoods that run through the frames of a point-cloud video."""

import torch
from torch import Tensor

from .._views import compute_type
from ..results import Tubes
from .grouping import gather, group
from .neighbors import ball_query
from .sampling import fps


def _take_frames(video: Tensor, frames: Tensor) -> Tensor:
    """``(B, *frames.shape, N, D)``, with every point absent where the frame is -1."""
    taken = gather(video.flatten(2), frames.expand(len(video), *frames.shape), fill=torch.nan)
    return taken.unflatten(-1, video.shape[2:])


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
    """See :func:`pointops.tube_query`."""
    _, duration, size, _ = video.shape
    frames = torch.arange(-padding[0], duration + padding[1], device=video.device).unfold(0, kernel, stride)
    nearest = frames.clamp(0, duration - 1)
    frames = nearest if pad_mode == "replicate" else torch.where(frames == nearest, frames, -1)
    if lengths is not None:
        inside = torch.arange(size, device=video.device) < lengths[..., None]
        video = torch.where(inside[..., None], video, torch.nan)
    if anchors is None:
        assert spatial_stride is not None
        middle = _take_frames(video, frames[:, kernel // 2])
        clouds = middle.flatten(0, 1)
        anchors = gather(clouds, fps(clouds, size // spatial_stride), fill=torch.nan).unflatten(
            0, middle.shape[:2]
        )
    taps = _take_frames(video.detach(), frames)
    queries = anchors.detach()[:, :, None].expand(-1, -1, kernel, -1, -1)
    idx = ball_query(queries.flatten(0, 2), taps.flatten(0, 2), radius, k, pad="first").idx
    return Tubes(anchors, idx.unflatten(0, taps.shape[:3]), frames)


def _rows(video: Tensor, tubes: Tubes) -> Tensor:
    """The tubes' indices into each video's frames laid end to end."""
    frames = tubes.frames[:, :, None, None]
    return torch.where((tubes.idx < 0) | (frames < 0), -1, frames * video.shape[2] + tubes.idx)


def _offsets(video: Tensor, tubes: Tubes, rows: Tensor, dtype: torch.dtype) -> Tensor:
    return group(video.flatten(1, 2).to(dtype), rows, tubes.anchors[:, :, None])


def tube_group(video: Tensor, tubes: Tubes, features: Tensor | None = None) -> Tensor:
    """See :func:`pointops.tube_group`."""
    rows, kernel = _rows(video, tubes), tubes.frames.shape[1]
    dt = torch.arange(kernel, device=video.device)[:, None, None] - kernel // 2
    parts = [
        _offsets(video, tubes, rows, compute_type(video, tubes.anchors, features)),
        (dt * (rows >= 0))[..., None],
    ]
    if features is not None:
        parts.append(gather(features.flatten(1, 2), rows))
    return torch.cat([part.to((video if features is None else features).dtype) for part in parts], -1)


def _pool(slots: Tensor, real: Tensor, pool: str) -> Tensor:
    """Pools ``slots (..., k, C)``, which are zero unless ``real (..., k, 1)``, over k."""
    if pool == "sum" or slots.shape[-2] == 0:
        return slots.sum(-2)
    if pool == "mean":
        return slots.sum(-2) / real.sum(-2).clamp(min=1)
    return torch.where(real.any(-2), torch.where(real, slots, -torch.inf).max(-2).values, 0)


def tube_aggregate(
    video: Tensor,
    tubes: Tubes,
    weight: Tensor,
    features: Tensor | None = None,
    *,
    combine: str = "mul",
    pool: str = "sum",
) -> Tensor:
    """See :func:`pointops.tube_aggregate`."""
    rows, dtype = _rows(video, tubes), compute_type(video, tubes.anchors, weight, features)
    with torch.autocast(video.device.type, enabled=False):
        slots = _offsets(video, tubes, rows, dtype) @ weight.to(dtype).T
    if features is not None:
        gathered = gather(features.flatten(1, 2).to(dtype), rows)
        slots = slots * gathered if combine == "mul" else slots + gathered
    pooled = _pool(slots, rows[..., None] >= 0, pool)
    return pooled.transpose(2, 3).to((weight if features is None else features).dtype).contiguous()
