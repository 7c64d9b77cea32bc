"""`pointops.compat.pytorch3d`."""

import itertools
from types import SimpleNamespace

import pytest
import torch

from pointops.compat import pytorch3d
from tests.compat import loops

LENGTHS1, LENGTHS2 = [7, 3, 5], [20, 2, 11]
RAGGED = pytest.mark.parametrize("ragged", [False, True], ids=["full", "ragged"])


def sizes(ragged, device):
    """Both batches' lengths as lists, then as the arguments."""
    if not ragged:
        return [7] * 3, [20] * 3, None, None
    return LENGTHS1, LENGTHS2, torch.tensor(LENGTHS1, device=device), torch.tensor(LENGTHS2, device=device)


def search(p1, p2, counts1, counts2, k, filler, find):
    return [
        [loops.padded(find(q, cloud[:n]) if i < m else [], k, filler) for i, q in enumerate(queries)]
        for queries, cloud, m, n in zip(p1.tolist(), p2.tolist(), counts1, counts2, strict=True)
    ]


def rows(values, idx):
    return torch.stack([cloud[i] for cloud, i in zip(values, idx, strict=True)])


@RAGGED
@pytest.mark.parametrize("K", [4, 25, [6, 4, 0], torch.tensor([1, 9, 30]), torch.tensor(3)], ids=str)
def test_sample_farthest_points(device, ragged, K):
    points = torch.randn(3, 20, 3, device=device, requires_grad=True)
    _, counts, _, lengths = sizes(ragged, device)
    wanted = torch.as_tensor(K).expand(3).tolist()
    samples, idx = pytorch3d.sample_farthest_points(points, lengths, K)
    assert idx.tolist() == [
        loops.padded(loops.farthest(cloud[:n], min(k, n)), max(wanted), -1)
        for cloud, n, k in zip(points.tolist(), counts, wanted, strict=True)
    ]
    loops.assert_same_with_gradients(samples, rows(points, idx) * (idx >= 0)[..., None], [points])


@pytest.mark.parametrize("length", [None, 4])
def test_a_random_start_can_be_any_point(device, length):
    cloud = torch.randn(6, 3, device=device)
    lengths = length and torch.full((100,), length, device=device)
    picks = pytorch3d.sample_farthest_points(cloud.expand(100, 6, 3), lengths, 3, True)[1].tolist()
    assert {row[0] for row in picks} == set(range(length or 6))
    assert picks == [loops.farthest(cloud[:length].tolist(), 3, row[0]) for row in picks]


@RAGGED
@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize("K", [1, 5, 23])
def test_knn_points(grid, device, ragged, norm, K):
    p1, p2 = grid(3, 7, 3).requires_grad_(), grid(3, 20, 3).requires_grad_()
    counts1, counts2, *lengths = sizes(ragged, device)
    metric = loops.manhattan if norm == 1 else loops.dist2
    pairs = search(p1, p2, counts1, counts2, K, (0, 0), lambda q, cloud: loops.nearest(q, cloud, K, metric))
    found = pytorch3d.knn_points(p1, p2, *lengths, norm, K, return_nn=True)
    loops.assert_pairs(found.dists, found.idx, pairs)

    real_slots = torch.tensor([[[k < n for k in range(K)]] for n in counts2], device=device)
    real_queries = torch.tensor([[[i < m] for i in range(7)] for m in counts1], device=device)
    neighbours = rows(p2, found.idx)
    dists = (neighbours - p1[:, :, None]).abs().pow(norm).sum(-1) * real_slots * real_queries
    loops.assert_same_with_gradients(found.dists, dists, [p1, p2], rtol=1e-4, atol=1e-4)
    loops.assert_same_with_gradients(found.knn, neighbours * real_slots[..., None], [p2])
    assert pytorch3d.knn_points(p1, p2).knn is None


@pytest.mark.parametrize("K", [1, 6])
@pytest.mark.parametrize("kind", ["random", "ties", "far", "diagonal"])
def test_manhattan_neighbours_in_large_clouds(grid, device, kind, K):
    p1, p2 = (
        grid(3, size, 3) if kind == "ties" else torch.randn(3, size, 3, device=device) for size in (7, 400)
    )
    if kind == "far":
        p1 += 50
    if kind == "diagonal":  # the nearest point is the last by Euclidean distance
        p1, p2 = p1 / 1000, 1 + p2 / 50
        p2[:, 77] = p2.new_tensor([2, 0, 0])
    counts = LENGTHS1, [400, 2, 300]
    pairs = search(p1, p2, *counts, K, (0, 0), lambda q, cloud: loops.nearest(q, cloud, K, loops.manhattan))
    found = pytorch3d.knn_points(p1, p2, *(torch.tensor(n, device=device) for n in counts), norm=1, K=K)
    loops.assert_pairs(found.dists, found.idx, pairs)


@RAGGED
@pytest.mark.parametrize("K", [3, 500])
def test_ball_query(grid, device, ragged, K):
    p1, p2 = grid(3, 7, 3).requires_grad_(), grid(3, 20, 3).requires_grad_()
    counts1, counts2, *lengths = sizes(ragged, device)
    pairs = search(p1, p2, counts1, counts2, K, (0, -1), lambda q, cloud: loops.within(q, cloud, 7, K))
    dists, idx, neighbours = pytorch3d.ball_query(p1, p2, *lengths, K, 7)
    loops.assert_pairs(dists, idx, pairs)
    expected = (rows(p2, idx) - p1[:, :, None]).square().sum(-1) * (idx >= 0)
    loops.assert_same_with_gradients(dists, expected, [p1, p2], rtol=1e-4, atol=1e-4)
    assert torch.equal(neighbours, rows(p2, idx) * (idx >= 0)[..., None])
    assert torch.equal(pytorch3d.knn_gather(p2, idx), neighbours)
    assert pytorch3d.ball_query(p1, p2, return_nn=False).knn is None


def one_way(source, target, normals, target_normals, norm, abs_cosine):
    dists, idx = (source[:, None] - target).abs().pow(norm).sum(-1).min(1)
    near = target_normals[idx]
    cosine = (normals * near).sum(-1) / normals.norm(dim=-1) / near.norm(dim=-1)
    return dists, 1 - (cosine.abs() if abs_cosine else cosine)


def reduce(ways, weights, batch_reduction, point_reduction):
    """`ways[direction][cloud]` holds one value per real point."""
    scales = [1] * 3 if weights is None else weights
    if point_reduction is None:
        tables = [
            torch.stack(
                [torch.cat([t * s, t.new_zeros(size - len(t))]) for t, s in zip(way, scales, strict=True)]
            )
            for way, size in zip(ways, (7, 20), strict=False)
        ]
        return torch.cat(tables, 1)
    combine = max if point_reduction == "max" else sum
    losses = torch.stack(
        [combine(getattr(way[b], point_reduction)() for way in ways) * scales[b] for b in range(3)]
    )
    return {None: losses, "sum": losses.sum(), "mean": losses.sum() / sum(scales)}[batch_reduction]


@RAGGED
@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize(
    "reductions", [(None, None), *itertools.product(["mean", "sum", None], ["mean", "sum", "max"])], ids=str
)
def test_chamfer_distance(device, ragged, norm, reductions):
    inputs = [torch.randn(3, size, 3, device=device).double().requires_grad_() for size in (7, 20, 7, 20)]
    counts1, counts2, *lengths = sizes(ragged, device)
    x, y, nx, ny = (
        [cloud[:n] for cloud, n in zip(batch, counts, strict=True)]
        for batch, counts in zip(inputs, [counts1, counts2] * 2, strict=True)
    )
    for weighted, single, normals in itertools.product([False, True], [False, True], [None, "abs", "signed"]):
        if normals and reductions[1] == "max":
            continue
        weights = torch.rand(3, device=device).double() if weighted else None
        actual = pytorch3d.chamfer_distance(
            *inputs[:2], *lengths, *(inputs[2:] if normals else [None] * 2), weights, *reductions, norm,
            single_directional=single, abs_cosine=normals == "abs",
        )  # fmt: skip
        ways = [(x, y, nx, ny), (y, x, ny, nx)][: 1 if single else 2]
        terms = [[one_way(*pair, norm, normals == "abs") for pair in zip(*way, strict=True)] for way in ways]
        assert (actual[1] is None) == (normals is None)
        for kind in range(2 if normals else 1):
            expected = reduce([[term[kind] for term in way] for way in terms], weights, *reductions)
            loss = torch.cat(actual[kind], 1) if reductions[1] is None and not single else actual[kind]
            loops.assert_same_with_gradients(loss, expected, inputs)


def test_chamfer_distance_takes_pointclouds(grid, device):
    x, y, nx, ny = (grid(3, size, 3) for size in (7, 20, 7, 20))
    lengths = sizes(True, device)[2:]
    clouds = [
        SimpleNamespace(points_padded=p.clone, num_points_per_cloud=n.clone, normals_padded=normals.clone)
        for p, n, normals in zip((x, y), lengths, (nx, ny), strict=True)
    ]
    expected = pytorch3d.chamfer_distance(x, y, *lengths, nx, ny)
    torch.testing.assert_close(pytorch3d.chamfer_distance(*clouds), expected)


def test_chamfer_distance_of_nothing_is_zero_and_of_nan_is_not(grid, device):
    x, y = grid(3, 7, 3), grid(3, 20, 3)
    zeros = torch.zeros(3, device=device)
    assert pytorch3d.chamfer_distance(x, y, weights=zeros)[0] == 0
    assert pytorch3d.chamfer_distance(x, y, x_lengths=zeros.long())[0] == 0
    assert pytorch3d.chamfer_distance(x[:, :0], y)[0] == 0
    x[0, 0] = torch.nan
    for options in ({}, {"norm": 1}, {"x_lengths": sizes(True, device)[2]}):
        assert not pytorch3d.chamfer_distance(x, y, **options)[0].isfinite()


def test_an_empty_cloud_leaves_the_other_losses_and_gradients(grid, device):
    x, y = grid(3, 7, 3).requires_grad_(), grid(3, 20, 3).requires_grad_()
    lengths = torch.tensor([0, 7, 7], device=device), torch.tensor([20, 0, 20], device=device)
    actual = pytorch3d.chamfer_distance(x, y, *lengths, batch_reduction="sum")[0]
    loops.assert_same_with_gradients(actual, pytorch3d.chamfer_distance(x[2:], y[2:])[0], [x, y])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"norm": 3}, "norm must be 1 or 2, got 3"),
        ({"batch_reduction": "max"}, "batch_reduction must be 'mean'"),
        ({"point_reduction": "min"}, "point_reduction must be 'mean'"),
        ({"point_reduction": None}, "batch_reduction must be None"),
        ({"weights": torch.ones(2)}, r"weights must have shape \(3,\)"),
        ({"weights": -torch.ones(3)}, "weights must not be negative"),
        ({"x_normals": torch.ones(3, 6, 3)}, "x_normals must have shape"),
        ({"x_lengths": torch.tensor([1, 8, 1]), "norm": 1}, "lengths must be between 0 and 7"),
        (
            {"point_reduction": "max", **dict.fromkeys(["x_normals", "y_normals"], torch.ones(3, 7, 3))},
            "normals",
        ),
    ],
)
def test_bad_chamfer_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        pytorch3d.chamfer_distance(torch.ones(3, 7, 3), torch.ones(3, 7, 3), **options)


@pytest.mark.parametrize("shape", [(2, 5), (2, 5, 4)])
def test_masked_gather(device, shape):
    points, idx = (
        torch.randn(2, 6, 3, device=device, requires_grad=True),
        torch.randint(-1, 6, shape, device=device),
    )
    expected = rows(points, idx) * (idx >= 0)[..., None]
    loops.assert_same_with_gradients(pytorch3d.masked_gather(points, idx), expected, [points])


def normals_of(cloud, k):
    """With an even `k` the other neighbours cannot split evenly, so the sign is defined."""
    offsets = cloud[torch.cdist(cloud, cloud).topk(k, largest=False).indices] - cloud[:, None]
    centred = offsets - offsets.mean(1, keepdim=True)
    normals = torch.linalg.eigh(centred.mT @ centred).eigenvectors[..., 0]
    ahead = ((offsets * normals[:, None]).sum(2) > 0).sum(1, keepdim=True)
    return torch.where(ahead < k / 2, -normals, normals)


@pytest.mark.parametrize("slots", [100, 1 << 17], ids=["in pieces", "at once"])
def test_normals_face_most_neighbours(device, monkeypatch, slots):
    monkeypatch.setattr(pytorch3d, "_CPU_SLOTS", slots)
    points = torch.randn(2, 60, 3, dtype=torch.float64, device=device, requires_grad=True)
    expected = torch.stack([normals_of(cloud, 8) for cloud in points])
    loops.assert_same_with_gradients(
        pytorch3d.estimate_pointcloud_normals(points, 8), expected, [points], rtol=1e-5, atol=1e-5
    )
    unturned = pytorch3d.estimate_pointcloud_normals(points, 8, False)
    torch.testing.assert_close((unturned * expected).sum(2).abs(), torch.ones_like(points[..., 0]))


def test_normals_of_pointclouds(device):
    points, lengths = (
        torch.randn(2, 60, 3, dtype=torch.float64, device=device),
        torch.tensor([60, 20], device=device),
    )
    clouds = SimpleNamespace(
        points_padded=lambda: points, num_points_per_cloud=lambda: lengths, normals_padded=lambda: None
    )
    normals = pytorch3d.estimate_pointcloud_normals(clouds, 8)
    torch.testing.assert_close(normals[1, :20], normals_of(points[1, :20], 8))
    assert not normals[1, 20:].any()
    with pytest.raises(ValueError, match="neighborhood_size must be below the size of each cloud"):
        pytorch3d.estimate_pointcloud_normals(clouds, 20)
