import numpy as np
import pytest
import torch

from tests.ops import oracle
from tests.ops.clouds import assert_equal, assert_near, ragged_pair, to_numpy


@pytest.mark.parametrize("channels", [None, 0, 1, 5, 64])
@pytest.mark.parametrize(
    ("dim", "dtype"), [(3, torch.float32), (3, torch.float64), (2, torch.float32), (9, torch.float32)]
)
def test_offsets_then_features(ops, device, rng, layout, dim, dtype, channels):
    pair = ragged_pair(rng, layout, device, dtype, dim)
    query, points = pair.tensors
    idx = [oracle.neighbors(*clouds, 5)[0] for clouds in pair.clouds]
    features = [
        None if channels is None else rng.normal(size=(count, channels)) for count in pair.batch.lengths
    ]
    out = ops.group(
        points,
        torch.tensor(pair.queries.rows(pair.batch.indices(idx), -1), device=device),
        query,
        None if channels is None else pair.batch.tensor(features),
    )
    expected = list(map(oracle.group, pair.batch.clouds, idx, pair.queries.clouds, features))
    assert_near(out, pair.queries.rows(expected))


def test_packed_indices_may_have_any_leading_shape(ops, device):
    points, centers = torch.randn(20, 3, device=device), torch.randn(2, 4, 3, device=device)
    idx = torch.randint(-1, 20, (2, 4, 5), dtype=torch.int32, device=device)
    expected = [
        oracle.group(to_numpy(points), *rows) for rows in zip(to_numpy(idx), to_numpy(centers), strict=True)
    ]
    assert_near(ops.group(points, idx, centers), expected)


def test_a_missing_slot_is_zero_and_has_no_gradient_even_around_a_missing_centre(ops, device):
    points, features = (torch.ones(1, 2, 3, device=device, requires_grad=True) for _ in range(2))
    centers = torch.full((1, 1, 3), torch.nan, device=device, requires_grad=True)
    out = ops.group(points, torch.full((1, 1, 2), -1, device=device), centers, features)
    assert_equal(out, np.zeros((1, 1, 2, 6)))
    for grad in torch.autograd.grad(out.sum(), (points, centers, features)):
        assert not grad.any()


def test_offsets_are_taken_before_rounding_to_half_features(ops, device):
    points = torch.full((1, 1, 3), 4097.25, device=device)
    idx, features = torch.zeros(1, 1, 1, dtype=torch.int64, device=device), torch.ones_like(points).bfloat16()
    out = ops.group(points, idx, points - 0.25, features)
    assert out.dtype == torch.bfloat16
    assert out.flatten().tolist() == [0.25] * 3 + [1] * 3
