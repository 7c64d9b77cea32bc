import numpy as np
import pytest
import torch

import pointops
from pointops import _radius_query
from tests.ops import oracle
from tests.ops.clouds import AWKWARD, Pair, assert_equal, lattice, ragged_pair


def check(ops, pair, radius, indexed=True):
    query, points = pair.tensors
    if indexed:
        index = ops.Index(points, **pair.batch.sizes())
        found = ops.radius_query(query, index, radius, **pair.queries.sizes("query_"))
    else:
        found = ops.radius_query(query, points, radius, **pair.sizes)
    idx, dist2, counts = zip(*(oracle.in_balls(*clouds, radius) for clouds in pair.clouds), strict=True)
    counts = pair.queries.rows(counts).flatten()
    assert_equal(found.idx, np.concatenate(pair.batch.indices(idx)))
    assert_equal(found.dist2, np.concatenate(dist2))
    assert_equal(found.ptr, np.cumsum([0, *counts]))
    assert_equal(found.query_idx, np.repeat(np.arange(len(counts)), counts))
    torch.testing.assert_close(found.dist.square(), found.dist2)


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize(("dim", "dtype"), [(3, torch.float32), (2, torch.float64), (7, torch.float32)])
def test_ragged_batches(search, device, rng, layout, dim, dtype, indexed):
    check(search, ragged_pair(rng, layout, device, dtype, dim), 7 if dim > 3 else 3, indexed)


@pytest.mark.parametrize("radius", [0, 1, 3, np.inf])
@pytest.mark.parametrize(("queries", "points"), [(5, 1100), (70, 300)])
def test_lists_from_empty_to_whole(search, device, rng, queries, points, radius):
    pair = Pair([lattice(rng, queries)], [lattice(rng, points)], "plain", device)
    check(search, pair, radius, indexed=queries < 70)


@pytest.mark.parametrize("queries", [4, 20])
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_clouds(device, rng, kind, queries):
    check(pointops, Pair([AWKWARD[kind](rng, queries)], [AWKWARD[kind](rng, 400)], "plain", device), 5)


@pytest.mark.parametrize("shapes", [((0, 3), (5, 3)), ((5, 3), (0, 3)), ((0, 4, 3), (0, 5, 3))])
def test_nothing_to_search(ops, device, shapes):
    query, points = (torch.rand(shape, device=device, requires_grad=True) for shape in shapes)
    found = ops.radius_query(query, ops.Index(points), 1)
    assert found.ptr.tolist() == [0] * (query.shape[:-1].numel() + 1)
    found.dist2.sum().backward()
    assert not query.grad.any()


def test_a_result_too_large_for_memory_is_refused(device, monkeypatch):
    points = torch.rand(20, 3, device=device)
    monkeypatch.setattr(_radius_query, "_memory", lambda device: 400 * 12)
    assert len(pointops.radius_query(points, points, 2).idx) == 400
    with pytest.raises(MemoryError, match=r"radius 2\.0 takes in over 400 pairs"):
        pointops.radius_query(points.repeat(2, 1), points, 2)


@pytest.mark.large
@pytest.mark.cpu_only
def test_a_trillion_pairs_are_refused_without_counting_them_all(monkeypatch):
    monkeypatch.setattr(_radius_query, "_memory", lambda device: 2**26)
    points = torch.rand(1_000_000, 3)
    with pytest.raises(MemoryError, match="radius"):
        pointops.radius_query(points, points, 2)


@pytest.mark.large
@pytest.mark.parametrize("queries", [20, 2500])
def test_long_lists_in_a_large_cloud(device, rng, queries):
    cloud = lattice(rng, 70_000, side=30)
    points = torch.tensor(cloud, dtype=torch.float32, device=device)
    found = pointops.radius_query(points[:queries], pointops.Index(points), 7)
    assert_equal(found.idx[: found.ptr[20]], oracle.in_balls(cloud[:20], cloud, 7)[0])
