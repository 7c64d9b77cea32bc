"""Fixtures that choose which implementation a test runs."""

import pytest
import torch

import pointops
from pointops import _C, reference

REFERENCE = pytest.param("reference", marks=pytest.mark.reference)


@pytest.fixture(autouse=True)
def restore_settings():
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    yield
    _C.set_algorithm("auto")
    torch.set_num_threads(threads)
    torch.use_deterministic_algorithms(False)


@pytest.fixture(params=["scan", "tree"])
def algorithm(request):
    _C.set_algorithm(request.param)


@pytest.fixture(params=["kernel", REFERENCE])
def ops(request):
    """The kernels, then the references."""
    return reference if request.param == "reference" else pointops


@pytest.fixture(params=["scan", "tree", REFERENCE])
def search(request):
    """As `ops`, for ops that search: brute force, the spatial index, then the references."""
    if request.param == "reference":
        return reference
    _C.set_algorithm(request.param)
    return pointops


@pytest.fixture(params=["padded", "packed"])
def layout(request):
    return request.param
