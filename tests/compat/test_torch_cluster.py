"""`pointops.compat.torch_cluster`, against its documented rules and against the real package."""

import inspect
import math

import pytest
import torch

from pointops.compat import torch_cluster as ours
from tests.compat import loops

SIZES_X, SIZES_Y = [50, 0, 3, 30], [9, 4, 5, 0]


@pytest.fixture(scope="module")
def real():
    return pytest.importorskip("torch_cluster", reason="needs the torch_cluster package")


def batch_of(sizes, device):
    return torch.repeat_interleave(torch.tensor(sizes, device=device))


def edges(x, y, batch_x, batch_y, find):
    """[query, neighbour] pairs. `find(query's row, query, cloud, cloud's rows)` gives rows of x."""
    found = []
    for row, (query, cloud) in enumerate(zip(y.tolist(), batch_y.tolist(), strict=True)):
        members = [i for i, b in enumerate(batch_x.tolist()) if b == cloud]
        found += [[row, i] for i in find(row, query, x[members].tolist(), members)]
    return found


def nearest_rule(k, skip_self=False, metric=loops.dist2):
    return lambda row, query, cloud, members: [
        members[i] for _, i in loops.nearest(query, cloud, None, metric) if not skip_self or members[i] != row
    ][:k]


def radius_rule(r, k, skip_self=False):
    return lambda row, query, cloud, members: [
        members[i] for _, i in loops.within(query, cloud, r, None) if not skip_self or members[i] != row
    ][:k]


@pytest.fixture
def pair(grid, device):
    """Few distinct positions, so that copies of a point crowd it out of its own neighbours."""
    x, y = grid(sum(SIZES_X), 2, side=1), grid(sum(SIZES_Y), 2, side=2)
    return x, y, batch_of(SIZES_X, device), batch_of(SIZES_Y, device)


@pytest.mark.parametrize("k", [1, 4, 100])
def test_knn_and_radius(pair, k):
    x, y, *batches = pair
    assert ours.knn(x, y, k, *batches).T.tolist() == edges(*pair, nearest_rule(k))
    for skip in (False, True):
        found = ours.radius(x, y, 2, *batches, k, ignore_same_index=skip)
        assert found.T.tolist() == edges(*pair, radius_rule(2, k, skip))


@pytest.mark.parametrize("k", [2, 100])
@pytest.mark.parametrize("loop", [False, True])
def test_graphs_never_exceed_their_cap(pair, k, loop):
    x, _, batch, _ = pair
    found = ours.knn_graph(x, k, batch, loop, "target_to_source")
    assert found.T.tolist() == edges(x, x, batch, batch, nearest_rule(k, not loop))
    assert torch.equal(ours.knn_graph(x, k, batch, loop), found.flip(0))
    found = ours.radius_graph(x, 2, batch, loop, k, "target_to_source")
    assert found.T.tolist() == edges(x, x, batch, batch, radius_rule(2, k, not loop))
    assert torch.equal(ours.radius_graph(x, 2, batch, loop, k), found.flip(0))


def test_cosine(pair):
    x, y, *batches = (torch.randn(len(t), 5, device=t.device) if t.dim() == 2 else t for t in pair)

    def opposition(a, b):
        return -sum(u * v for u, v in zip(a, b, strict=True)) / math.hypot(*a) / math.hypot(*b)

    found = ours.knn(x, y, 4, *batches, cosine=True)
    assert found.T.tolist() == edges(x, y, *batches, nearest_rule(4, metric=opposition))


def test_fps_from_random_starts(device):
    cloud = torch.randn(5, 3, device=device)
    picks = ours.fps(cloud.repeat(80, 1), batch_of([5] * 80, device)).view(80, 3)
    picks = (picks - 5 * torch.arange(80, device=device)[:, None]).tolist()
    assert {row[0] for row in picks} == set(range(5))
    assert picks == [loops.farthest(cloud.tolist(), 3, row[0]) for row in picks]


def test_empty_input(pair):
    x, y, batch_x, batch_y = pair
    for found in (
        ours.knn(x[:0], y, 3, batch_x[:0], batch_y),
        ours.radius(x, y[:0], 1),
        ours.knn_graph(x[:0], 3),
        ours.radius_graph(x[:1], 1),
    ):
        assert (found.shape, found.dtype) == ((2, 0), torch.int64)
    assert ours.fps(x[:0]).shape == ours.nearest(x[:0], y).shape == (0,)


CALLS = {
    "fps": lambda m, x, y, bx, by: m.fps(x, bx, random_start=False),
    "fps-one-cloud": lambda m, x, y, bx, by: m.fps(x, ratio=0.07, random_start=False),
    "fps-rounding": lambda m, x, y, bx, by: m.fps(x, bx, 0.3, False, batch_size=3),
    "fps-ratios": lambda m, x, y, bx, by: m.fps(x, bx, x.new_tensor([0.1, 1, 0.55]), False),
    "fps-ptr": lambda m, x, y, bx, by: m.fps(x, None, 0.25, False, ptr=[0, 10, len(x)]),
    "knn": lambda m, x, y, bx, by: m.knn(x, y, 8, bx, by),
    "knn-one-cloud": lambda m, x, y, bx, by: m.knn(x, y, 8),
    "knn-one-axis": lambda m, x, y, bx, by: m.knn(x[:, 0], y[:, 0], 3, bx, by, batch_size=5),
    "knn_graph": lambda m, x, y, bx, by: m.knn_graph(x, 6, bx),
    "knn_graph-one-cloud": lambda m, x, y, bx, by: m.knn_graph(x, 6),
    "knn_graph-loop": lambda m, x, y, bx, by: m.knn_graph(x, 6, bx, True, "target_to_source"),
    "radius": lambda m, x, y, bx, by: m.radius(x, y, 0.25, bx, by),
    "radius_graph": lambda m, x, y, bx, by: m.radius_graph(x, 0.25, bx),
    "radius_graph-loop": lambda m, x, y, bx, by: m.radius_graph(x, 0.3, None, True, 99, "target_to_source"),
    "grid_cluster": lambda m, x, y, bx, by: m.grid_cluster(x, y[0] / 4),
    "grid_cluster-corners": lambda m, x, y, bx, by: m.grid_cluster(x, y[0] / 4, -y[1], 1 + y[2]),
    "nearest": lambda m, x, y, bx, by: m.nearest(x, y, bx, by),
    "nearest-one-cloud": lambda m, x, y, bx, by: m.nearest(x, y),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", CALLS)
def test_equals_the_real_package(real, device, name, dtype):
    clouds = torch.rand(254, 3, dtype=dtype), torch.rand(60, 3, dtype=dtype)
    inputs = *clouds, batch_of([200, 4, 50], "cpu"), batch_of([30, 20, 10], "cpu")
    actual, expected = CALLS[name](ours, *(t.to(device) for t in inputs)).cpu(), CALLS[name](real, *inputs)
    if name.startswith("radius"):  # On the CPU, the real one lists a ball in the order of its tree.
        actual, expected = (torch.tensor(sorted(found.T.tolist())) for found in (actual, expected))
    assert expected.numel() > 0
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", ours.__all__)
def test_signatures_are_the_real_ones(real, name):
    mine, theirs = (
        [(p.name, p.default) for p in inspect.signature(getattr(module, name)).parameters.values()]
        for module in (ours, real)
    )
    assert mine[: len(theirs)] == theirs


def test_bad_input_is_named(pair):
    x, y, batch_x, batch_y = pair
    for call, message in [
        (lambda: ours.knn(x, y, 2, batch_x.flip(0), batch_y), "batch_x must be sorted"),
        (lambda: ours.knn(x, y, 2, batch_x, batch_x), "batch_y must have shape"),
        (lambda: ours.knn(x, y, 2, batch_x, batch_y, batch_size=2), "batch_size must be at least 4"),
        (lambda: ours.knn(x, y, 2, batch_x), "batch_x and batch_y must both be given"),
        (lambda: ours.knn(x[None], y, 2), r"x must have shape \(N, D\)"),
        (lambda: ours.knn_graph(x, 2, flow="up"), "flow must be one of"),
        (lambda: ours.knn_graph(x, -1), "k must be between 0"),
        (lambda: ours.fps(x, ratio=1.5), "ratio must be between 0 and 1"),
        (lambda: ours.fps(x, batch_x, x.new_ones(3)), r"ratio must have shape \(4,\)"),
        (lambda: ours.nearest(x, y, batch_x, batch_y), "a finite point of y in its cloud"),
        (lambda: ours.nearest(x, y, batch_x.flip(0), batch_y), "batch_x must be sorted"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_grid_cluster_counts_along_the_first_axis_first(device):
    pos = torch.tensor([[0.0, 0], [11, 9], [2, 8], [2, 2], [8, 3]], device=device)
    size = pos.new_tensor([5, 5])
    assert ours.grid_cluster(pos, size).tolist() == [0, 5, 3, 0, 1]
    assert ours.grid_cluster(pos, size, pos.new_tensor([-5, 0]), pos.new_tensor([19, 9])).tolist() == [
        1,
        8,
        6,
        1,
        2,
    ]
    assert ours.grid_cluster(pos[:, 0], size[:1]).tolist() == [0, 2, 0, 0, 1]
    assert ours.grid_cluster(pos[:0], size).shape == (0,)
    for arguments, message in [
        ((pos / 0, size), "pos must be finite"),
        ((pos, -size), "size must be positive"),
        ((pos, size * 1e-12), "fewer than 2\\^63 cells"),
        ((pos, size[:1]), r"size must have shape \(2,\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            ours.grid_cluster(*arguments)
