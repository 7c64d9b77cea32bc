"""Sizes at which an N x M matrix could not be stored, checked on a sample of the queries."""

import numpy as np
import pytest
import torch

import pointops
from pointops import _C
from tests.ops import oracle
from tests.ops.clouds import AWKWARD, assert_equal, assert_near, lattice, to_numpy

pytestmark = pytest.mark.large

KINDS = AWKWARD | {"ordinary": lambda rng, count: lattice(rng, count, side=100)}


@pytest.mark.parametrize("kind", KINDS)
def test_searches(device, rng, kind):
    cloud = KINDS[kind](rng, 150_000)
    points, rows = torch.tensor(cloud, dtype=torch.float32, device=device), rng.integers(len(cloud), size=5)
    assert_equal(pointops.knn(points, points, 5).idx[rows], oracle.neighbors(cloud[rows], cloud, 5)[0])
    assert_equal(
        pointops.ball_query(points, points, 5, 5).idx[rows],
        oracle.neighbors(cloud[rows], cloud, 5, 5, "index")[0],
    )


@pytest.mark.parametrize("kind", KINDS)
def test_pruned_fps_equals_brute_force(device, rng, kind):
    points = torch.tensor(KINDS[kind](rng, 60_000), dtype=torch.float32, device=device)
    _C.set_algorithm("tree")
    pruned = pointops.fps(points, 1500)
    _C.set_algorithm("scan")
    assert torch.equal(pruned, pointops.fps(points, 1500))


def test_chamfer_and_interpolation(device, rng):
    x, y = (torch.randn(count, 3, device=device) for count in (150_000, 120_000))
    nearest = [to_numpy(pointops.knn(*pair, 1).dist2).mean() for pair in ((x, y), (y, x))]
    np.testing.assert_allclose(pointops.chamfer_distance(x, y).item(), sum(nearest), rtol=1e-5)
    rows, features = rng.integers(len(x), size=5), y.flip(0)
    assert_near(
        pointops.interpolate(x, y, features)[rows], oracle.interpolate(*map(to_numpy, (x[rows], y, features)))
    )


def test_one_huge_cloud_among_many_tiny_ones(device, rng):
    lengths = [3] * 500 + [50_000] + [0, 1] * 250
    cloud, ptr = lattice(rng, sum(lengths), side=50), torch.tensor(np.cumsum([0, *lengths]), device=device)
    points, huge = torch.tensor(cloud, dtype=torch.float32, device=device), cloud[1500:51_500]
    idx = pointops.knn(points, points, 4, ptr=ptr, query_ptr=ptr).idx
    assert_equal(idx[1500:1505], oracle.neighbors(huge[:5], huge, 4)[0] + 1500)
    assert idx[-1].tolist() == [len(cloud) - 1, -1, -1, -1]
    assert_equal(pointops.fps(points, 6, ptr=ptr)[500], oracle.fps(huge, 6) + 1500)
