"""From 32 dimensions up the CPU screens with rounded points, which must never change a bit of a result."""

import pytest
import torch

import pointops
from pointops import _C, reference
from tests.ops.clouds import assert_identical

pytestmark = pytest.mark.cpu_only


def with_row(cloud, value):
    return cloud.index_fill(0, torch.tensor([7]), value)


def near_ties(count, dim):
    """Groups of four that are closer together than rounding can tell."""
    return torch.randn(count, dim)[torch.arange(count) // 4] + 1e-5 * torch.randn(count, dim)


def some_crowds(count, dim):
    """The last rows coincide, so the last queries have too many candidates."""
    return torch.randn(count, dim).index_fill(0, torch.arange(count * 7 // 8, count), 0)


KINDS = {
    "normal": torch.randn,
    "near ties": near_ties,
    "some crowds": some_crowds,
    "binary": lambda *shape: torch.randint(2, shape).float(),
    "one long axis": lambda count, dim: torch.randn(count, dim) * torch.tensor([300.0] + [1.0] * (dim - 1)),
    "far from the origin": lambda *shape: torch.randn(shape) + 1e5,
    "tiny": lambda *shape: torch.randn(shape) * 1e-22,
    "huge": lambda *shape: torch.randn(shape) * 2e18,
    "outlier": lambda *shape: with_row(torch.randn(shape), 1e4),
    "hole": lambda *shape: with_row(torch.randn(shape), torch.nan),
    "duplicates": torch.ones,
}


@pytest.fixture
def on_every_target():
    def check(call):
        expected, chosen = call(reference), _C.isa()
        try:
            for isa in _C.isas():
                _C.set_isa(isa)
                assert_identical(call(pointops), expected)
        finally:
            _C.set_isa(chosen)

    _C.set_algorithm("scan")
    return check


@pytest.mark.parametrize("k", [1, 10])
@pytest.mark.parametrize("kind", KINDS)
def test_knn(on_every_target, kind, k):
    query, points = KINDS[kind](85, 37), KINDS[kind](751, 37)
    on_every_target(lambda ops: ops.knn(query, points, k))


@pytest.mark.parametrize(("dim", "k"), [(32, 70), (200, 3)])
def test_long_lists_and_long_rows(on_every_target, dim, k):
    query, points = torch.randn(50, dim), torch.randn(350 + 16 * k, dim)
    on_every_target(lambda ops: ops.knn(query, points, k))


def test_balls_in_a_packed_batch(on_every_target):
    points, ptr = torch.randn(800, 72), torch.tensor([0, 390, 800])
    options = {"order": "nearest", "pad": "first", "ptr": ptr, "query_ptr": ptr}
    on_every_target(lambda ops: ops.ball_query(points, points, 9.5, 4, **options))


def test_threads_share_the_tiles():
    _C.set_algorithm("scan")
    points = some_crowds(900, 32)
    expected = reference.knn(points, points, 3)
    torch.set_num_threads(3)
    assert_identical(pointops.knn(points, points, 3), expected)


@pytest.mark.parametrize("kind", ["near ties", "some crowds", "outlier"])
def test_chamfer(kind):
    _C.set_algorithm("scan")
    clouds = [KINDS[kind](count, 220).requires_grad_() for count in (300, 333)]
    losses = [ops.chamfer_distance(*clouds) for ops in (pointops, reference)]
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss, clouds) for loss in losses))
