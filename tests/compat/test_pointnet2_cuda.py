"""`pointnet2_batch_cuda`, whose callers allocate the results."""

import pytest
import torch

from pointops.compat import pointnet2_cuda as ext
from tests.compat import loops


def integers(device, *shape):
    return torch.zeros(shape, dtype=torch.int32, device=device)


@pytest.mark.parametrize("count", [5, 25])
def test_fps_takes_points_near_the_origin_too(device, count):
    xyz, idx = torch.randn(2, 20, 3, device=device) / 1000, integers(device, 2, count)
    ext.furthest_point_sampling_wrapper(2, 20, count, xyz, xyz.new_full((2, 20), 1e10), idx)
    assert idx.tolist() == [loops.farthest(cloud, count) for cloud in xyz.tolist()]


def test_searches(grid, device):
    xyz, centers = grid(2, 30, 3), grid(2, 7, 3)
    balls, three, dist2 = integers(device, 2, 7, 4), integers(device, 2, 7, 3), torch.empty_like(centers)
    ext.ball_query_wrapper(2, 30, 7, 1.5, 4, centers, xyz, balls)
    ext.three_nn_wrapper(2, 7, 30, centers, xyz, dist2, three)
    for b, (cloud, queries) in enumerate(zip(xyz.tolist(), centers.tolist(), strict=True)):
        hits = [[i for _, i in loops.within(query, cloud, 1.5, 4)] for query in queries]
        assert balls[b].tolist() == [loops.padded(ball, 4, ball[0] if ball else 0) for ball in hits]
        loops.assert_pairs(dist2[b], three[b], [loops.nearest(q, cloud, 3) for q in queries], torch.int32)


@pytest.mark.parametrize("name", ["gather_points", "group_points", "three_interpolate"])
def test_features_are_written_and_gradients_added(device, name):
    features = torch.randn(2, 5, 9, device=device, requires_grad=True)
    idx = torch.randint(9, (2, 7) if name == "gather_points" else (2, 7, 3), device=device, dtype=torch.int32)
    expected, weight = loops.read(features, idx), []
    sizes = grad_sizes = (2, 5, 9, *idx.shape[1:])
    if name == "three_interpolate":
        weight, sizes, grad_sizes = [torch.rand(2, 7, 3, device=device)], (2, 5, 9, 7), (2, 5, 7, 9)
        expected = (expected * weight[0][:, None]).sum(3)
    out, seed, grad = torch.ones_like(expected), torch.randn_like(expected), torch.ones_like(features)
    getattr(ext, f"{name}_wrapper")(*sizes, features, idx, *weight, out)
    getattr(ext, f"{name}_grad_wrapper")(*grad_sizes, seed, idx, *weight, grad)
    torch.testing.assert_close(out, expected)
    torch.testing.assert_close(grad, 1 + torch.autograd.grad(expected, features, seed)[0])
    assert not out.requires_grad


def test_a_result_of_the_wrong_shape_is_named(grid, device):
    with pytest.raises(ValueError, match=r"idx must have shape \(2, 4\), got \(2, 5\)"):
        ext.furthest_point_sampling_wrapper(2, 9, 4, grid(2, 9, 3), grid(2, 9), integers(device, 2, 5))
