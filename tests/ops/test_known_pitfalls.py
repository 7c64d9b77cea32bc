"""Inputs that users have reported as breaking other point-cloud libraries, each with the right answer."""

import itertools

import numpy as np
import pytest
import torch

import pointops
from tests.ops import oracle
from tests.ops.clouds import assert_equal, assert_near, lattice, to_numpy

CUBE = np.array(list(itertools.product([-1.0, 1.0], repeat=3)))


@pytest.fixture
def tensor(device):
    return lambda array: torch.tensor(array, dtype=torch.float32, device=device)


FPS_CLOUDS = {
    "eight symmetric points": (CUBE, 8),
    "fewer than eight points": (CUBE[:5], 3),
    "more samples than distinct positions": (np.tile(CUBE[:2], (6, 1)), 9),
    "points at the origin": (np.concatenate([CUBE[:1], CUBE / 128, [[0, 0, 0]]]), 10),
    "distances beyond 224 units": (np.array([[0, 0, 0], [300, 0, 0], [0, 900, 0], [0, 0, 4000]]), 4),
}


@pytest.mark.parametrize("name", FPS_CLOUDS)
def test_fps_in_a_batch_of_two(tensor, algorithm, name):
    cloud, k = FPS_CLOUDS[name]
    assert_equal(pointops.fps(tensor(np.stack([cloud, cloud])), k), [oracle.fps(cloud, k)] * 2)


@pytest.mark.large
def test_fps_takes_all_of_a_symmetric_shape(tensor, algorithm):
    grid = np.indices((8, 16, 16)).reshape(3, -1).T
    assert_equal(pointops.fps(tensor(grid), 2048), [oracle.fps(grid, 2048)])


def test_fps_asked_for_more_than_there_are(tensor, device, rng):
    cloud = lattice(rng, 32)
    with pytest.raises(ValueError, match="64"):
        pointops.fps(tensor(cloud[None]), 64)
    idx = pointops.fps(tensor(cloud[None]), 64, lengths=torch.tensor([32], device=device))
    assert_equal(idx, [oracle.fps(cloud, 64)])


@pytest.mark.large
def test_fps_of_millions_of_points(tensor, rng):
    cloud = lattice(rng, 3_000_000, side=1000)
    assert_equal(pointops.fps(tensor(cloud), 3), [oracle.fps(cloud, 3)])


@pytest.mark.parametrize(
    ("count", "k"), [(32, 8), (150, 101), pytest.param(5000, 4000, marks=pytest.mark.large)]
)
def test_knn_loses_no_neighbour(tensor, algorithm, rng, count, k):
    cloud = lattice(rng, count, side=20)
    assert_equal(
        pointops.knn(tensor(cloud[:32]), tensor(cloud), k).idx, oracle.neighbors(cloud[:32], cloud, k)[0]
    )


@pytest.mark.large
def test_knn_beyond_twenty_million_points(device):
    points = torch.zeros(21_000_000, 3, device=device)
    points[-2:, 0] = torch.tensor([5.0, 6.0])
    found = pointops.knn(points[-1:], points, 3)
    assert found.idx.tolist() == [[20_999_999, 20_999_998, 0]]
    assert found.dist2.tolist() == [[0, 1, 36]]


@pytest.mark.parametrize(("count", "k"), [(4, 1), (512, 128), (3000, 16)])
def test_an_overfull_ball_keeps_exactly_its_first_k(tensor, algorithm, rng, count, k):
    cloud = lattice(rng, count)
    found = pointops.ball_query(tensor(cloud[:4]), tensor(cloud), 100, k)
    assert_equal(found.idx, [np.arange(k)] * 4)
    assert_equal(found.dist2, oracle.dist2(cloud[:4], cloud[:k]))


def test_gather_accepts_a_ball_querys_padding(tensor):
    cloud = tensor(CUBE[None])
    out = pointops.gather(cloud, pointops.ball_query(cloud, cloud, 1, 2).idx)
    assert_equal(out[0], np.stack([CUBE, CUBE * 0], 1))


@pytest.mark.large
def test_chamfer_just_past_a_power_of_two(tensor, rng):
    x, y = rng.normal(size=(2, 131_073, 2)), rng.normal(size=(2, 9, 2))
    x[:, -1] = 1000
    assert_near(
        pointops.chamfer_distance(tensor(x), tensor(y), reduction="none"), list(map(oracle.chamfer, x, y))
    )


def test_euclidean_chamfer_trains_through_coincident_points(tensor):
    x = tensor(CUBE).requires_grad_()
    pointops.chamfer_distance(x, tensor(CUBE[:4]), squared=False).backward()
    assert np.array_equal(to_numpy(x.grad), [[0, 0, 0]] * 4 + [[1 / 8, 0, 0]] * 4)
