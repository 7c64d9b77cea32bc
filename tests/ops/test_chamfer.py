import numpy as np
import pytest
import torch

from tests.ops import oracle
from tests.ops.clouds import AWKWARD, Pair, assert_equal, assert_near, lattice, ragged_pair

SQUARED = pytest.mark.parametrize("squared", [True, False])


def chamfer(ops, pair, **options):
    return ops.chamfer_distance(
        *pair.tensors, **options, **pair.queries.sizes("x_"), **pair.batch.sizes("y_")
    )


def check(ops, pair, squared=True):
    expected = [oracle.chamfer(*clouds, squared) for clouds in pair.clouds]
    assert_near(chamfer(ops, pair, squared=squared, reduction="none"), expected)


@SQUARED
@pytest.mark.parametrize(
    "sizes", [(1, 1), (1, 40), (16, 17), (32, 32), (33, 31), (64, 130), (600, 5), (300, 1100)]
)
def test_sizes(search, device, rng, sizes, squared):
    check(
        search,
        Pair(*([rng.normal(size=(size, 3)) for _ in range(2)] for size in sizes), "plain", device),
        squared,
    )


def test_many_small_patches(search, device, rng):
    check(search, Pair(*rng.normal(size=(2, 37, 8, 3)), "plain", device))


@SQUARED
@pytest.mark.parametrize(
    ("dim", "dtype"), [(3, torch.float32), (3, torch.float64), (2, torch.float32), (64, torch.float32)]
)
def test_ragged_batches_give_nan_for_empty_and_non_finite_clouds(
    search, device, rng, layout, dim, dtype, squared
):
    check(search, ragged_pair(rng, layout, device, dtype, dim), squared)


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_clouds(search, device, rng, kind):
    check(search, Pair([AWKWARD[kind](rng, 90)], [AWKWARD[kind](rng, 300)], "plain", device))


def test_reductions(ops, device, rng, layout):
    pair = Pair([lattice(rng, 5), lattice(rng, 9)], [lattice(rng, 20), lattice(rng, 2)], layout, device)
    expected = [oracle.chamfer(*clouds) for clouds in pair.clouds]
    assert_near(chamfer(ops, pair), np.mean(expected))
    assert_near(chamfer(ops, pair, reduction="sum"), np.sum(expected))


@pytest.mark.parametrize("count", [6, 70])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("side", [0, 1])
def test_one_bad_point_spoils_its_own_cloud_only(search, device, side, bad, count):
    clouds = torch.randn(2, 2, count, 3, device=device)
    clouds[side, 0, 3, 1] = bad
    clouds.requires_grad_()
    assert search.chamfer_distance(*clouds, reduction="none").isnan().tolist() == [True, False]
    total = search.chamfer_distance(*clouds)
    total.backward()
    assert total.isnan()
    assert not clouds.grad[:, 0].any()
    assert clouds.grad[:, 1].isfinite().all() and clouds.grad[:, 1].all()


def test_nan_in_the_padding_is_harmless(search, device):
    x, y = torch.randn(2, 1, 8, 3, device=device)
    x[:, 5:] = torch.nan
    value = search.chamfer_distance(x.requires_grad_(), y, x_lengths=torch.tensor([5], device=device))
    value.backward()
    torch.testing.assert_close(value, search.chamfer_distance(x[:, :5], y))
    assert not x.grad[:, 5:].any()


@SQUARED
def test_equal_clouds_have_zero_distance_and_zero_gradient(search, device, squared):
    x = torch.randn(2, 10, 3, device=device, requires_grad=True)
    value = search.chamfer_distance(x, x.detach().flip(1), squared=squared)
    value.backward()
    assert value.item() == 0
    assert not x.grad.any()


@pytest.mark.parametrize("count", [20, 150])
def test_among_ties_the_gradient_goes_to_the_lowest_index(search, device, rng, count):
    x, y = lattice(rng, count, side=2), lattice(rng, count, side=2)
    pair = Pair([x], [y], "plain", device)
    pair.tensors[0].requires_grad_()
    chamfer(search, pair).backward()
    to_y, to_x = oracle.dist2(x, y).argmin(1), oracle.dist2(y, x).argmin(1)
    expected = x - y[to_y]
    np.add.at(expected, to_x, x[to_x] - y)
    assert_near(pair.tensors[0].grad[0], expected * 2 / count)


def test_clouds_without_points(ops, device):
    value = ops.chamfer_distance(
        torch.ones(2, 0, 3, device=device), torch.ones(2, 4, 3, device=device), reduction="none"
    )
    assert_equal(value, [np.nan, np.nan])
