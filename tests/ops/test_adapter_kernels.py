"""The kernels that only the adapters use: channels-first features, and kNN by Manhattan distance."""

import numpy as np
import pytest
import torch

from pointops.compat._columns import blend, blend_into, spread
from pointops.compat._manhattan import brute_force, manhattan_knn
from tests.ops.clouds import lattice, with_holes

TYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)


def matrix_of(idx, weights, size):
    """The blend as a dense matrix `(B, size, M)`."""
    hits = (idx[..., None] == torch.arange(size, device=idx.device)).double()
    return (hits if weights is None else hits * weights[..., None]).sum(2).mT


@TYPES
@pytest.mark.parametrize("k", [None, 1, 3], ids=["copy", "one", "three"])
@pytest.mark.parametrize(
    ("channels", "size", "count"),
    [(1, 1, 1), (3, 500, 7), (8, 16, 32), (9, 17, 15), (35, 47, 131), (0, 5, 4), (4, 0, 3), (4, 5, 0)],
)
def test_blend_and_spread_are_a_matrix_and_its_transpose(device, dtype, k, channels, size, count):
    features, grad = (torch.randn(2, channels, n, dtype=dtype, device=device) for n in (size, count))
    idx = torch.randint(-1, size, (2, count, k or 1), device=device)
    weights = None if k is None else torch.randn(idx.shape, dtype=dtype, device=device)
    matrix = matrix_of(idx, weights, size)
    torch.testing.assert_close(blend(features, idx, weights), (features.double() @ matrix).to(dtype))
    for deterministic in (False, True):
        torch.use_deterministic_algorithms(deterministic)
        torch.testing.assert_close(spread(grad, idx, weights, size), (grad.double() @ matrix.mT).to(dtype))


@pytest.mark.parametrize("weighted", [False, True])
def test_other_types_give_the_same(device, weighted):
    features, grad = (torch.randint(-4, 5, (2, 3, n), device=device).float() for n in (9, 7))
    idx = torch.randint(9, (2, 7, 3 if weighted else 1), device=device, dtype=torch.int32)
    weights = torch.randint(3, idx.shape, device=device).float() if weighted else None
    matrix = matrix_of(idx, weights, 9).float()
    torch.testing.assert_close(blend(features.half(), idx, weights), (features @ matrix).half())
    assert torch.equal(spread(grad.half(), idx, weights, 9).float(), grad @ matrix.mT)


def test_blend_has_two_derivatives(device):
    features = torch.randn(2, 3, 5, dtype=torch.float64, device=device, requires_grad=True)
    idx, weights = torch.randint(5, (2, 4, 3), device=device), torch.rand(2, 4, 3, device=device)
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda values: blend(values, idx, weights), features, fast_mode=True, nondet_tol=1e-12)


def test_blend_into_writes_its_tensor_and_nothing_beside(device):
    features, idx = torch.randn(2, 11, 9, device=device), torch.randint(9, (2, 21, 1), device=device)
    room = torch.full((4, 11, 21), 7.0, device=device)
    strided, wider = torch.zeros(2, 21, 11, device=device).mT, room[:2].double()
    for out in (room[1:3], strided, wider):
        blend_into(out, features, idx, None, (21,))
        assert torch.equal(out.double(), features.double() @ matrix_of(idx, None, 9))
    assert (room[::3] == 7).all()
    with pytest.raises(ValueError, match=r"out must have shape \(2, 11, 21\)"):
        blend_into(room, features, idx, None, (21,))


@pytest.mark.cpu_only
def test_sums_do_not_depend_on_the_threads():
    grad, idx, weights = torch.randn(3, 40, 3000), torch.randint(50, (3, 3000, 3)), torch.rand(3, 3000, 3)
    results = []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        sums = spread(grad, idx, weights, 50)
        results.append((sums, blend(sums, idx, weights)))
    torch.testing.assert_close(*results, rtol=0, atol=0)


def manhattan_oracle(query, points, k):
    distances = np.abs(query[:, None] - points).sum(-1)
    distances = np.pad(
        np.where(np.isfinite(distances), distances, np.inf), ((0, 0), (0, k)), constant_values=np.inf
    )
    idx = distances.argsort(kind="stable")[:, :k]
    distances = np.take_along_axis(distances, idx, 1)
    return np.where(np.isfinite(distances), idx, -1), distances


@TYPES
@pytest.mark.usefixtures("algorithm")
@pytest.mark.parametrize(("dim", "k"), [(3, 1), (3, 40), (1, 5), (2, 5), (7, 5), (3, 0)])
def test_manhattan_knn_with_ties_holes_and_short_clouds(device, rng, dtype, dim, k):
    queries, clouds = (
        np.stack([with_holes(rng, lattice(rng, n, dim, 9)) for _ in range(5)]) for n in (21, 300)
    )
    clouds[4] = np.nan
    query_lengths, lengths = [21, 5, 21, 0, 21], [300, 3, 0, 300, 300]
    tensors = [torch.tensor(each, dtype=dtype, device=device) for each in (queries, clouds)]
    sizes = {
        "lengths": torch.tensor(lengths, device=device),
        "query_lengths": torch.tensor(query_lengths, device=device),
    }
    for search in (manhattan_knn, brute_force):
        idx, distances = search(*tensors, k, **sizes)
        for b, (count, size) in enumerate(zip(query_lengths, lengths, strict=True)):
            queries[b, count:] = np.nan
            with np.errstate(invalid="ignore"):
                expected_idx, expected_distances = manhattan_oracle(queries[b], clouds[b, :size], k)
            assert idx[b].tolist() == expected_idx.tolist()
            assert distances[b].tolist() == expected_distances.tolist()


@pytest.mark.usefixtures("algorithm")
def test_a_cloud_searches_itself_by_manhattan_distance(device, rng):
    cloud = rng.normal(size=(300, 3))
    points = torch.tensor(cloud, device=device)[None]
    idx, _ = manhattan_knn(points, points, 6, lengths=None, query_lengths=None)
    assert idx[0].tolist() == manhattan_oracle(cloud, cloud, 6)[0].tolist()
