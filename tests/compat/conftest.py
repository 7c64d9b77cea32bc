"""Fixtures for the adapters' tests."""

import sys

import pytest
import torch

from pointops.compat._imports import _ADAPTERS
from tests.ops.clouds import lattice

FOREIGN = {name.partition(".")[0] for name in _ADAPTERS}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def own_imports(monkeypatch):
    """Undoes `install()`, and the imports that it answered, after the test."""
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    before = set(sys.modules)
    yield
    for name in [name for name in set(sys.modules) - before if name.partition(".")[0] in FOREIGN]:
        del sys.modules[name]


@pytest.fixture
def grid(rng, device):
    """Makes clouds on an integer lattice, where distances are exact and often tie."""

    def make(*shape, side=6):
        points = lattice(rng, torch.Size(shape[:-1]).numel(), shape[-1], side)
        return torch.tensor(points, dtype=torch.float32, device=device).view(shape)

    return make
