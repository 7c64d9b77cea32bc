import numpy as np
import pytest
import torch

from tests.ops import oracle
from tests.ops.clouds import assert_equal, to_numpy
from tests.ops.videos import lattice_video


def check(ops, video, radius=2.5, k=5, spatial_stride=9, anchors=None, lengths=None, **window):
    tubes = ops.tube_query(
        video, radius, k, spatial_stride=spatial_stride, anchors=anchors, lengths=lengths, **window
    )
    defaults = {"kernel": 3, "stride": 1, "padding": (0, 0), "pad_mode": "empty"}
    frames = oracle.tube_frames(video.shape[1], **defaults | window)
    assert_equal(tubes.frames, frames)
    for b, clouds in enumerate(to_numpy(video)):
        if lengths is not None:
            clouds = [cloud[:length] for cloud, length in zip(clouds, lengths[b].tolist(), strict=True)]
        given = None if anchors is None else to_numpy(anchors[b])
        count = spatial_stride and video.shape[2] // spatial_stride
        expected_anchors, expected_idx = oracle.tube_query(clouds, frames, count, radius, k, given)
        assert_equal(tubes.anchors[b], expected_anchors)
        assert_equal(tubes.idx[b], expected_idx)


@pytest.fixture
def video(rng, device):
    return torch.tensor(lattice_video(rng), dtype=torch.float32, device=device)


def test_defaults(search, video):
    check(search, video)


@pytest.mark.parametrize("pad_mode", ["empty", "replicate"])
@pytest.mark.parametrize(
    ("kernel", "stride", "padding"),
    [(1, 1, (0, 0)), (1, 3, (0, 0)), (3, 2, (1, 0)), (3, 1, (1, 1)), (5, 2, (1, 2)), (3, 5, (2, 2))],
)
def test_temporal_windows(search, video, kernel, stride, padding, pad_mode):
    check(search, video, kernel=kernel, stride=stride, padding=padding, pad_mode=pad_mode)


@pytest.mark.parametrize(
    ("radius", "k", "spatial_stride"), [(0, 2, 9), (1, 3, 1), (np.inf, 50, 20), (2, 0, 9), (2, 3, 41)]
)
def test_extreme_balls_and_strides(search, video, radius, k, spatial_stride):
    check(search, video, radius, k, spatial_stride)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16])
def test_other_types(search, video, dtype):
    check(search, video.to(dtype))


def test_larger_frames(search, device, rng):
    check(search, torch.tensor(lattice_video(rng, 3, 1100), dtype=torch.float32, device=device), 1.5, 32, 100)


@pytest.mark.parametrize("index_dtype", [torch.int32, torch.int64])
def test_short_frames_have_nan_anchors(search, video, device, index_dtype):
    lengths = torch.tensor([[40, 2, 0, 17], [0, 40, 9, 1]], dtype=index_dtype, device=device)
    check(search, video, lengths=lengths, padding=(1, 1))


def test_given_anchors(search, video, device):
    anchors = torch.randint(-4, 5, (2, 2, 7, 3), device=device).float()
    anchors[0, 0, 0], anchors[1, 1, 2] = torch.nan, 99
    check(search, video, spatial_stride=None, anchors=anchors)
