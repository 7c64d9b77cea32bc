import numpy as np
import pytest
import torch

import pointops
from tests.ops import oracle
from tests.ops.clouds import Pair, assert_equal, assert_near, lattice, ragged_pair


def check(ops, pair, rng, channels=5, **options):
    features = [rng.normal(size=(count, channels)) for count in pair.batch.lengths]
    out = ops.interpolate(*pair.tensors, pair.batch.tensor(features), **options, **pair.sizes)
    expected = [
        oracle.interpolate(*clouds, rows, **options)
        for clouds, rows in zip(pair.clouds, features, strict=True)
    ]
    assert_near(out, pair.queries.rows(expected))


@pytest.mark.parametrize("power", [1, 2, 0.5])
@pytest.mark.parametrize("k", [0, 1, 3, 8, 50])
def test_any_k_and_power(search, device, rng, k, power):
    check(search, Pair([lattice(rng, 19)], [lattice(rng, 45)], "plain", device), rng, k=k, power=power)


@pytest.mark.parametrize("channels", [0, 1, 3, 16, 33, 200])
def test_any_width(ops, device, rng, channels):
    check(ops, Pair(*rng.normal(size=(2, 2, 12, 3)), "plain", device), rng, channels)


@pytest.mark.parametrize(
    ("dim", "dtype"), [(3, torch.float32), (3, torch.float64), (2, torch.float32), (8, torch.float64)]
)
def test_ragged_batches_give_zeros_where_there_is_nothing(search, device, rng, layout, dim, dtype):
    check(search, ragged_pair(rng, layout, device, dtype, dim), rng)


@pytest.mark.parametrize("power", [1, 2])
def test_a_query_on_a_point_takes_its_features(ops, device, power):
    points = (torch.arange(18.0, device=device).reshape(1, 6, 3) ** 2).requires_grad_()
    features = torch.randn(1, 6, 4, device=device)
    out = ops.interpolate(points.detach(), points, features, power=power)
    out.sum().backward()
    torch.testing.assert_close(out, features)
    assert points.grad.abs().max() < 1e-6


def test_features_of_absent_points_are_never_read(ops, device):
    points = torch.tensor([[np.nan, 0, 0], [1, 0, 0]], device=device)
    features = torch.tensor([[np.nan], [7.0]], device=device)
    assert_near(ops.interpolate(torch.zeros(1, 3, device=device), points, features), [[7]])


def test_a_cloud_without_points(ops, device):
    query = torch.ones(2, 4, 3, device=device)
    assert_equal(ops.interpolate(query, query[:, :0], query[:, :0]), np.zeros((2, 4, 3)))


def test_a_k_far_beyond_the_cloud_needs_no_memory(device):
    query, points, features = (torch.rand(2, count, 3, device=device) for count in (500, 6, 6))
    expected = pointops.interpolate(query, points, features, 6)
    assert torch.equal(pointops.interpolate(query, points, features, 2_000_000_000), expected)
