"""PyTorch Geometric, and the operators that it calls from 2.8 on."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from pointops.compat import pyg, torch_cluster

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("order", ["install", "import"], ids=["install first", "import first"])
@pytest.mark.parametrize("version", ["installed", "2.7"])
def test_the_real_package(device, version, order):
    environment = dict(os.environ)
    if version == "2.7":
        if "POINTOPS_PYG_27" not in os.environ:
            pytest.skip(
                "set POINTOPS_PYG_27 to DIR after pip install --no-deps --target DIR torch-geometric==2.7.0"
            )
        folders = os.path.abspath(os.environ["POINTOPS_PYG_27"]), os.environ.get("PYTHONPATH")
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    elif not importlib.util.find_spec("torch_geometric"):
        pytest.skip("needs torch-geometric")
    command = [sys.executable, "-m", "tests.compat.pyg_models", order, str(device)]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert version == "installed" or done.stdout.startswith(version)


@pytest.fixture
def ops():
    if importlib.util.find_spec("pyg_lib"):
        pytest.skip("the operators are pyg-lib's")
    pyg.define_operators()
    return torch.ops.pyg


def test_defaults_and_options(ops, device):
    x = torch.tensor([[1.0, 0], [1.5, 0], [0, 1], [9, 1]], device=device, requires_grad=True)
    assert ops.knn(x, x[2:]).tolist() == [[0, 1], [2, 3]]
    assert ops.knn(x[1:3], x[3:] / 10 + x[2:3] / 4, k=1, cosine=True).tolist() == [[0], [0]]
    assert ops.radius(x, x, max_num_neighbors=1).tolist() == [[0, 1, 2, 3], [0, 0, 2, 3]]
    assert ops.radius(x, x, max_num_neighbors=1, ignore_same_index=True).tolist() == [[0, 1], [1, 0]]
    assert ops.nearest(x, x[:2]).tolist() == [0, 1, 0, 1]
    assert len(ops.fps(x, torch.tensor([0, 1, 4], device=device))) == 1 + 2


def test_either_batch_may_end_early_or_be_empty(ops, device):
    x = torch.arange(4.0, device=device)[:, None]
    one, two, none = (torch.tensor(ptr, device=device) for ptr in ([0, 4], [0, 1, 4], [0]))
    assert ops.knn(x, x, one, two).tolist() == [[0], [0]]
    assert ops.knn(x, x, two, one).tolist() == [[0, 1, 2, 3], [0, 0, 0, 0]]
    assert ops.knn(x, x, one, None).tolist() == [[0, 1, 2, 3], [0, 1, 2, 3]]
    assert ops.knn(x, x[:0], two, none).shape == ops.radius(x[:0], x, none, two).shape == (2, 0)
    assert ops.fps(x[:0], none).shape == (0,)
    with pytest.raises(ValueError, match="must both be given"):
        ops.knn(x, x, two, None)
    with pytest.raises(ValueError, match="a finite point of y"):
        ops.nearest(x, x[:0])


@pytest.mark.compile
def test_the_operators_compile(ops, device):
    def run(x, ptr):
        edges = ops.knn(x, x, ptr, ptr, 3)
        return x[edges[1]].sum(0), ops.fps(x, ptr, 0.5, False), ops.grid_cluster(x, x.new_full([3], 0.3))

    x, ptr = torch.rand(20, 3, device=device), torch.tensor([0, 8, 20], device=device)
    compiled = torch.compile(run, backend="aot_eager")(x, ptr)
    torch.testing.assert_close(compiled, run(x, ptr))
    assert torch.equal(compiled[2], torch_cluster.grid_cluster(x, x.new_full([3], 0.3)))
