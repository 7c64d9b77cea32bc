import numpy as np
import pytest
import torch

import pointops
from tests.ops import oracle
from tests.ops.clouds import AWKWARD, Pair, assert_equal, assert_near, lattice, ragged_pair, to_numpy


def check(ops, pair, k):
    found = ops.knn(*pair.tensors, k, **pair.sizes)
    pair.assert_neighbors(found, [oracle.neighbors(*clouds, k) for clouds in pair.clouds])
    assert torch.equal(found.mask, found.idx >= 0)


@pytest.mark.parametrize("count", [1, 2, 15, 16, 17, 33, 64, 65, 257, 1024, 2050, 9000])
def test_sizes(search, device, rng, count):
    queries, clouds = ([lattice(rng, size, side=9) for _ in range(2)] for size in (5, count))
    check(search, Pair(queries, clouds, "plain", device), min(count, 16))


@pytest.mark.parametrize("k", [0, 1, 2, 3, 4, 5, 8, 9, 17, 32, 33, 64, 65, 128, 129, 300, 600])
def test_any_k(search, device, rng, k):
    check(search, Pair([lattice(rng, 5)], [lattice(rng, 600)], "plain", device), k)


@pytest.mark.parametrize("k", [1, 3, 9])
@pytest.mark.parametrize("queries", [1, 17, 67, 300])
def test_any_number_of_queries(search, device, rng, queries, k):
    check(search, Pair([lattice(rng, queries)], [lattice(rng, 100)], "plain", device), k)


@pytest.mark.parametrize("k", [1, 10])
@pytest.mark.parametrize(
    ("dim", "dtype"),
    [
        (3, torch.float32),
        (3, torch.float64),
        (1, torch.float32),
        (2, torch.float64),
        (5, torch.float32),
        (64, torch.float32),
    ],
)
def test_ragged_batches(search, device, rng, layout, dim, dtype, k):
    check(search, ragged_pair(rng, layout, device, dtype, dim), k)


@pytest.mark.parametrize("k", [1, 20])
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_clouds(search, device, rng, kind, k):
    check(search, Pair([AWKWARD[kind](rng, 12)], [AWKWARD[kind](rng, 1500)], "plain", device), k)


def test_queries_far_outside_the_cloud(search, device, rng):
    check(search, Pair([lattice(rng, 12, side=1000)], [lattice(rng, 900)], "plain", device), 7)


def test_a_cloud_in_itself(search, device, rng):
    cloud = lattice(rng, 130)
    points = torch.tensor(cloud, dtype=torch.float32, device=device)
    idx, dist2 = oracle.neighbors(cloud, cloud, 6)
    found = search.knn(points, points, 6)
    assert_equal(found.idx, idx)
    assert_equal(found.dist2, dist2)


@pytest.mark.parametrize("dim", [3, 7])
def test_random_floats_round_left_to_right_without_fma(search, device, rng, dim):
    query, points = (rng.normal(size=(count, dim)).astype(np.float32) for count in (20, 500))
    found = search.knn(torch.tensor(query, device=device), torch.tensor(points, device=device), 8)
    assert_near(found.dist2, oracle.neighbors(query, points, 8)[1])
    squares = (query[:, None] - points[to_numpy(found.idx)]) ** 2
    assert_equal(found.dist2, np.add.accumulate(squares, -1)[..., -1])


@pytest.mark.parametrize("k", [1, 3])
def test_a_pair_that_overflows_is_not_a_neighbour(search, device, k):
    points = torch.tensor([[1e30, 0, 0], [2, 0, 0], [-3e38, 0, 0]], device=device)
    query = torch.tensor([[0, 0, 0], [3e38, 0, 0]], device=device)
    found = search.knn(query, points, k)
    assert found.idx.tolist() == [[1, -1, -1][:k], [-1] * k]
    assert found.dist2.tolist() == [[4, np.inf, np.inf][:k], [np.inf] * k]


def test_subnormal_distances_keep_their_order(search, device):
    points = torch.tensor([[3.0, 0, 0], [1, 0, 0], [2, 0, 0]], device=device) * 2.0**-70
    found = search.knn(torch.zeros(1, 3, device=device), points, 3)
    assert_equal(found.dist2, np.array([[1, 4, 9]]) * 2.0**-140)


def test_lengths_on_one_side_only(search, device, rng):
    query, points = (torch.tensor(lattice(rng, count)[None], device=device) for count in (6, 30))
    four = torch.tensor([4], device=device)
    short_cloud = search.knn(query, points, 6, lengths=four).idx[0]
    assert_equal(short_cloud, oracle.neighbors(to_numpy(query[0]), to_numpy(points[0, :4]), 6)[0])
    short_query = search.knn(query, points, 6, query_lengths=four).idx[0]
    assert_equal(short_query[:4], oracle.neighbors(to_numpy(query[0, :4]), to_numpy(points[0]), 6)[0])
    assert (short_query[4:] == -1).all()


@pytest.mark.parametrize("k", [0, 1, 5])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_exclude_self_drops_the_own_row_among_duplicates(search, device, rng, layout, dtype, k):
    clouds = [lattice(rng, 40, side=1), lattice(rng, 1), np.ones((9, 3)), AWKWARD["holes"](rng, 20)]
    pair = Pair(clouds, clouds, layout, device, dtype)
    found = search.knn(*pair.tensors, k, exclude_self=True, **pair.sizes)
    pair.assert_neighbors(found, [oracle.others(cloud, k) for cloud in clouds])


def test_exclude_self_goes_by_row_when_the_queries_have_moved(ops, device):
    points = torch.tensor([[0.0], [10.0], [20.0]], device=device)
    assert ops.knn(points + 9, points, 2, exclude_self=True).idx.tolist() == [[1, 2], [2, 0], [1, 0]]


def test_exclude_self_leaves_one_point_fewer(device):
    points = torch.rand(4, 3, device=device)
    with pytest.raises(ValueError, match="exclude_self, k must be below the number of points, 4"):
        pointops.knn(points, points, 4, exclude_self=True)


def test_dist_has_a_finite_gradient_at_zero_and_in_missing_slots(ops, device):
    points = torch.tensor([[0.0, 0.0], [3.0, 4.0]], device=device, requires_grad=True)
    query = torch.zeros(1, 2, device=device)
    dist = ops.ball_query(query, points, 9, 3).dist
    assert dist.tolist() == ops.ball_query(query, points.detach(), 9, 3).dist.tolist() == [[0, 5, np.inf]]
    dist.sum().backward()
    assert_near(points.grad, [[0, 0], [0.6, 0.8]])


def test_one_cloud_flows_through_fps_gather_and_knn(ops, device):
    def flow(cloud):
        centers = ops.gather(cloud, ops.fps(cloud, 5))
        near, owners = ops.knn(centers, cloud, 4), ops.knn(cloud, centers, 1)
        floats = [near.dist2, ops.gather(cloud, near.idx), owners.dist2, ops.gather(centers, owners.idx)]
        floats += [ops.interpolate(cloud, centers, centers), ops.interpolate(centers, cloud, cloud)]
        floats += [ops.ball_query(centers, cloud, 2, 3).dist2, ops.radius_query(cloud, centers, 0.5).dist2]
        return *floats, torch.autograd.grad(sum(part.sum() for part in floats), cloud)[0].view(-1, 3)

    cloud = torch.rand(30, 3, device=device, requires_grad=True)
    torch.testing.assert_close(flow(cloud), flow(cloud[None]))


def test_padded_queries_search_a_packed_batch(search, device, rng):
    clouds = [lattice(rng, count) for count in (20, 33)]
    points, ptr = (
        torch.tensor(np.concatenate(clouds), device=device),
        torch.tensor([0, 20, 53], device=device),
    )
    centers = search.gather(points, search.fps(points, 4, ptr=ptr))
    first, second = (oracle.neighbors(to_numpy(centers[b]), clouds[b], 3)[0] for b in range(2))
    assert_equal(search.knn(centers, points, 3, ptr=ptr).idx, [first, second + 20])
