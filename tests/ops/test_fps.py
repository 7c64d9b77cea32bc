import numpy as np
import pytest
import torch

import pointops
from tests.ops import oracle
from tests.ops.clouds import AWKWARD, Batch, assert_equal, lattice, with_holes


def check(ops, batch, k):
    idx = ops.fps(batch.points, k, **batch.sizes())
    assert idx.dtype == torch.int64
    assert_equal(idx, batch.indices([oracle.fps(cloud, k) for cloud in batch.clouds]))


@pytest.mark.parametrize("count", [1, 2, 7, 16, 33, 64, 129, 500, 1024, 1025, 2049, 4100, 8192, 9001, 20000])
def test_sizes(search, device, rng, count):
    check(search, Batch([lattice(rng, count, side=12) for _ in range(2)], "plain", device), min(count, 20))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("dim", [1, 2, 3, 4, 64])
def test_ragged_batches_are_padded_with_minus_one(search, device, rng, layout, dim, dtype):
    clouds = [lattice(rng, count, dim) for count in (150, 0, 3, 40)]
    check(search, Batch([*clouds, with_holes(rng, clouds[0][:12])], layout, device, dtype), 12)


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_clouds(search, device, rng, kind):
    check(search, Batch([AWKWARD[kind](rng, 700)], "plain", device), 40)


def test_taking_every_point_among_duplicates_is_a_permutation(search, device, rng):
    check(search, Batch([lattice(rng, 90, side=1)], "plain", device), 90)


def test_every_k_gives_a_prefix_of_the_same_order(algorithm, device, rng):
    """The kernels make some picks out of order, and how many depends on k."""
    cloud = np.concatenate([lattice(rng, 200, side=3), lattice(rng, 200, side=300)])
    points, expected = torch.tensor(cloud, dtype=torch.float32, device=device), oracle.fps(cloud, 400)
    for k in (*range(1, 80, 3), 330, 400):
        assert_equal(pointops.fps(points, k), [expected[:k]])


def test_random_floats(search, device, rng):
    check(search, Batch([rng.normal(size=(600, 3))], "plain", device, torch.float64), 60)


@pytest.mark.parametrize("index_dtype", [torch.int32, torch.int64])
def test_start_and_counts_per_cloud(search, device, rng, layout, index_dtype):
    batch = Batch([lattice(rng, count) for count in (50, 0, 9, 30, 4)], layout, device)
    starts, counts = [49, 3, 2, 7, 1], [8, 8, 3, 0, 6]
    options = {"start": torch.tensor(starts), "counts": torch.tensor(counts)} | batch.sizes()
    idx = search.fps(
        batch.points, 8, **{name: value.to(device, index_dtype) for name, value in options.items()}
    )
    expected = np.array(batch.indices(list(map(oracle.fps, batch.clouds, [8] * 5, starts))))
    assert_equal(idx, np.where(np.arange(8) < np.array(counts)[:, None], expected, -1))


def test_integer_start_counts_from_each_clouds_first_point(search, device, rng, layout):
    batch = Batch([lattice(rng, 9), lattice(rng, 20)], layout, device)
    idx = search.fps(batch.points, 4, start=5, **batch.sizes())
    assert_equal(idx, batch.indices([oracle.fps(cloud, 4, 5) for cloud in batch.clouds]))


def test_absent_start_is_replaced_by_the_lowest_finite_point(search, device, rng):
    cloud = with_holes(rng, lattice(rng, 20))
    idx = search.fps(torch.tensor(cloud, device=device), 3, start=10)
    assert_equal(idx, [oracle.fps(cloud, 3, start=1)])


def test_overflowing_distances_still_give_distinct_points(search, device):
    points = torch.tensor([[0.0], [3e38], [1.0], [-3e38]], device=device).expand(1, 4, 3)
    assert search.fps(points, 4).tolist() == [[0, 1, 3, 2]]


def test_no_samples(ops, device):
    assert ops.fps(torch.rand(2, 5, 3, device=device), 0).shape == (2, 0)
