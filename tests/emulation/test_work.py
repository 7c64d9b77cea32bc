"""The tree prunes, whatever the cloud. Work is counted in warp primitives, so no clock is involved."""

import pytest
import torch

import pointops
from tests.cuda.variants import settings
from tests.emulation.probes import work

SIZE = 40_000
QUERIES = 100


def cube():
    return torch.rand(SIZE, 3) * 2 - 1


def some(fraction):
    return torch.rand(SIZE, 1) < fraction


CLOUDS = {
    "cube": cube,
    "duplicates": lambda: torch.ones(SIZE, 3),
    "plane": lambda: cube() * torch.tensor([1, 1, 0]),
    "noisy plane": lambda: cube() * torch.tensor([1, 1, 1e-3]),
    "line": lambda: cube() * torch.tensor([0, 1, 0]),
    "cluster": lambda: torch.where(some(0.99), cube() * 1e-12, cube()),
    "cluster off centre": lambda: torch.where(some(0.4), cube() * 1e-5 + 0.7, cube()),
    "outliers": lambda: torch.where(some(0.001), cube() * 10 ** (36 * torch.rand(SIZE, 1)), cube()),
    "far from the origin": lambda: cube() + 1e4,
    "holes": lambda: torch.where(some(0.3), torch.nan, cube()),
}
SEARCHES = {
    "nearest": lambda query, points: pointops.knn(query, points, 8),
    "first": lambda query, points: pointops.ball_query(query, points, 0.05, 8),
}


@pytest.fixture(params=CLOUDS)
def points(request):
    torch.manual_seed(0)
    with settings("tree"):
        yield CLOUDS[request.param]()


@pytest.mark.parametrize("order", SEARCHES)
def test_searches_visit_a_small_part_of_the_cloud(points, order):
    search = SEARCHES[order]
    added = work(lambda: search(points[: QUERIES + 1], points)) - work(lambda: search(points[:1], points))
    # To visit every leaf takes four primitives for each.
    assert added / QUERIES < SIZE / 32 * 4 / 10


def test_fps_sweeps_a_small_part_of_the_cloud(points):
    picks = 200  # too few for rounds, unless the tree is forced
    with settings("auto"):
        added = work(lambda: pointops.fps(points, 2 * picks)) - work(lambda: pointops.fps(points, picks))
    # To sweep every bucket takes at least two primitives for each of some 400.
    assert added / picks < 800 / 4
