"""`pointops_cuda`, whose callers allocate the results."""

import pytest
import torch

from pointops.compat import pointops_cuda as ext
from tests.compat import loops

N, K, C, W = 7, 4, 6, 2


@pytest.fixture
def idx(device):
    return torch.randint(N, (N, K), dtype=torch.int32, device=device)


@pytest.fixture
def leaves(device):
    return lambda *shapes: [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]


def check(expected, inputs, forward, backward, adds=False, overwritten=()):
    """`forward(output)` and `backward(grad_output, *gradients)` find ones in what they write to."""
    output, seed = torch.ones_like(expected), torch.randn_like(expected)
    grads = [torch.ones_like(each) for each in inputs]
    forward(output)
    backward(seed, *grads)
    torch.testing.assert_close(output, expected + 1 if adds else expected)
    for place, grad in enumerate(torch.autograd.grad(expected, inputs, seed)):
        torch.testing.assert_close(grads[place], grad if place in overwritten else grad + 1)
    assert not any(each.requires_grad for each in (output, *grads))


def test_sampling_and_search(device):
    xyz = torch.randn(12, 3, device=device)
    offset, new_offset = (torch.tensor(ends, dtype=torch.int32, device=device) for ends in ([10, 12], [3, 4]))
    picks, idx, dist2 = offset.new_zeros(4), offset.new_zeros(4, 3), xyz.new_zeros(4, 3)
    ext.furthestsampling_cuda(2, offset[0], xyz, offset, new_offset, xyz.new_full([12], 1e10), picks)
    assert picks.tolist() == [*loops.farthest(xyz[:10].tolist(), 3), 10]
    ext.knnquery_cuda(4, 3, xyz, xyz[picks], offset, new_offset, idx, dist2)
    cloud = xyz.tolist()
    short = [(0, 10), (loops.dist2(cloud[10], cloud[11]), 11), (1e10, 10)]
    loops.assert_pairs(
        dist2, idx, [*(loops.nearest(cloud[i], cloud[:10], 3) for i in picks[:3]), short], torch.int32
    )


def test_grouping(idx, leaves):
    inputs = (x,) = leaves((N, C))
    check(
        x[idx],
        inputs,
        lambda out: ext.grouping_forward_cuda(N, K, C, x, idx, out),
        lambda seed, grad: ext.grouping_backward_cuda(N, K, C, seed, idx, grad),
    )
    strided = x.new_zeros(C, K, N).permute(2, 1, 0)
    ext.grouping_forward_cuda(N, K, C, x, idx, strided)
    assert torch.equal(strided, x[idx])


def test_interpolation(idx, leaves, monkeypatch):
    monkeypatch.setattr(ext, "_CPU_NUMBERS", 3 * C)
    x, weight = leaves((N, C), (N, K))
    check(
        (x[idx] * weight[..., None]).sum(1),
        [x],
        lambda out: ext.interpolation_forward_cuda(N, C, K, x, idx, weight, out),
        lambda seed, grad: ext.interpolation_backward_cuda(N, C, K, seed, idx, weight, grad),
        adds=True,
    )


def test_subtraction(idx, leaves):
    inputs = a, b = leaves((N, C), (N, C))
    check(
        a[:, None] - b[idx],
        inputs,
        lambda out: ext.subtraction_forward_cuda(N, K, C, a, b, idx, out),
        lambda seed, *grads: ext.subtraction_backward_cuda(N, K, C, idx, seed, *grads),
    )


@pytest.mark.parametrize("width", [W, C])
def test_aggregation(idx, leaves, width):
    inputs = x, position, weight = leaves((N, C), (N, K, C), (N, K, width))
    check(
        ((x[idx] + position) * weight[..., [c % width for c in range(C)]]).sum(1),
        inputs,
        lambda out: ext.aggregation_forward_cuda(N, K, C, width, *inputs, idx, out),
        lambda seed, *grads: ext.aggregation_backward_cuda(N, K, C, width, *inputs, idx, seed, *grads),
        adds=True,
        overwritten=[1],
    )


def test_bad_input_is_named(idx, leaves):
    x, position, weight = leaves((N, C), (N, K, C), (N, K, 4))
    with pytest.raises(ValueError, match="weight's width must divide the 6 channels"):
        ext.aggregation_forward_cuda(N, K, C, 4, x, position, weight, idx, torch.zeros_like(x))
    with pytest.raises(ValueError, match=r"output must have shape \(7, 4, 6\)"):
        ext.grouping_forward_cuda(N, K, C, x, idx, torch.zeros_like(x))
