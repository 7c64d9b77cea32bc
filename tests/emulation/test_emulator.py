"""The emulation catches the faults that it is there for. faults.cpp has the kernels."""

import subprocess
from pathlib import Path

import pytest
import torch

from pointops import _C


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        ("block_barrier", "right"),
        ("warp_barrier", "right"),
        ("no_block_barrier", "wrong"),
        ("no_warp_barrier", "wrong"),
        ("unwritten_shared", "wrong"),
        ("global_overrun", "heap-buffer-overflow"),
        ("shared_overrun", "heap-buffer-overflow"),
        ("scratch_overrun", "use-after-poison"),
        ("lane_leaves", "lanes of a warp did not all reach"),
        ("warp_leaves", "warps of a block did not all reach"),
        ("block_size", "illegal block size"),
        ("grid_size", "illegal grid size"),
        ("empty_grid", "illegal grid size"),
        ("static_shared_size", "too much shared memory"),
        ("dynamic_shared_size", "too much shared memory"),
        ("other_device", "device is not current"),
    ],
)
def test_faults(fault, report):
    result = subprocess.run([Path(_C.__file__).with_name("faults"), fault], capture_output=True, text=True)
    assert report in result.stdout + result.stderr


def test_tensors_start_poisoned():
    assert (torch.empty(1 << 22, dtype=torch.uint8) == 0x4B).all()
