"""Which nvcc a build takes, on machines made of stand-ins for the driver's and the toolkit's programs."""

import subprocess
import sys

import pytest

from toolchain import find_nvcc

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the CUDA kernels build on Linux alone")
FROM_PYPI = "cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]>=13,"


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def nvcc_at(path, release, compiles=True):
    answer = f'[ "$1" = --version ] && echo "Cuda compilation tools, release {release}, V0" && exit'
    return program(path, f"{answer}\nexit {0 if compiles else 1}")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def make(gpu="8.6", driver=(13, 0), nvcc=None, compiles=True, pypi=False, **variables):
        for name in ("POINTOPS_CUDA", "CUDACXX"):
            monkeypatch.delenv(name, raising=False)
        for name, value in ({"PATH": tmp_path / "bin", "CUDA_HOME": tmp_path / "cuda"} | variables).items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setattr(find_nvcc, "driver_cuda", lambda: driver)
        downloaded = [nvcc_at(tmp_path / "pypi/nvcc", "13.0")] if pypi else []
        monkeypatch.setattr(find_nvcc, "pypi_nvccs", lambda: downloaded)
        if gpu:
            program(tmp_path / "bin/nvidia-smi", f"echo {gpu}")
        if nvcc:
            nvcc_at(tmp_path / "bin/nvcc", nvcc, compiles)

    return make


@pytest.mark.parametrize(
    ("setup", "limit"),
    [
        ({}, "<13.1"),
        ({"driver": (13, 2)}, "<13.3"),
        ({"driver": (14, 0)}, "<14"),
        ({"nvcc": "11.8"}, "<13.1"),
        ({"nvcc": "14.0"}, "<13.1"),
        ({"nvcc": "12.4", "compiles": False}, "<13.1"),
        ({"gpu": None, "driver": None, "POINTOPS_CUDA": "ON"}, "<13.1"),
    ],
    ids=str,
)
def test_without_a_usable_nvcc_one_that_the_driver_runs_is_required(machine, setup, limit):
    machine(**setup)
    assert find_nvcc.requirements() == [FROM_PYPI + limit]


@pytest.mark.parametrize(
    "setup",
    [
        {"gpu": None, "driver": None},
        {"gpu": "6.1"},
        {"nvcc": "12.4"},
        {"nvcc": "13.2"},
        {"driver": (12, 4)},
        {"POINTOPS_CUDA": "OFF"},
        {"CUDACXX": "mine"},
    ],
    ids=str,
)
def test_nothing_is_downloaded_in_vain(machine, setup):
    machine(**setup)
    assert find_nvcc.requirements() == []


def test_the_first_usable_nvcc_is_taken(machine, tmp_path):
    machine(nvcc="11.8", pypi=True)
    assert find_nvcc.report("c++") == {"nvcc": str(tmp_path / "pypi/nvcc"), "gpus": "8.6", "problem": ""}
    toolkit = nvcc_at(tmp_path / "cuda/bin/nvcc", "12.8")
    assert find_nvcc.report("c++")["nvcc"] == toolkit


def test_a_named_nvcc_may_be_newer_than_the_driver(machine, tmp_path):
    machine(driver=(12, 4), CUDACXX=nvcc_at(tmp_path / "mine", "13.0"))
    assert find_nvcc.report("c++")["nvcc"] == str(tmp_path / "mine")


@pytest.mark.parametrize(
    ("setup", "advice"),
    [
        ({"gpu": None, "driver": None}, "no nvcc. Install it again with POINTOPS_CUDA=ON"),
        ({"driver": (12, 4)}, "580 or later, or install a CUDA 12 toolkit"),
        ({"driver": (12, 4), "nvcc": "13.0", "pypi": True}, "the driver runs CUDA 12.4"),
        ({"driver": (11, 4), "nvcc": "11.4"}, "580 or later, and install"),
        ({"nvcc": "13.0", "compiles": False}, "does not work with c++"),
        ({"CUDACXX": "missing", "nvcc": "13.0"}, "no CUDACXX"),
    ],
    ids=str,
)
def test_a_build_without_cuda_knows_why(machine, setup, advice):
    machine(**setup)
    found = find_nvcc.report("c++")
    assert not found["nvcc"] and advice in found["problem"]


def test_the_drivers_library_gives_its_version(tmp_path, pytestconfig):
    source = b"int cuDriverGetVersion(int* version) { *version = 12040; return 0; }"
    compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(compiler, input=source, check=True)
    command = [sys.executable, "-B", "-c", "from toolchain.find_nvcc import *; print(driver_cuda())"]
    found = subprocess.check_output(command, cwd=pytestconfig.rootpath, env={"LD_LIBRARY_PATH": tmp_path})
    assert found.strip() == b"(12, 4)"
