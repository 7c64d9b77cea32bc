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


def differentiated(ops, tensors, upstream, **options):
    """The result, and the gradients of the query, the points and the features."""
    tensors = [tensor.clone().requires_grad_() for tensor in tensors]
    out = ops.interpolate(*tensors, **options)
    return out, *torch.autograd.grad(out, tensors, upstream.to(out))


class ByLogarithms:
    """The definition in float64, in a form that cannot overflow."""

    @staticmethod
    def interpolate(query, points, features, k, power):
        distance, idx = (query[:, None] - points).norm(dim=-1).topk(k, largest=False)
        return ((-power * distance.log()).softmax(-1)[..., None] * features[idx]).sum(1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("power", [0, 0.5, 1, 2, 8, 200])
@pytest.mark.parametrize("unit", [1e-6, 1e-2, 1, 1e6])
def test_results_and_gradients_in_any_unit(ops, device, unit, power, dtype):
    tensors = [(torch.rand(30, 3) * unit), (torch.rand(40, 3) * unit), torch.randn(40, 5)]
    upstream, options = torch.randn(30, 5), {"k": 6, "power": power}
    actual = differentiated(ops, [tensor.to(device, dtype) for tensor in tensors], upstream, **options)
    expected = differentiated(ByLogarithms, [tensor.double() for tensor in tensors], upstream, **options)
    tolerance = 20 * torch.finfo(dtype).eps * max(power, 10)  # the power magnifies a distance's rounding
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.cpu() - wanted).abs().max() <= tolerance * wanted.abs().max()


@pytest.mark.parametrize("power", [1e6, 3e38])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_huge_power_takes_the_nearest_point(ops, device, unit, power):
    points = torch.tensor([[3.0], [1.0], [-2.0]], device=device) * unit
    tensors = points.new_zeros(1, 1), points, torch.tensor([[5.0], [7.0], [9.0]], device=device)
    results = differentiated(ops, tensors, torch.full((1, 1), 10), power=power)
    assert [result.flatten().tolist() for result in results] == [[7], [0], [0, 0, 0], [0, 10, 0]]


@pytest.mark.parametrize("power", [0.5, 1, 2, 200])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_query_on_points_takes_their_features(ops, device, unit, power):
    points = torch.tensor([[1.0], [2.0], [2.0], [4.0]], device=device) * unit
    tensors = points[:2], points, torch.tensor([[1.0], [2.0], [4.0], [8.0]], device=device)
    results = differentiated(ops, tensors, torch.ones(2, 1), power=power)
    assert [result.flatten().tolist() for result in results] == [[1, 3], [0, 0], [0] * 4, [1, 0.5, 0.5, 0]]


@pytest.mark.parametrize("power", [1, 2, 0.5])
def test_eps_is_added_to_each_distance(ops, device, rng, power):
    check(ops, Pair([lattice(rng, 19)], [lattice(rng, 45)], "plain", device), rng, power=power, eps=0.5)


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
