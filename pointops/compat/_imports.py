"""Answers imports of other libraries' names with our adapters."""

import importlib.util
import sys
import warnings
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

from . import pyg
from ._missing import Missing

# Modules and their adapters. Research code compiles these, and the build is often broken, so we come first.
_EXTENSIONS = {
    "chamfer": "chamfer",
    **{f"chamfer_{dim}D": "chamfer_nd" for dim in (2, 3, 5, 6)},
    "knn_cuda": "knn_cuda",
    "pcdet.ops.pointnet2.pointnet2_batch.pointnet2_batch_cuda": "pointnet2_cuda",
    "pointnet2._ext": "pointnet2_ext",
    "pointnet2_batch_cuda": "pointnet2_cuda",
    "pointnet2_cuda": "pointnet2_cuda",
    "pointnet2_ops._ext": "pointnet2_ext",
    "pointnet2_ops.pointnet2_utils": "pointnet2_utils",
    "pointops_cuda": "pointops_cuda",
    "simple_knn._C": "simple_knn",
}
# These we answer only where they are absent. None is a package that merely holds others.
_LIBRARIES = {
    "pointnet2": None,
    "pointnet2_ops": None,
    "pointnet2_ops.pointnet2_modules": "pointnet2_modules",
    "pytorch3d": None,
    "pytorch3d.loss": "pytorch3d",
    "pytorch3d.loss.chamfer": "pytorch3d",
    "pytorch3d.ops": "pytorch3d",
    **{
        f"pytorch3d.ops.{name}": "pytorch3d"
        for name in ("ball_query", "knn", "points_normals", "sample_farthest_points", "utils")
    },
    "simple_knn": None,
    "torch_cluster": "torch_cluster",
    **{f"torch_cluster.{name}": "torch_cluster" for name in ("fps", "grid", "knn", "nearest", "radius")},
}
_ADAPTERS = _EXTENSIONS | _LIBRARIES
_PYG_FLAGS = "torch_geometric.typing"


def _children(package: str) -> list[str]:
    return [name for name in _ADAPTERS if name.rpartition(".")[0] == package]


def _find_installed(name: str, path: Sequence[str] | None = None) -> ModuleSpec | None:
    """What the import would find without us."""
    others = [finder for finder in sys.meta_path if finder is not _FINDER and hasattr(finder, "find_spec")]
    return next(filter(None, (finder.find_spec(name, path) for finder in others)), None)


def _gives_way(name: str, installed: ModuleSpec | None) -> bool:
    if installed is None:
        return False
    if name in _LIBRARIES:  # A folder without an __init__.py, such as a clone, is no library.
        return installed.loader is not None or name not in ("pytorch3d", "torch_cluster")
    # These are compiled, so a Python file of the name is the project's own.
    return "." not in name and name != "knn_cuda" and isinstance(installed.loader, SourceFileLoader)


class _Adapter(Loader):
    """Fills a module with an adapter's names. ``installed`` is the build that it takes the place of."""

    def __init__(self, installed: ModuleSpec | None) -> None:
        self.installed = installed

    def exec_module(self, module: ModuleType) -> None:
        # Submodules go first, since importing one later would replace the function of the same name.
        for child in _children(module.__name__):
            importlib.import_module(child)
        if source := _ADAPTERS[module.__name__]:
            adapter = importlib.import_module(f".{source}", __package__)
            vars(module).update({name: getattr(adapter, name) for name in adapter.__all__})
            vars(module)["__getattr__"] = Missing(module.__name__, self.installed)


def _connect_pyg(flags: ModuleType) -> None:
    pyg.connect(flags, _answers_torch_cluster())


def _answers_torch_cluster() -> bool:
    spec = importlib.util.find_spec("torch_cluster")
    return spec is not None and isinstance(spec.loader, _Adapter)


class _PygFlags(Loader):
    """Loads PyG's module of flags with its own ``loader``, then connects it."""

    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        with warnings.catch_warnings():
            if _answers_torch_cluster():  # PyG would advise removing a package that is not installed.
                warnings.filterwarnings("ignore", "'torch-cluster' is no longer necessary")
            self.loader.exec_module(module)
        _connect_pyg(module)


class _Finder(MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == _PYG_FLAGS and (flags := _find_installed(name, path)):
            flags.loader = _PygFlags(flags.loader)
            return flags
        if name not in _ADAPTERS:
            return None
        installed = _find_installed(name, path)
        if _gives_way(name, installed):
            return installed
        return ModuleSpec(name, _Adapter(installed), is_package=bool(_children(name)))


_FINDER = _Finder()


def install() -> None:
    """Makes other libraries' imports, and PyTorch Geometric, use our adapters. docs/migration.md lists them.

    It affects this process alone and writes nothing. Call it before the code that imports them; only PyTorch
    Geometric may be imported already.
    """
    if _FINDER in sys.meta_path:
        return
    for name in _EXTENSIONS:
        if name in sys.modules and not _gives_way(name, getattr(sys.modules[name], "__spec__", None)):
            raise RuntimeError(f"{name} is already imported; call pointops.compat.install() before that")
    sys.meta_path.insert(0, _FINDER)
    if _PYG_FLAGS in sys.modules:
        _connect_pyg(sys.modules[_PYG_FLAGS])
