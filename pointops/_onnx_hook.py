"""Adds the ops' translations to the table that ``torch.onnx.export`` reads, once something loads it.

The exporter copies onnxscript's table before it looks at a model, so an op cannot add itself when it is
traced. And onnxscript is optional and slow to import, so ``import pointops`` must not load it.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_TABLE = "onnxscript.function_libs.torch_lib.ops"


def _register() -> None:
    from ._onnx.registry import register

    register()


class _TableLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _register()


class _TableFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _TABLE else None
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        spec.loader = _TableLoader(name, spec.loader.path)
        return spec


def register_with_exporter() -> None:
    if _TABLE in sys.modules:
        _register()
    else:
        sys.meta_path.insert(0, _TableFinder())
