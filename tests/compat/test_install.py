"""`install()`, and model code that imports the old extensions after it."""

import importlib
import importlib.machinery
import pickle
import sys
from types import ModuleType

import pytest
import torch

import pointops
from pointops.compat import chamfer, pointnet2_ext, pointnet2_utils
from tests.compat import loops

pytestmark = pytest.mark.usefixtures("own_imports")


class PlainTorch:
    @staticmethod
    def sample(xyz, count):
        picks = [
            loops.farthest(cloud, count, 0, lambda p: sum(c * c for c in p) > 1e-3) for cloud in xyz.tolist()
        ]
        return torch.tensor(picks, device=xyz.device)

    @staticmethod
    def knn(points, centers, k):
        return (centers[:, :, None] - points[:, None]).square().sum(-1).argsort(stable=True)[..., :k]

    @staticmethod
    def ball(centers, points, radius, k):
        inside = (centers[:, :, None] - points[:, None]).square().sum(-1) < radius**2
        first = (~inside).byte().argsort(stable=True)[..., :k]
        return torch.where(inside.gather(2, first), first, first[..., :1])

    @staticmethod
    def distances(a, b):
        table = (a[:, :, None] - b[:, None]).square().sum(-1)
        return table.min(2).values, table.min(1).values

    gather = read = staticmethod(loops.read)


@pytest.mark.parametrize("name", ["PatchAutoencoder", "TubeConvolution"])
def test_research_code_runs_after_one_line(device, name):
    pointops.compat.install()
    models = importlib.import_module("tests.compat.research_models")
    xyz = torch.randn(2, 40, 3, device=device)
    xyz[:, 7] = 0
    model = getattr(models, name)().to(device)
    outputs = [model(ops, xyz.requires_grad_()) for ops in (models.Extensions, PlainTorch)]
    loops.assert_same_with_gradients(*outputs, [xyz, *model.parameters()], rtol=1e-3, atol=1e-3)


def test_each_way_to_import():
    with pytest.raises(ModuleNotFoundError):
        import pointnet2_ops
    pointops.compat.install()
    import knn_cuda
    import pointnet2_ops

    assert pointnet2_ops.pointnet2_utils.three_nn is pointnet2_utils.three_nn
    import pointnet2_ops._ext
    from pointnet2 import _ext
    from pointnet2_ops.pointnet2_utils import QueryAndGroup

    pointops.compat.install()  # again
    assert QueryAndGroup is pointnet2_utils.QueryAndGroup
    assert _ext.three_nn is pointnet2_ops._ext.three_nn is pointnet2_ext.three_nn
    assert pickle.loads(pickle.dumps(knn_cuda.KNN(7))).k == 7


def test_a_projects_own_modules_stay_importable(tmp_path, monkeypatch):
    (tmp_path / "pointnet2").mkdir()
    (tmp_path / "pointnet2" / "layers.py").write_text("import pointnet2._ext as _ext")
    (tmp_path / "chamfer.py").write_text("OWN = True")
    monkeypatch.syspath_prepend(tmp_path)
    pointops.compat.install()
    assert importlib.import_module("pointnet2.layers")._ext.three_nn is pointnet2_ext.three_nn
    assert importlib.import_module("chamfer").OWN


def test_broken_builds_are_passed_over(tmp_path, monkeypatch):
    (tmp_path / f"chamfer{importlib.machinery.EXTENSION_SUFFIXES[0]}").write_text("not a library")
    (tmp_path / "knn_cuda.py").write_text("raise AssertionError('no GPU')")
    monkeypatch.syspath_prepend(tmp_path)
    pointops.compat.install()
    assert importlib.import_module("chamfer").forward is chamfer.forward
    assert importlib.import_module("knn_cuda").KNN(3).k == 3


@pytest.mark.parametrize("name", ["knn_cuda", "chamfer"])
def test_installing_too_late_is_an_error(name):
    sys.modules[name] = ModuleType(name)
    with pytest.raises(RuntimeError, match=f"{name} is already imported"):
        pointops.compat.install()
