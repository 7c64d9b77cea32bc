"""Answers imports of the extensions that research code compiles."""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_PACKAGES = ("pointnet2", "pointnet2_ops")
_ADAPTERS = {
    "chamfer": "chamfer",
    "knn_cuda": "knn_cuda",
    "pointnet2._ext": "pointnet2_ext",
    "pointnet2_ops._ext": "pointnet2_ext",
    "pointnet2_ops.pointnet2_utils": "pointnet2_utils",
}


def _is_answered(name: str) -> bool:
    if name != "chamfer":
        return name in _ADAPTERS
    found = PathFinder.find_spec(name)  # The extension is compiled, so a chamfer.py is the project's own.
    return not (found and isinstance(found.loader, SourceFileLoader))


class _Importer(MetaPathFinder, Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in _PACKAGES:  # A project's own pointnet2/ must stay importable.
            return PathFinder.find_spec(name) or ModuleSpec(name, self, is_package=True)
        return ModuleSpec(name, self) if _is_answered(name) else None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ == "pointnet2_ops":
            importlib.import_module("pointnet2_ops.pointnet2_utils")
        elif module.__name__ in _ADAPTERS:
            adapter = importlib.import_module(f".{_ADAPTERS[module.__name__]}", __package__)
            vars(module).update({name: getattr(adapter, name) for name in adapter.__all__})


_IMPORTER = _Importer()


def install() -> None:
    """Makes ``pointnet2_ops``, ``pointnet2._ext``, ``knn_cuda`` and ``chamfer`` import our adapters.

    It affects this process alone and writes nothing. Call it before the code that imports them.
    """
    if _IMPORTER in sys.meta_path:
        return
    for name in _ADAPTERS:
        if name in sys.modules and _is_answered(name):
            raise RuntimeError(f"{name} is already imported; call pointops.compat.install() before that")
    sys.meta_path.insert(0, _IMPORTER)
