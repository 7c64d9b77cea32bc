"""A device without kernels runs the references, after the usual checks."""

import pytest
import torch

import pointops
from pointops import _C, reference
from tests.ops.calls import CALLS, make_scene
from tests.ops.clouds import assert_identical

pytestmark = pytest.mark.reference


@pytest.fixture(autouse=True, params=["another device", "ROCm"])
def cpu_without_kernels(monkeypatch, request):
    if request.param == "ROCm":
        monkeypatch.setattr(torch.version, "hip", "6.4")
        monkeypatch.setattr(torch.Tensor, "is_cuda", True, raising=False)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    for kernel in (
        "fps",
        "search",
        "gather",
        "group",
        "chamfer",
        "interpolate",
        "tube_aggregate",
        "voxel_cells",
        "normals",
    ):
        monkeypatch.delattr(_C, kernel)


@pytest.mark.parametrize("name", CALLS)
def test_results_are_the_references(name):
    scene = make_scene("cpu", "padded")
    assert_identical(CALLS[name](pointops, scene), CALLS[name](reference, scene))


def test_arguments_are_still_checked():
    with pytest.raises(ValueError, match="k must be at most"):
        pointops.fps(torch.rand(2, 5, 3), 6)
