"""Errors on the device and in the runtime. The sanitiser sees to it that none reads out of bounds first."""

import pytest
import torch

import pointops
from tests.cuda.bad_values import BAD_CALLS, complaint
from tests.cuda.variants import settings
from tests.emulation.probes import current_device, fail_next_launch


@pytest.mark.parametrize("mode", [("scan", False), ("tree", True)], ids=str)
@pytest.mark.parametrize("name", BAD_CALLS)
def test_bad_values(name, mode):
    with settings(*mode), pytest.raises(RuntimeError, match=complaint(name)):
        BAD_CALLS[name]("cpu")


@pytest.mark.parametrize(
    ("status", "advice"), [(35, "driver is older"), (222, "driver is older"), (209, "TORCH_CUDA_ARCH_LIST")]
)
def test_an_unusable_build_says_how_to_rebuild(status, advice):
    fail_next_launch(status)
    with pytest.raises(RuntimeError, match=f"{advice}.*pip install"):
        pointops.fps(torch.rand(5, 3), 2)


def test_the_current_device_is_restored():
    """The emulation refuses to launch on device 0, so the op must have left it."""
    pointops.fps(torch.rand(5, 3), 2)
    assert current_device() == 0
    with pytest.raises(ValueError, match="start"):
        pointops.fps(torch.rand(5, 3), 2, start=5)
    assert current_device() == 0
