import numpy as np
import pytest
import torch

from tests.ops import oracle
from tests.ops.clouds import AWKWARD, Batch, assert_equal, lattice, with_holes


def check(ops, batch, count, size, starts=None):
    options = {} if starts is None else {"start": torch.tensor(starts, device=batch.device)}
    patches = ops.patchify(batch.points, count, size, **options, **batch.sizes())
    centers, offsets, idx = [], [], []
    for cloud, start in zip(batch.clouds, starts or [0] * len(batch.clouds), strict=True):
        centers.append(oracle.gather(cloud, oracle.fps(cloud, count, start), np.nan))
        idx.append(oracle.neighbors(centers[-1], cloud, size)[0])
        offsets.append(oracle.group(cloud, idx[-1], centers[-1]))
    assert_equal(patches.centers, centers)
    assert_equal(patches.idx, batch.indices(idx))
    assert_equal(patches.offsets, offsets)


@pytest.mark.parametrize(
    ("points", "count", "size"),
    [(1, 1, 1), (20, 20, 20), (9, 0, 3), (9, 3, 0), (1024, 16, 32), (3000, 5, 70)],
)
def test_sizes(search, device, rng, points, count, size):
    check(search, Batch([lattice(rng, points, side=9) for _ in range(2)], "plain", device), count, size)


@pytest.mark.parametrize(
    ("dim", "dtype"), [(3, torch.float32), (3, torch.float64), (5, torch.float32), (3, torch.float16)]
)
def test_ragged_batches_have_nan_for_missing_centres(search, device, rng, layout, dim, dtype):
    clouds = [
        lattice(rng, 100, dim),
        lattice(rng, 0, dim),
        lattice(rng, 3, dim),
        with_holes(rng, lattice(rng, 40, dim)),
    ]
    check(search, Batch(clouds, layout, device, dtype), 6, 8, starts=[99, 0, 1, 5])


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_clouds(search, device, rng, kind):
    check(search, Batch([AWKWARD[kind](rng, 300)], "plain", device), 6, 10)


def test_one_packed_cloud_needs_no_ptr(ops, device):
    points = torch.randn(30, 3, device=device)
    torch.testing.assert_close(ops.patchify(points, 4, 5), ops.patchify(points[None], 4, 5), rtol=0, atol=0)
