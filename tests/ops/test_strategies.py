"""Inputs that steer the CPU kernels down each of their special paths, on every instruction set."""

import pytest
import torch

import pointops
from pointops import _C, reference
from tests.ops.clouds import AWKWARD, assert_identical, lattice, with_holes

pytestmark = pytest.mark.cpu_only

KINDS = AWKWARD | {
    "lattice": lambda rng, count: lattice(rng, count, side=12),
    "random": lambda rng, count: rng.normal(size=(count, 3)),
}


@pytest.fixture(params=_C.isas(), autouse=True)
def isa(request):
    chosen = _C.isa()
    _C.set_isa(request.param)
    yield
    _C.set_isa(chosen)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("kind", KINDS)
def test_fps_in_rounds_on_several_threads(rng, kind, dtype):
    points = torch.tensor(KINDS[kind](rng, 3300), dtype=dtype)
    points[::97] = torch.nan
    _C.set_algorithm("scan")
    expected = pointops.fps(points, 3300)
    _C.set_algorithm("tree")
    for threads, k in ((1, 3300), (2, 700), (3, 3300)):
        torch.set_num_threads(threads)
        assert torch.equal(pointops.fps(points, k), expected[:, :k])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("kind", KINDS)
def test_packets_down_a_tree_of_three_tiers(rng, kind, dtype):
    points = torch.tensor(with_holes(rng, KINDS[kind](rng, 4700)), dtype=dtype)
    query = points[:150] + 0.25
    for k in (1, 4, 5, 16, 17):
        results = []
        for algorithm in ("tree", "scan"):
            _C.set_algorithm(algorithm)
            results.append([*pointops.knn(query, points, k), *pointops.ball_query(query, points, 1.5, k)])
        assert_identical(*results)


@pytest.mark.parametrize("noise", [0, 0.01, 10], ids=["copies", "close matches", "unrelated"])
@pytest.mark.parametrize("dim", [9, 40])
def test_nearest_points_in_many_dimensions(dim, noise):
    x = torch.randint(-3, 4, (700, dim)).float()
    x[350:400] = x[:50]
    y = x[torch.randperm(700)[:600]] + (noise * 256 * torch.randn(600, dim)).round() / 256
    torch.set_num_threads(2)
    nearest = [reference.knn(a, b, 1) for a, b in ((x, y), (y, x))]
    for algorithm in ("auto", "tree", "scan"):
        _C.set_algorithm(algorithm)
        assert_identical(pointops.knn(y, x, 1), nearest[1])
        loss, *found = torch.ops.pointops.chamfer_distance(x, y, True, None, None, None, None)
        assert_identical(found, [each.idx[:, 0] for each in nearest])
        torch.testing.assert_close(loss[0], sum(each.dist2.mean() for each in nearest))


@pytest.mark.parametrize("ordered", [False, True], ids=["shuffled", "in scan order"])
@pytest.mark.parametrize("radius", [0.3, 0.6])
def test_crowded_balls(radius, ordered):
    points = torch.rand(6000, 3)
    points = points[points[:, 0].argsort()] if ordered else points
    _C.set_algorithm("tree")
    arguments = (points[::10], points, radius, 100)
    assert_identical(pointops.ball_query(*arguments), reference.ball_query(*arguments))


def test_long_lists_of_points_with_missing_last_and_wrong_indices():
    values, idx = torch.randn(2, 50, 3), torch.randint(0, 49, (2, 300))
    idx[0, 40], idx[1, 100], idx[1, -1] = -1, 49, 49
    assert torch.equal(pointops.gather(values, idx, fill=7), reference.gather(values, idx, fill=7))
    for wrong in (50, -2, -(2**63)):
        idx[1, 20] = wrong
        with pytest.raises(IndexError, match=str(wrong)):
            pointops.gather(values, idx)


def test_indices_survive_flushing_denormals():
    points = torch.rand(100, 3)
    expected = reference.knn(points, points, 4)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        assert_identical(pointops.knn(points, points, 4), expected)
    finally:
        torch.set_flush_denormal(False)


@pytest.mark.parametrize(("dim", "dtype"), [(3, torch.float32), (5, torch.float64)])
@pytest.mark.parametrize(("queries", "k"), [(1, 17_000), (3, 50_000), (1, 61_000)])
def test_very_many_neighbours_of_a_few_queries(rng, queries, k, dim, dtype):
    points = torch.tensor(with_holes(rng, lattice(rng, 60_010, dim, side=9)), dtype=dtype)
    query = torch.ones(queries + 1, dim, dtype=dtype).cumsum(0)
    query[2:3] = torch.inf
    sizes = {"ptr": torch.tensor([0, 10, len(points)]), "query_ptr": torch.tensor([0, 1, len(query)])}
    torch.set_num_threads(2)
    results = []
    for algorithm in ("auto", "scan"):
        _C.set_algorithm(algorithm)
        found = [*pointops.knn(query, points, k, **sizes)]
        for radius, order, pad in ((5, "nearest", "first"), (5, "index", "none"), (15, "index", "first")):
            found += pointops.ball_query(query, points, radius, k, order=order, pad=pad, **sizes)
        results.append(found)
    assert_identical(*results)
