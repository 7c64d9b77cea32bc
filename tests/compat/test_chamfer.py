"""`chamfer.forward` and `chamfer.backward`."""

import pytest
import torch

from pointops.compat import chamfer, chamfer_nd
from tests.compat import loops


def test_forward(grid):
    a, b = grid(3, 20, 3), grid(3, 13, 3)
    dist1, dist2, idx1, idx2 = chamfer.forward(a, b)
    for dist, idx, source, target in ((dist1, idx1, a, b), (dist2, idx2, b, a)):
        pairs = [
            [loops.nearest(point, cloud, 1)[0] for point in points]
            for points, cloud in zip(source.tolist(), target.tolist(), strict=True)
        ]
        loops.assert_pairs(dist, idx, pairs, torch.int32)


def test_backward(device):
    a, b = (torch.randn(3, size, 3, device=device, requires_grad=True) for size in (20, 13))
    table = (a[:, :, None] - b[:, None]).square().sum(-1)
    seeds = torch.randn_like(table[:, :, 0]), torch.randn_like(table[:, 0])
    expected = torch.autograd.grad([table.amin(2), table.amin(1)], [a, b], seeds)
    torch.testing.assert_close(chamfer.backward(a, b, *chamfer.forward(a, b)[2:], *seeds), expected)


def test_a_diverged_point_shows_in_the_loss(grid):
    a = grid(1, 5, 3)
    a[0, 2] = torch.nan
    assert chamfer.forward(a, grid(1, 4, 3))[0].isfinite().tolist() == [[True, True, False, True, True]]


@pytest.mark.parametrize("dim", [2, 3, 6])
def test_chamfer_nd_fills_the_results_and_adds_the_gradients(device, dim):
    a, b = (torch.randn(3, size, dim, device=device, requires_grad=True) for size in (20, 13))
    table = (a[:, :, None] - b[:, None]).square().sum(-1)
    (dist1, idx1), (dist2, idx2) = table.min(2), table.min(1)
    expected = dist1, dist2, idx1.int(), idx2.int()
    outputs, grads = [torch.ones_like(each) for each in expected], [torch.ones_like(a), torch.ones_like(b)]
    seeds = torch.randn_like(dist1), torch.randn_like(dist2)
    assert chamfer_nd.forward(a, b, *outputs) == chamfer_nd.backward(a, b, *grads, *seeds, *outputs[2:]) == 1
    torch.testing.assert_close(outputs, expected)
    torch.testing.assert_close(
        grads, [1 + grad for grad in torch.autograd.grad([dist1, dist2], [a, b], seeds)]
    )
