import numpy as np
import pytest
import torch

import pointops
from tests.ops import oracle
from tests.ops.clouds import Batch, assert_equal, assert_near, lattice, to_numpy, with_holes

TYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])


def rough(rng, count):
    """Distances are exact in float32, so the oracle finds the same neighbours."""
    return lattice(rng, count, side=500)


def upward(normals):
    return normals * np.sign(normals[:, 2:])


def grid(first, second):
    steps = np.indices((6, 6)).reshape(2, -1).T
    return torch.tensor(steps @ np.array([first, second]), dtype=torch.float64)


@TYPES
@pytest.mark.parametrize("k", [4, 16])
def test_ragged_batches_with_a_viewpoint_each(search, device, rng, layout, dtype, k):
    clouds = [with_holes(rng, rough(rng, count)) for count in (90, 0, 5, 41)]
    eyes = rng.normal(size=(4, 3)) * 500
    batch = Batch(clouds, layout, device, dtype)
    found = search.estimate_normals(
        batch.points, k, viewpoint=torch.tensor(eyes, device=device), **batch.sizes()
    )
    normals, curvature = zip(*(oracle.normals(cloud, k) for cloud in clouds), strict=True)
    normals = [
        each * np.sign((each * (eye - np.nan_to_num(cloud))).sum(1, keepdims=True))
        for each, eye, cloud in zip(normals, eyes, clouds, strict=True)
    ]
    assert_near(found.normals, batch.rows(normals))
    assert_near(found.curvature, batch.rows(curvature))


@pytest.mark.parametrize("squash", [(1, 1, 1), (1, 1, 1e-6), (1, 1e-2, 1e-4)])
def test_georeferenced_coordinates(ops, device, rng, squash):
    turned = rng.normal(size=(80, 3)) * squash @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    cloud = turned + np.array([512_345.678, 5_412_345.678, 312.5])
    found = ops.estimate_normals(torch.tensor(cloud, device=device))
    normals, curvature = oracle.normals(cloud, 16)
    assert_near(found.normals, upward(normals))
    assert_near(found.curvature, curvature)


@TYPES
@pytest.mark.parametrize(
    ("first", "second", "normal"),
    [
        ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
        ((1, 0, 0), (0, 0, 1), (0, 1, 0)),
        ((0, 1, 0), (0, 0, 1), (1, 0, 0)),
        ((1, 0, 1), (0, 1, -1), (-1, 1, 1)),
        ((3, 4, 1), (0, 0, 5), (-4, 3, 0)),
        # Lines, and then one point many times.
        ((1, 2, 0), (6, 12, 0), (0, 0, 1)),
        ((3, 0, 4), (18, 0, 24), (-4, 0, 3)),
        ((0, 0, 1), (0, 0, 6), (0, 1, 0)),
        ((0, 0, 0), (0, 0, 0), (0, 0, 1)),
    ],
)
def test_planes_lines_and_duplicates(ops, device, dtype, first, second, normal):
    points = (grid(first, second) + 7).to(device, dtype).requires_grad_()
    normals, curvature = ops.estimate_normals(points, 9)
    assert_near(normals, np.tile(normal / np.linalg.norm(normal), (36, 1)))
    assert_near(curvature, np.zeros(36))
    assert (curvature >= 0).all()
    (normals.sum() + curvature.sum()).backward()
    assert points.grad.isfinite().all()
    assert points.grad.any() == np.cross(first, second).any()


def test_one_point_and_two(ops, device, layout):
    batch = Batch([np.ones((1, 3)), np.array([[0.0, 0, 0], [0, 3, 4]])], layout, device)
    found = ops.estimate_normals(batch.points, **batch.sizes())
    assert_near(found.normals, batch.rows([np.array([[0.0, 0, 1]]), np.array([[0, -0.8, 0.6]] * 2)]))


def test_the_corners_of_a_cube_have_the_most_curvature_and_no_gradient(ops, device):
    points = torch.cartesian_prod(*torch.tensor([[0.0, 1]] * 3, device=device)).requires_grad_()
    normals, curvature = ops.estimate_normals(points, 8)
    assert_near(curvature, np.full(8, 1 / 3))
    assert_near(normals.norm(dim=-1), np.ones(8))
    (normals.sum() + curvature.sum()).backward()
    assert not points.grad.any()


@pytest.mark.parametrize(("viewpoint", "z"), [((0, 0, 9), 1), ([2, 2, -0.5], -1), ((50, 50, 0), 1)])
def test_a_viewpoint_above_below_and_in_the_plane(ops, device, viewpoint, z):
    found = ops.estimate_normals(grid((1, 0, 0), (0, 1, 0)).to(device), viewpoint=viewpoint)
    assert_equal(found.normals, np.tile([0, 0, z], (36, 1)))


def test_a_sphere_seen_from_its_centre(device):
    points = torch.nn.functional.normalize(torch.randn(600, 3, device=device), dim=-1)
    normals = pointops.estimate_normals(points, 8, viewpoint=(0, 0, 0)).normals
    assert to_numpy((normals * points).sum(-1)).max() < -0.97


@pytest.mark.parametrize("output", ["normals", "curvature"])
def test_the_gradient_of_each_output_on_a_square_grid(ops, device, output):
    """Its two larger variances are equal, which makes the gradient of torch's eigh NaN."""
    points = torch.cat([grid((1, 0, 0), (0, 1, 0)), torch.tensor([[2.5, 2.5, 1]])]).to(device)

    def call(points):
        return getattr(ops.estimate_normals(points, 37), output)

    options = {"fast_mode": True, "nondet_tol": 1e-10}
    assert torch.autograd.gradcheck(call, points.requires_grad_(), **options)
    assert torch.autograd.gradgradcheck(call, points, **options)


@pytest.mark.parametrize(
    ("shape", "options", "error", "message"),
    [
        ((9, 2), {}, ValueError, r"points must have shape \(B, N, 3\)"),
        ((9, 3), {"k": 2}, ValueError, "k must be at least 3"),
        ((9, 3), {"viewpoint": (0, 0)}, ValueError, "viewpoint must have shape"),
        ((9, 3), {"viewpoint": ()}, ValueError, "viewpoint must have shape"),
        ((2, 9, 3), {"viewpoint": torch.ones(3, 3)}, ValueError, "viewpoint must have shape"),
        ((9, 3), {"viewpoint": "origin"}, TypeError, "viewpoint"),
    ],
)
def test_bad_arguments(shape, options, error, message):
    with pytest.raises(error, match=message):
        pointops.estimate_normals(torch.rand(shape), **options)
