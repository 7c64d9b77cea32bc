"""`pointnet2_utils` and `_ext`."""

import math

import pytest
import torch

from pointops.compat import pointnet2_ext as ext
from pointops.compat import pointnet2_utils as utils
from tests.compat import loops
from tests.compat.loops import read


@pytest.mark.parametrize("count", [1, 12, 40, 55])
def test_fps_skips_the_origin_and_repeats_when_exhausted(device, count):
    xyz = torch.randn(4, 40, 3, device=device)
    xyz[1, 5::3] *= 1e-3
    xyz[2, :4] *= 1e-3  # the start too
    xyz[3] *= 1e-3
    idx = utils.furthest_point_sample(xyz, count)
    assert idx.dtype == torch.int32
    assert idx.tolist() == [
        loops.farthest(cloud, count, eligible=lambda p: loops.dist2(p, [0, 0, 0]) > 1e-3)
        for cloud in xyz.tolist()
    ]


def test_the_origin_rule_ends_at_its_radius(device):
    xyz = torch.tensor([[[1, 0, 0], [0, 0.0316, 0], [0, 0, 0.0317], [0.9, 0, 0]]], device=device)
    assert utils.furthest_point_sample(xyz, 4).tolist() == [[0, 2, 3, 0]]


def test_fps_never_repeats_a_hole(device):
    xyz = torch.tensor([[[torch.nan, 0, 0], [1, 0, 0], [2, 0, 0]]], device=device)
    assert utils.furthest_point_sample(xyz, 3).tolist() == [[1, 2, 1]]


@pytest.mark.parametrize("radius", [1, 3, 50])
def test_ball_query_pads_with_the_first_hit_or_zero(grid, radius):
    xyz, centers = grid(2, 60, 3), grid(2, 9, 3)
    expected = []
    for cloud, queries in zip(xyz.tolist(), centers.tolist(), strict=True):
        hits = [[i for _, i in loops.within(query, cloud, radius, 5)] for query in queries]
        expected.append([loops.padded(ball, 5, ball[0] if ball else 0) for ball in hits])
    for idx in (utils.ball_query(radius, 5, xyz, centers), ext.ball_query(centers, xyz, radius, 5)):
        assert idx.dtype == torch.int32
        assert idx.tolist() == expected


@pytest.mark.parametrize("known", [2, 30])
def test_three_nn_is_squared_only_in_ext(grid, known):
    unknown, points = grid(2, 11, 3).requires_grad_(), grid(2, known, 3)
    pairs = [
        [loops.padded(loops.nearest(query, cloud, 3), 3, (math.inf, 0)) for query in queries]
        for queries, cloud in zip(unknown.tolist(), points.tolist(), strict=True)
    ]
    loops.assert_pairs(*ext.three_nn(unknown, points), pairs, torch.int32)
    dist, idx = utils.three_nn(unknown, points)
    loops.assert_pairs(dist.square(), idx, pairs, torch.int32)
    assert not dist.requires_grad


@pytest.mark.parametrize(
    ("shape", "operation", "forward", "backward"),
    [
        ((2, 7), utils.gather_operation, ext.gather_points, ext.gather_points_grad),
        ((2, 7, 4), utils.grouping_operation, ext.group_points, ext.group_points_grad),
    ],
    ids=["gather", "group"],
)
def test_reading_features(device, shape, operation, forward, backward):
    features = torch.randn(2, 5, 9, device=device, requires_grad=True)
    idx = torch.randint(9, shape, device=device, dtype=torch.int32)
    expected = read(features, idx)
    loops.assert_same_with_gradients(operation(features, idx), expected, [features])
    assert operation(features, idx).is_contiguous()
    assert torch.equal(forward(features, idx), expected)
    seed = torch.randn_like(expected)
    torch.testing.assert_close(backward(seed, idx, 9), torch.autograd.grad(expected, features, seed)[0])


def test_three_interpolate_gives_the_weights_no_gradient(device):
    features = torch.randn(2, 5, 9, device=device, requires_grad=True)
    weight = torch.rand(2, 7, 3, device=device, requires_grad=True)
    idx = torch.randint(9, (2, 7, 3), device=device, dtype=torch.int32)
    expected = sum(read(features, idx[..., j]) * weight.detach()[:, None, :, j] for j in range(3))
    blended = utils.three_interpolate(features, idx, weight)
    loops.assert_same_with_gradients(blended, expected, [features, weight])
    assert blended.is_contiguous()
    blended.relu_()  # as callers may
    torch.testing.assert_close(ext.three_interpolate(features, idx, weight), expected)
    seed = torch.randn_like(expected)
    grad = torch.autograd.grad(expected, features, seed)[0]
    torch.testing.assert_close(ext.three_interpolate_grad(seed, idx, weight, 9), grad)


@pytest.mark.compile
def test_three_interpolate_compiles_with_its_gradient(device):
    features = torch.randn(2, 5, 9, device=device, requires_grad=True)
    inputs = features, torch.randint(9, (2, 7, 3), device=device), torch.rand(2, 7, 3, device=device)
    compiled = torch.compile(utils.three_interpolate, fullgraph=True, backend="aot_eager")
    loops.assert_same_with_gradients(compiled(*inputs), utils.three_interpolate(*inputs), [features])


@pytest.mark.parametrize(("use_xyz", "with_features"), [(True, True), (True, False), (False, True)])
def test_grouping_modules(grid, use_xyz, with_features):
    inputs = xyz, centers, features = [
        t.requires_grad_() for t in (grid(2, 30, 3), grid(2, 6, 3), grid(2, 4, 30))
    ]
    arguments = xyz, centers, features if with_features else None
    channels = slice(0 if use_xyz else 3, 7 if with_features else 3)
    idx = utils.ball_query(3, 5, xyz, centers)
    balls = torch.cat([read(xyz.mT, idx) - centers.mT[..., None], read(features, idx)], 1)
    loops.assert_same_with_gradients(
        utils.QueryAndGroup(3, 5, use_xyz)(*arguments), balls[:, channels], inputs
    )
    assert torch.equal(
        utils.GroupAll(use_xyz)(*arguments), torch.cat([xyz.mT, features], 1)[:, channels, None]
    )


def test_bad_input_is_named(grid):
    xyz, features = grid(2, 9, 3), grid(2, 4, 9)
    idx = torch.zeros(2, 5, 3, dtype=torch.int32, device=xyz.device)
    with pytest.raises(ValueError, match=r"points must have shape \(B, N, 3\), got \(9, 3\)"):
        utils.furthest_point_sample(xyz[0], 2)
    with pytest.raises(ValueError, match="at least one point"):
        utils.furthest_point_sample(xyz[:, :0], 2)
    with pytest.raises(ValueError, match=r"idx must have shape \(2, M"):
        utils.grouping_operation(features, idx[:1])
    with pytest.raises(TypeError, match="idx must have dtype int64 or int32"):
        utils.grouping_operation(features, idx.float())
    with pytest.raises(ValueError, match="weight must have shape"):
        utils.three_interpolate(features, idx, xyz)
    with pytest.raises(ValueError, match="grad_out must have shape"):
        ext.group_points_grad(features, idx, 9)
    with pytest.raises(ValueError, match="grad_out must have shape"):
        ext.three_interpolate_grad(features[:, :, :1], idx, idx.float(), 9)
    with pytest.raises(ValueError, match="features must be given"):
        utils.QueryAndGroup(1, 2, use_xyz=False)(xyz, xyz)


@pytest.mark.cpu_only
def test_an_index_cannot_reach_the_next_cloud():
    idx = torch.tensor([[[9, 0, 0]], [[0, 0, 0]]], dtype=torch.int32)
    with pytest.raises(IndexError, match=r"idx.* 9"):
        utils.three_interpolate(torch.ones(2, 4, 9), idx, torch.ones(2, 1, 3))
