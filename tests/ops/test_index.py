import copy
import io
import pickle

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode

import pointops
from pointops import _C, reference
from tests.ops import oracle
from tests.ops.clouds import AWKWARD, Pair, assert_identical, lattice, ragged_pair


def check(pair, k, radius=4):
    query, points = pair.tensors
    index, sizes = pointops.Index(points, **pair.batch.sizes()), pair.queries.sizes("query_")
    pair.assert_neighbors(
        pointops.knn(query, index, k, **sizes), [oracle.neighbors(*clouds, k) for clouds in pair.clouds]
    )
    for order, pad in (("index", "first"), ("nearest", "none")):
        pair.assert_neighbors(
            pointops.ball_query(query, index, radius, k, order=order, pad=pad, **sizes),
            [oracle.neighbors(*clouds, k, radius, order, pad) for clouds in pair.clouds],
        )


@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize(
    ("dim", "dtype"),
    [(3, torch.float32), (3, torch.float64), (1, torch.float32), (5, torch.float64), (20, torch.float32)],
)
def test_ragged_batches(algorithm, device, rng, layout, dim, dtype, k):
    check(ragged_pair(rng, layout, device, dtype, dim), k)


@pytest.mark.parametrize("count", [1, 16, 17, 256, 257, pytest.param(4097, marks=pytest.mark.large)])
def test_sizes_at_which_the_tree_gains_a_level(device, rng, count):
    _C.set_algorithm("tree")
    check(Pair([lattice(rng, 2)], [lattice(rng, count, side=9)], "plain", device), 1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("k", [0, 2, 16, 17, 70, 300])
def test_any_k(device, rng, k, dtype):
    _C.set_algorithm("tree")
    check(Pair([lattice(rng, 3)], [lattice(rng, 400)], "plain", device, dtype), k)


@pytest.mark.parametrize("k", [1, 9])
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_clouds(device, rng, kind, k):
    _C.set_algorithm("tree")
    check(Pair([AWKWARD[kind](rng, 10)], [AWKWARD[kind](rng, 500)], "plain", device), k)


@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_one_index_serves_every_instruction_set(rng, dtype):
    _C.set_algorithm("tree")
    query, points = (torch.tensor(AWKWARD["holes"](rng, count), dtype=dtype) for count in (21, 5000))
    query[1] = 3e38  # its distances overflow float32

    def results(ops, among):
        nearest = [ops.knn(query, among, k) for k in (1, 5, 40)]
        return *nearest, ops.ball_query(query, among, 3, 20), ops.radius_query(query, among, 5)

    index, expected, chosen = pointops.Index(points), results(reference, points), _C.isa()
    try:
        for isa in _C.isas():
            _C.set_isa(isa)
            assert_identical(results(pointops, index), expected)
    finally:
        _C.set_isa(chosen)


def test_exclude_self(algorithm, device, rng):
    cloud = lattice(rng, 50)
    pair = Pair([cloud], [cloud], "plain", device)
    query, points = pair.tensors
    pair.assert_neighbors(
        pointops.knn(query, pointops.Index(points), 3, exclude_self=True), [oracle.others(cloud, 3)]
    )


def test_it_answers_for_the_points_as_they_were(algorithm, device):
    query, points = torch.rand(2, 5, 3, device=device), torch.rand(2, 90, 3, device=device)
    lengths = torch.tensor([90, 40], device=device)
    index, expected = (
        pointops.Index(points, lengths=lengths),
        reference.knn(query, points, 3, lengths=lengths),
    )
    points.neg_()
    lengths.fill_(2)
    assert_identical(pointops.knn(query, index, 3), expected)


def test_no_gradient_goes_to_points_that_have_changed(device):
    query, points = torch.rand(5, 3, device=device), torch.rand(30, 3, device=device, requires_grad=True)
    index = pointops.Index(points)
    for _ in range(2):
        pointops.knn(query, index, 2).dist2.sum().backward()
    (once,) = torch.autograd.grad(reference.knn(query, points, 2).dist2.sum(), points)
    torch.testing.assert_close(points.grad, 2 * once)
    torch.optim.SGD([points], lr=0.1).step()
    with pytest.raises(ValueError, match="changed in place"):
        pointops.knn(query, index, 2)


def test_float64_queries_of_float32_points(algorithm, device):
    query = torch.rand(5, 3, device=device, dtype=torch.float64, requires_grad=True)
    points = torch.rand(90, 3, device=device, requires_grad=True)
    index, fixed = pointops.Index(points), pointops.Index(points.detach())
    with torch.inference_mode():
        pointops.knn(query, index, 2), pointops.knn(query, fixed, 2)
    found, expected = pointops.knn(query, index, 2), reference.knn(query, points, 2)
    assert_identical(found, expected)
    grads = [torch.autograd.grad(one.dist2.sum(), (query, points)) for one in (found, expected)]
    torch.testing.assert_close(*grads)
    torch.testing.assert_close(
        torch.autograd.grad(pointops.knn(query, fixed, 2).dist2.sum(), query)[0], grads[1][0]
    )


@pytest.mark.compile
def test_exporting_a_float64_search_leaves_the_index_usable(device):
    query, points = torch.rand(5, 3, device=device, dtype=torch.float64), torch.rand(90, 3, device=device)
    index, expected = pointops.Index(points), reference.knn(query, points, 2)

    class Search(torch.nn.Module):
        def forward(self, query):
            return tuple(pointops.knn(query, index, 2))

    exported = torch.export.export(Search(), (query,), strict=False)
    assert_identical(pointops.knn(query, index, 2), expected)
    assert_identical(exported.module()(query), expected)


def saved_and_loaded(index):
    file = io.BytesIO()
    torch.save(index, file)
    file.seek(0)
    with torch.serialization.safe_globals([pointops.Index]):
        return torch.load(file)


@pytest.mark.parametrize(
    "duplicate", [lambda index: pickle.loads(pickle.dumps(index)), copy.deepcopy, saved_and_loaded]
)
def test_copies(device, rng, layout, duplicate):
    pair = ragged_pair(rng, layout, device)
    query, points = pair.tensors
    index = duplicate(pointops.Index(points.requires_grad_(), **pair.batch.sizes()))
    found = pointops.knn(query, index, 2, **pair.queries.sizes("query_"))
    pair.assert_neighbors(found, [oracle.neighbors(*clouds, 2) for clouds in pair.clouds])


@pytest.mark.compile
def test_a_compiled_function_takes_an_index(device):
    query, points = torch.rand(5, 3, device=device), torch.rand(90, 3, device=device, requires_grad=True)
    compiled = torch.compile(
        lambda query, index: pointops.knn(query, index, 2), fullgraph=True, backend="aot_eager"
    )
    assert_identical(compiled(query, pointops.Index(points)), reference.knn(query, points, 2))


def test_many_dimensions_take_no_room_for_trees_on_cuda():
    with FakeTensorMode():
        sizes = [
            torch.ops.pointops.build_forest(torch.empty(100, dim, device="cuda"), None, None).numel()
            for dim in (3, 4)
        ]
    assert sizes[0] > 0
    assert sizes[1] == 0


@pytest.mark.parametrize("queries", [3, 200], ids=["walks", "packets"])
@pytest.mark.parametrize("k", [1, 3])
def test_the_raw_op_is_safe_with_a_forest_of_noise(device, rng, k, queries):
    _C.set_algorithm("tree")
    query, points = torch.rand(queries, 3, device=device), torch.rand(300, 3, device=device)
    forest = torch.ops.pointops.build_forest(points, None, None)
    with pytest.raises(ValueError, match="forest"):
        torch.ops.pointops.knn(query, points[:200], k, None, None, None, None, False, forest)
    words = forest.view(torch.int32)
    noise = torch.tensor(rng.integers(2**20, 2**30, len(words), dtype=np.int32), device=device)
    damaged = torch.where(words == 300, words, noise).view(torch.uint8)  # all but the number of points
    for order in ("index", "nearest"):
        found = torch.ops.pointops.ball_query(query, points, 9, k, order, "none", *[None] * 4, damaged)
        assert found[1].shape == (queries, k)
