"""Chooses the nvcc that builds the CUDA kernels: the machine's if it is usable, and otherwise PyPI's.

The build back end asks for `requirements()`. CMake then runs this file with its C++ compiler as the argument,
and reads the choice as JSON.
"""

import ctypes
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

Version = tuple[int, int]

OLDEST_GPU = (7, 5)
OLDEST_CUDA = 12
PYPI_CUDA = 13  # PyPI's packages for CUDA 12 hold an assembler, but no compiler
PYPI_DRIVER = 580  # the first that runs it


class Unusable(Exception):
    """Why there are no CUDA kernels, and how to get them. The module repeats it when it meets a GPU."""


def requirements() -> list[str]:
    """PyPI's compiler, if a GPU or POINTOPS_CUDA=ON calls for one and the machine has none that is usable."""
    setting, driver = os.environ.get("POINTOPS_CUDA"), driver_cuda() or (PYPI_CUDA, 0)
    wanted = setting == "ON" or (setting != "OFF" and any(gpu >= OLDEST_GPU for gpu in gpus()))
    if sys.platform != "linux" or not wanted or os.environ.get("CUDACXX") or driver[0] < PYPI_CUDA:
        return []
    try:
        choose(shutil.which(os.environ.get("CXX", "c++")) or "c++", installed_nvccs())
    except Unusable:
        # The newest that the driver runs in full, since a newer nvcc accepts newer C++ compilers.
        limit = f"{PYPI_CUDA}.{driver[1] + 1}" if driver[0] == PYPI_CUDA else PYPI_CUDA + 1
        return [f"cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]>={PYPI_CUDA},<{limit}"]
    return []


def gpus() -> list[Version]:
    """The compute capabilities of this machine's GPUs."""
    listed = _output("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader")
    return [(int(major), int(minor)) for major, minor in re.findall(r"^(\d+)\.(\d+)$", listed, re.MULTILINE)]


def driver_cuda() -> Version | None:
    """The newest CUDA that the driver runs. Its library knows, also where a container brings a newer one."""
    number = ctypes.c_int()
    try:
        failed = ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(number))
    except OSError:
        return None
    return None if failed else (number.value // 1000, number.value % 1000 // 10)


def installed_nvccs() -> list[str]:
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    return [path for name in ("nvcc", f"{toolkit}/bin/nvcc") if (path := shutil.which(name))]


def pypi_nvccs() -> list[str]:
    packages = metadata.distributions(name="nvidia-cuda-nvcc")
    return [str(file.locate()) for package in packages for file in package.files or [] if file.name == "nvcc"]


def choose(compiler: str, candidates: list[str]) -> str:
    """The first nvcc that works with this C++ compiler, and whose kernels the driver can run."""
    driver = driver_cuda()
    problem = "there was no nvcc. Install it again with POINTOPS_CUDA=ON, which takes one from PyPI"
    for nvcc in candidates:
        try:
            check(nvcc, compiler, driver)
        except Unusable as error:
            problem = str(error)
        else:
            return nvcc
    if driver and driver[0] < PYPI_CUDA:
        toolkit = f", or install a CUDA {driver[0]} toolkit" if driver[0] >= OLDEST_CUDA else ""
        problem = (
            f"the driver runs CUDA {driver[0]}.{driver[1]}, for which there was no usable nvcc. "
            f"Update the driver to {PYPI_DRIVER} or later{toolkit}, and install pointops again"
        )
    raise Unusable(problem)


def check(nvcc: str, compiler: str, driver: Version | None) -> None:
    release = re.search(r"release (\d+)", _output(nvcc, "--version"))
    # Machine code runs on any driver of the same major version.
    if not release or int(release[1]) < OLDEST_CUDA or (driver and int(release[1]) > driver[0]):
        raise Unusable(
            f"nvcc must be of CUDA {OLDEST_CUDA} or later, and no newer than the driver. "
            "Install it again with such a one, or with POINTOPS_CUDA=ON and no CUDACXX"
        )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.cu").write_text("__global__ void probe() {}\n")
        command = [nvcc, "-ccbin", compiler, "-ptx", "probe.cu"]
        if subprocess.run(command, cwd=folder, stdout=sys.stderr.fileno()).returncode:
            raise Unusable(
                f"the nvcc of CUDA {release[1]} does not work with {Path(compiler).name}. "
                "Install it again with CXX set to a compiler that nvcc supports"
            )


def report(compiler: str) -> dict[str, str]:
    """What CMake needs: `nvcc` and the machine's `gpus`, or else the `problem`."""
    found = {"nvcc": "", "gpus": " ".join(f"{major}.{minor}" for major, minor in gpus()), "problem": ""}
    try:
        if named := os.environ.get("CUDACXX"):  # whatever the driver: the build may be for another machine
            found["nvcc"] = shutil.which(named) or named
            check(found["nvcc"], compiler, driver=None)
        else:
            found["nvcc"] = choose(compiler, installed_nvccs() + pypi_nvccs())
    except Unusable as error:
        found |= {"nvcc": "", "problem": str(error)}
    return found


def _output(*command: str) -> str:
    """What a program prints, or nothing if it is missing or fails."""
    try:
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return ""


if __name__ == "__main__":
    print(json.dumps(report(sys.argv[1])))
