"""Test videos, and tubes through them that the oracle found."""

import numpy as np
import torch

from pointops.results import Tubes
from tests.ops import oracle
from tests.ops.clouds import lattice, with_holes


def lattice_video(rng, duration=4, count=40):
    """Two videos; the second has holes."""
    video = lattice(rng, 2 * duration * count, side=3).reshape(2, -1, 3)
    video[1] = with_holes(rng, video[1])
    return video.reshape(2, duration, count, 3)


def oracle_tubes(rng, device, dtype=torch.float32, pad_mode="empty", k=5):
    """A video and tubes with full, part-filled and empty balls, padding frames, and missing anchors."""
    video = lattice_video(rng, duration=3)
    frames = oracle.tube_frames(3, 3, 1, (2, 1), pad_mode)
    anchors, idx = zip(*(oracle.tube_query(clouds, frames, 4, 2.5, k) for clouds in video), strict=True)
    anchors, idx, frames = (torch.tensor(np.array(part), device=device) for part in (anchors, idx, frames))
    return torch.tensor(video, dtype=dtype, device=device), Tubes(anchors.to(dtype), idx, frames)
