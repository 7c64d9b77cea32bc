"""The ops on real shapes, scans and videos, whose rounded coordinates are full of near ties."""

import pytest
import torch

import pointops
from bench.ops.data import SCANS, Data, read_scan
from pointops import reference
from tests.ops import oracle
from tests.ops.clouds import assert_identical, assert_near, to_numpy

pytestmark = pytest.mark.large


@pytest.mark.parametrize("name", SCANS)
def test_scans(data_dir, device, rng, name):
    file, finite = SCANS[name]
    if file.endswith(".pcd"):
        pytest.importorskip("pypcd4")
    points = read_scan(data_dir / "scans" / file).to(device)
    found, rows = pointops.knn(points, points, 8), rng.integers(len(points), size=10)
    assert found.mask.all(-1).sum() == found.mask.any(-1).sum() == finite
    assert_near(found.dist2[rows], oracle.neighbors(to_numpy(points[rows]), to_numpy(points), 8)[1])
    assert_identical(found.idx[rows], reference.knn(points[rows], points, 8).idx)
    samples = pointops.fps(points, 4096)
    assert_identical(samples[:, :50], reference.fps(points, 50))
    assert len(samples.unique()) == 4096 and points[samples].isfinite().all()


def test_modelnet_patches(data_dir, device, algorithm):
    shapes = Data(data_dir).shapes(8, 1024).to(device)
    assert_identical(pointops.patchify(shapes, 64, 32), reference.patchify(shapes, 64, 32))


def test_depth_video_tubes(data_dir, device, algorithm):
    video = Data(data_dir).videos(2, 4, 512).to(device)
    tubes, expected = (
        ops.tube_query(video, 0.3, 9, spatial_stride=2, stride=2, padding=(1, 0))
        for ops in (pointops, reference)
    )
    assert_identical(tubes, expected)
    assert torch.any(tubes.idx > 0)
