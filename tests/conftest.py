"""Options, markers and fixtures for the whole suite."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch

import pointops

MARKERS = {
    "large": "big inputs or many calls: too slow for the emulated back end",
    "compile": "traces the ops (opcheck, torch.compile, torch.export), which says little about the kernels",
    "concurrent": "runs ops in several threads or processes",
    "reference": "runs the plain-torch references and no kernel",
    "cpu_only": "needs the CPU kernels; skipped on CUDA and on its emulation",
    "cuda_only": "needs a GPU; skipped without --device cuda",
}


def pytest_addoption(parser):
    parser.addoption(
        "--device", choices=["cpu", "cuda"], default="cpu", help="where the op tests put tensors"
    )


def pytest_configure(config):
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


def pytest_runtest_setup(item):
    on_gpu = item.config.getoption("--device") == "cuda"
    if item.get_closest_marker("cuda_only") and not on_gpu:
        pytest.skip("needs --device cuda")
    if item.get_closest_marker("cpu_only") and (on_gpu or pointops.build_info()["isa"] == "emulated"):
        pytest.skip("needs the CPU kernels")


@pytest.fixture
def device(request):
    return torch.device(request.config.getoption("--device"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("POINTOPS_DATA"):
        pytest.skip("set POINTOPS_DATA to the folder of real data")
    return Path(os.environ["POINTOPS_DATA"])
