import pytest
import torch

import pointops
from pointops import reference
from pointops.results import Tubes
from tests.ops import oracle
from tests.ops.calls import loss
from tests.ops.clouds import assert_equal, to_numpy
from tests.ops.videos import oracle_tubes

POOLS = pytest.mark.parametrize("pool", ["sum", "mean", "max"])
COMBINES = pytest.mark.parametrize("combine", ["mul", "add", None])


def integer_inputs(rng, device, channels, combine, dtype=torch.float32, k=5):
    """Small integers, so that the maximum has ties and does not depend on rounding."""
    video, tubes = oracle_tubes(rng, device, dtype, k=k)
    weight = torch.randint(-2, 3, (channels, 3), device=device).to(dtype)
    features = torch.randint(-2, 3, (*video.shape[:3], channels), device=device).to(dtype)
    return video, tubes, weight, features if combine else None


@POOLS
@COMBINES
@pytest.mark.parametrize(
    ("channels", "k", "dtype"),
    [(1, 5, torch.float32), (45, 9, torch.float32), (7, 40, torch.float64), (4, 0, torch.float32)],
)
def test_values(ops, device, rng, channels, k, dtype, combine, pool):
    video, tubes, weight, features = integer_inputs(rng, device, channels, combine, dtype, k)
    out = ops.tube_aggregate(video, tubes, weight, features, combine=combine or "mul", pool=pool)
    for b in range(2):
        inputs = map(to_numpy, (video[b], tubes.anchors[b], tubes.idx[b], tubes.frames, weight))
        expected = oracle.tube_aggregate(*inputs, to_numpy(features[b]) if combine else None, combine, pool)
        torch.testing.assert_close(out[b], torch.tensor(expected, dtype=dtype, device=device))


@POOLS
@COMBINES
@pytest.mark.parametrize("channels", [3, 83])
def test_gradients_match_the_reference_among_ties_and_holes(device, rng, channels, combine, pool):
    video, tubes, weight, features = integer_inputs(rng, device, channels, combine)
    inputs = [
        tensor.requires_grad_() for tensor in (video, tubes.anchors, weight, features) if tensor is not None
    ]
    outs = [
        ops.tube_aggregate(video, tubes, weight, features, combine=combine or "mul", pool=pool)
        for ops in (pointops, reference)
    ]
    torch.testing.assert_close(
        *(torch.autograd.grad(loss([out]), inputs) for out in outs), rtol=1e-4, atol=1e-3
    )


def test_max_sends_its_gradient_to_the_first_best_slot(ops, device):
    video = torch.zeros(1, 1, 3, 3, device=device)
    idx = torch.tensor([0, 2, 1, 2], device=device).reshape(1, 1, 1, 1, 4)
    tubes = Tubes(video[:, :, :1], idx, idx.new_zeros(1, 1))
    features = torch.tensor([-5.0, -1, -1], device=device).reshape(1, 1, 3, 1).requires_grad_()
    out = ops.tube_aggregate(
        video, tubes, torch.ones(1, 3, device=device), features, combine="add", pool="max"
    )
    out.sum().backward()
    assert out.item() == -1
    assert_equal(features.grad.flatten(), [0, 0, 1])


@POOLS
def test_a_nan_feature_shows_in_the_result(ops, device, pool):
    video = torch.ones(1, 1, 3, 3, device=device)
    idx = torch.arange(3, device=device).reshape(1, 1, 1, 1, 3)
    features = torch.where(torch.eye(3, device=device) > 0, torch.nan, 1).reshape(1, 1, 3, 3)
    out = ops.tube_aggregate(
        video, Tubes(video[:, :, :1] * 0, idx, idx.new_zeros(1, 1)), video[0, 0], features, pool=pool
    )
    assert out.isnan().all()
