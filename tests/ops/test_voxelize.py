import numpy as np
import pytest
import torch

import pointops
from tests.ops import oracle
from tests.ops.clouds import AWKWARD, Batch, assert_equal, assert_identical, assert_near, lattice, with_holes


def check(ops, batch, size):
    features = [np.cos(np.arange(2 * len(cloud))).reshape(-1, 2) for cloud in batch.clouds]
    found = ops.voxelize(batch.points, size, batch.tensor(features), **batch.sizes())
    means, counts, inverse = zip(
        *(
            oracle.voxels(cloud, size, np.hstack([cloud, more]))
            for cloud, more in zip(batch.clouds, features, strict=True)
        ),
        strict=True,
    )
    ptr = np.cumsum([0, *map(len, counts)])
    inverse = [np.where(cells < 0, -1, cells + first) for cells, first in zip(inverse, ptr[:-1], strict=True)]
    assert_equal(found.ptr, ptr)
    assert_equal(found.inverse, batch.rows(inverse, -1))
    assert_equal(found.counts, np.concatenate(counts))
    assert_near(torch.cat([found.points, found.features], 1), np.concatenate(means))
    return found


@pytest.mark.parametrize("dim", [1, 3, 5])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_ragged_batches(ops, device, rng, layout, dim, dtype):
    clouds = [with_holes(rng, lattice(rng, count, dim)) for count in (300, 0, 2, 1, 130, 0)]
    check(ops, Batch(clouds, layout, device, dtype), 3)


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_clouds(ops, device, rng, kind):
    check(ops, Batch([AWKWARD[kind](rng, 300)], "plain", device), 2.5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_points_on_the_faces_of_cells(ops, device, dtype):
    """A reciprocal, or a division in float32, puts some of these in the next cell."""
    cloud = (np.arange(-400, 400)[:, None] / 20).astype(dtype)
    check(ops, Batch([cloud], "plain", device, torch.from_numpy(cloud).dtype), 0.1)


def test_zero_has_one_cell_and_negative_numbers_another(ops, device):
    found = ops.voxelize(torch.tensor([[0.0], [-0.25], [-0.0], [0.75], [1.0]], device=device), 1)
    assert found.inverse.tolist() == [0, 1, 0, 0, 2]
    assert found.points.tolist() == [[0.25], [-0.25], [1]]
    assert found.features is None


def test_georeferenced_coordinates(ops, device, rng):
    cloud = rng.random((400, 3)) * 0.05 + [512_345.678, 5_412_345.678, 312.5]
    found = check(ops, Batch([cloud], "plain", device, torch.float64), 0.01)
    np.testing.assert_allclose(found.points.cpu(), oracle.voxels(cloud, 0.01, cloud)[0], rtol=0, atol=1e-8)


def test_a_crowded_float32_cell_keeps_its_digits(ops, device):
    points = torch.full((3000, 3), 5_412_345.5, device=device)
    assert_identical(ops.voxelize(points, 1).points, points[:1])


@pytest.mark.parametrize("step", [2.0**16, 2.0**21, 2.0**32, 2.0**64, 2.0**100])
def test_cells_of_a_huge_grid_stay_apart(ops, device, rng, step):
    cloud = lattice(rng, 200, side=1) * step + lattice(rng, 200, side=1) * (step < 2**50)
    check(ops, Batch([cloud], "plain", device, torch.float64), 1)


def test_no_points(ops, device):
    found = ops.voxelize(torch.empty(0, 3, device=device), 1)
    assert found.points.shape == (0, 3)
    assert found.ptr.tolist() == [0, 0]


def test_points_and_features_keep_their_own_types(ops, device):
    points = torch.zeros(300, 3, dtype=torch.float64, device=device)
    found = ops.voxelize(points, 1, torch.full_like(points, 1000, dtype=torch.float16))
    assert (found.points.dtype, found.features.dtype) == (torch.float64, torch.float16)
    assert found.features.tolist() == [[1000, 1000, 1000]]


def test_each_point_gets_its_share_of_the_gradient(ops, device):
    points = torch.tensor([[0.1], [5], [torch.nan], [0.2]], device=device, requires_grad=True)
    features = torch.ones(4, 1, device=device, requires_grad=True)
    found = ops.voxelize(points, 1, features)
    (found.points.sum() + 4 * found.features[0, 0]).backward()
    assert points.grad.flatten().tolist() == [0.5, 1, 0, 0.5]
    assert features.grad.flatten().tolist() == [2, 0, 0, 2]


@pytest.mark.large
@pytest.mark.parametrize("batch", [1, 5])
def test_large_clouds_equal_the_reference_on_any_threads(device, batch):
    points = torch.randn(batch, 40_000 // batch, 3)
    points[:, ::97] = torch.nan
    expected = pointops.reference.voxelize(points, 0.2, points[..., :2])
    for threads in (1, 2, 3):
        torch.set_num_threads(threads)
        found = pointops.voxelize(points.to(device), 0.2, points[..., :2].to(device))
        assert_identical([out.cpu() for out in found], list(expected))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        *(((size,), ValueError, "size must be positive") for size in (0, -1, np.inf, np.nan)),
        (("1",), TypeError, "size"),
        ((torch.ones((), requires_grad=True),), TypeError, "size gets no gradient"),
        ((1, torch.ones(4, 2)), ValueError, r"features must have shape \(5, C\)"),
        ((1, torch.ones(5, 2, dtype=torch.int64)), TypeError, "features must have a floating-point"),
        ((1, np.ones((5, 2))), TypeError, "features"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        pointops.voxelize(torch.rand(5, 3), *arguments)
