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


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Installs files, and hides the real libraries that this machine may have."""
    for name in [name for name in sys.modules if name.startswith(("torch_cluster", "pytorch3d"))]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setattr(sys, "path", [str(tmp_path)])

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        pointops.compat.install()

    return write


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("torch_cluster", "knn"),
        ("torch_cluster.knn", "knn_graph"),
        ("pytorch3d.ops", "ball_query"),
        ("pytorch3d.ops.ball_query", "ball_query"),
        ("pytorch3d.ops.utils", "masked_gather"),
        ("pytorch3d.loss", "chamfer_distance"),
        ("simple_knn._C", "distCUDA2"),
        ("pointnet2_batch_cuda", "ball_query_wrapper"),
        ("pointnet2_cuda", "ball_query_wrapper"),
        ("pcdet.ops.pointnet2.pointnet2_batch.pointnet2_batch_cuda", "farthest_point_sampling_wrapper"),
        ("pointops_cuda", "knnquery_cuda"),
        ("chamfer_3D", "forward"),
        ("knn_cuda", "knn"),
        ("pointnet2_ops.pointnet2_modules", "PointnetSAModule"),
    ],
)
def test_each_name_leads_to_an_adapter(site, module, name):
    site({"pcdet/ops/pointnet2/pointnet2_batch/__init__.py": "", "pytorch3d/README.md": "a clone"})
    found = getattr(importlib.import_module(module), name)
    assert found is getattr(sys.modules[found.__module__], name)
    assert found.__module__.startswith("pointops.compat.")


def test_a_submodule_does_not_replace_its_function(site):
    site({})
    importlib.import_module("torch_cluster.fps")
    assert sys.modules["torch_cluster"].fps is pointops.compat.torch_cluster.fps


def test_real_libraries_are_left_alone(site):
    names = "torch_cluster", "pytorch3d", "pytorch3d/ops", "pytorch3d/loss", "pytorch3d/transforms"
    site({f"{name}/__init__.py": "REAL = True" for name in names})
    for name in names:
        module = importlib.import_module(name.replace("/", "."))
        assert module.REAL is True
        assert not hasattr(module, "knn_points")


def test_what_we_lack_imports_and_names_itself_when_called(site):
    site({})
    from pytorch3d.ops import sample_points_from_meshes
    from torch_cluster import random_walk

    with pytest.raises(NotImplementedError, match=r"no pytorch3d\.ops\.sample_points_from_meshes"):
        sample_points_from_meshes(None, 10)
    with pytest.raises(NotImplementedError, match=r"no torch_cluster\.random_walk"):
        random_walk()
    with pytest.raises(ModuleNotFoundError, match=r"pytorch3d\.transforms"):
        importlib.import_module("pytorch3d.transforms")
    assert not hasattr(sys.modules["torch_cluster"], "__wrapped__")


def test_an_installed_build_keeps_the_functions_that_we_lack(site):
    site({"pointnet2/_ext.py": "three_nn = None\ndef cylinder_query(): return 7"})
    from pointnet2 import _ext

    assert _ext.cylinder_query() == 7
    assert _ext.three_nn is pointnet2_ext.three_nn
    assert sys.modules["pointnet2._ext"] is _ext


def test_a_broken_build_is_named_as_the_cause(site):
    site({f"pointnet2/_ext{importlib.machinery.EXTENSION_SUFFIXES[0]}": "not a library"})
    from pointnet2._ext import cylinder_query

    with pytest.raises(NotImplementedError, match="cylinder_query, and the installed build does not load"):
        cylinder_query()
