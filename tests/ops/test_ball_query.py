import numpy as np
import pytest
import torch

from tests.ops import oracle
from tests.ops.clouds import AWKWARD, Pair, lattice, ragged_pair, with_holes

ORDERS = pytest.mark.parametrize("order", ["index", "nearest"])


def check(ops, pair, radius, k, order, pad="none"):
    found = ops.ball_query(*pair.tensors, radius, k, order=order, pad=pad, **pair.sizes)
    pair.assert_neighbors(found, [oracle.neighbors(*clouds, k, radius, order, pad) for clouds in pair.clouds])


@ORDERS
@pytest.mark.parametrize("radius", [0, 1, 2, 3.5, 100, np.inf])
def test_the_ball_is_open(search, device, rng, radius, order):
    check(search, Pair([lattice(rng, 19)], [lattice(rng, 500)], "plain", device), radius, 12, order)


@ORDERS
@pytest.mark.parametrize(
    ("count", "k"), [(1, 1), (3, 8), (17, 0), (33, 4), (65, 33), (1025, 1), (1025, 150), (9000, 64)]
)
def test_any_size_and_k(search, device, rng, count, k, order):
    check(search, Pair([lattice(rng, 6)], [lattice(rng, count)], "plain", device), 4, k, order, "first")


@ORDERS
@pytest.mark.parametrize("pad", ["none", "first"])
@pytest.mark.parametrize(
    ("dim", "dtype"), [(3, torch.float32), (3, torch.float64), (2, torch.float32), (6, torch.float64)]
)
def test_ragged_batches(search, device, rng, layout, dim, dtype, pad, order):
    check(search, ragged_pair(rng, layout, device, dtype, dim), dim, 9, order, pad)


@ORDERS
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_clouds(search, device, rng, kind, order):
    check(search, Pair([AWKWARD[kind](rng, 12)], [AWKWARD[kind](rng, 1500)], "plain", device), 3, 20, order)


def test_mask_leaves_out_missing_slots_and_repeats(ops, device):
    points = torch.tensor([[9.0], [1.0], [0.0]], device=device)
    query = torch.tensor([[0.0], [50.0]], device=device)
    found = ops.ball_query(query, points, 2, 4, pad="first")
    assert found.idx.tolist() == [[1, 2, 1, 1], [-1] * 4]
    assert found.mask.tolist() == [[True, True, False, False], [False] * 4]


def test_defaults_are_index_order_without_padding(ops, device):
    points = torch.tensor([[1.0], [0.0]], device=device)
    assert ops.ball_query(points[1:], points, 2, 3).idx.tolist() == [[0, 1, -1]]


@pytest.mark.parametrize(("dtype", "expected"), [(torch.float32, -1), (torch.float64, 0)])
def test_the_squared_radius_is_rounded_to_the_compute_type(search, device, dtype, expected):
    point = torch.tensor([[1, 0, 0]], dtype=dtype, device=device)
    assert search.ball_query(point * 0, point, 1 + 1e-10, 1).idx.item() == expected


@ORDERS
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("k", "radius"), [(24, np.inf), (32, 2), (33, 5), (64, np.inf), (64, 3)])
def test_few_scattered_queries(ops, device, rng, k, radius, dtype, order):
    """Each sweeps the cloud alone. The lattice makes many ties at the last neighbour's distance."""
    queries, clouds = (
        [with_holes(rng, lattice(rng, count, side=9)) for count in counts]
        for counts in ((1, 17, 40, 5, 3), (1000, 1023, 700, 40, 2000))
    )
    check(ops, Pair(queries, clouds, "packed", device, dtype), radius, k, order, "first")
