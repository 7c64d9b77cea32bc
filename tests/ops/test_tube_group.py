import pytest
import torch

import pointops
from pointops import reference
from pointops.results import Tubes
from tests.ops import oracle
from tests.ops.clouds import assert_equal, to_numpy
from tests.ops.videos import oracle_tubes


@pytest.mark.parametrize("channels", [None, 0, 1, 6, 65])
@pytest.mark.parametrize("pad_mode", ["empty", "replicate"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_offsets_time_then_features(ops, device, rng, dtype, pad_mode, channels):
    video, tubes = oracle_tubes(rng, device, dtype, pad_mode)
    features = (
        None if channels is None else torch.randn(*video.shape[:3], channels, dtype=dtype, device=device)
    )
    out = ops.tube_group(video, tubes, features)
    assert out.dtype == dtype
    for b in range(2):
        inputs = map(to_numpy, (video[b], tubes.anchors[b], tubes.idx[b], tubes.frames))
        assert_equal(out[b], oracle.tube_group(*inputs, None if channels is None else to_numpy(features[b])))


def test_int32_indices(ops, device, rng):
    video, tubes = oracle_tubes(rng, device)
    narrow = tubes._replace(idx=tubes.idx.int(), frames=tubes.frames.int())
    assert torch.equal(ops.tube_group(video, narrow), ops.tube_group(video, tubes))


def test_an_empty_frame_is_never_read_whatever_the_indices_say(ops, device, rng):
    video, tubes = oracle_tubes(rng, device)
    careless = torch.where(tubes.frames[:, :, None, None] < 0, 1, tubes.idx)
    assert torch.equal(ops.tube_group(video, tubes._replace(idx=careless)), ops.tube_group(video, tubes))


def test_gradients_reach_frames_that_are_read_often_out_of_order_or_never(device):
    video = torch.zeros(2, 40, 5, 3, device=device, requires_grad=True)
    frames, idx = (
        torch.randint(-1, high, shape, device=device)
        for high, shape in ((30, (50, 3)), (5, (2, 50, 3, 2, 4)))
    )
    tubes = Tubes(torch.zeros(2, 50, 2, 3, device=device), idx, frames)
    grad = torch.randint(-3, 4, (*idx.shape, 4), device=device).float()
    assert torch.equal(
        *(torch.autograd.grad(ops.tube_group(video, tubes), video, grad)[0] for ops in (pointops, reference))
    )
