"""Imports point one way, and `import pointops` loads the ops alone."""

import ast
import graphlib
import importlib.util
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pointops

ROOT = Path(__file__).parents[1]
SOURCES = sorted(
    path.relative_to(ROOT) for top in ("pointops", "python") for path in (ROOT / top).rglob("*.py")
)
# A layer imports from itself and from lower levels. The references are the ops' path for other devices.
LEVELS = {"_C": 0, "ops": 1, "compat": 2, "data": 3, "models": 4, "training": 5, "report": 6, "cli": 7}
LEVELS["_pointops_launcher"] = 8
POINTCEPT = [
    *("knn_query", "knn_query_and_group", "grouping", "interpolation", "farthest_point_sampling"),
    *("offset2batch", "batch2offset"),
]


def layer(module):
    part = [*module.split("."), "ops"][1]
    return part if part in LEVELS else "ops"


def imports(package, source):
    """Absolute names, those inside functions and those reached as `pointops.NAME` included."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "pointops":
            yield f"pointops.{node.attr}"


def violations(path, source):
    package = ".".join(["pointops", *Path(path).parts[1:-1]])
    own = layer(package)
    for name in imports(package, source):
        top = name.partition(".")[0]
        if top == "pointops":
            allowed = layer(name) == own or (LEVELS[layer(name)] < LEVELS[own] and layer(name) != "compat")
        elif own in ("ops", "compat"):
            allowed = top in {"torch", "numpy", *sys.stdlib_module_names}
            allowed |= top == "onnxscript" and package == "pointops._onnx"  # which only an export loads
        else:
            allowed = top not in ("tests", "bench", "python")
        if not allowed:
            yield name


def test_imports_point_one_way():
    assert {path.parts[1] for path in SOURCES if path.parts[0] == "python"} <= LEVELS.keys()
    assert [
        (str(path), name) for path in SOURCES for name in violations(path, (ROOT / path).read_text())
    ] == []


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("python/models/backbones/a.py", "from ...training.run import Run"),
        ("python/data/a.py", "def f():\n from .. import models"),
        ("python/models/backbones/a.py", "from pointops.compat import install"),
        ("python/training/a.py", "import pointops\npointops.report.f()"),
        ("python/data/a.py", "import bench.ops"),
        ("pointops/_a.py", "from .compat import install"),
        ("pointops/compat/a.py", "import scipy"),
    ],
)
def test_a_wrong_import_is_caught(path, source):
    assert len(list(violations(path, source))) == 1


def test_no_modules_of_the_upper_layer_import_each_other():
    files = {
        ".".join(["pointops", *path.with_suffix("").parts[1:]]): path
        for path in SOURCES
        if path.parts[0] == "python"
    }
    graph = {}
    for module, path in files.items():
        names = set(imports(module.rpartition(".")[0], (ROOT / path).read_text()))
        sources = names | {name.rpartition(".")[0] for name in names if name not in files}
        graph[module] = (sources | {f"{name}.__init__" for name in sources}) & files.keys() - {module}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(files)


def test_importing_loads_the_ops_alone():
    script = """
import json, sys, numpy, torch
before = set(sys.modules)
import pointops
torch.ops.pointops.fps
print(json.dumps(sorted(set(sys.modules) - before)))
pointops.reference.fps, pointops.compat.install, pointops.cli.main
"""
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script], text=True))
    ours = [name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names]
    assert "pointops._C" in ours
    assert [name for name in ours if not re.fullmatch(r"pointops(\._\w+|\.results)?", name)] == []


def test_pointcepts_names_resolve_outside_our_own():
    for name in POINTCEPT:
        assert getattr(pointops, name) is getattr(pointops.compat.pointcept, name)
        assert name not in pointops.__all__
    with pytest.raises(AttributeError, match="no attribute 'subtraction'"):
        _ = pointops.subtraction


def test_the_wheel_has_no_other_librarys_name():
    tomllib = pytest.importorskip("tomllib", reason="needs Python 3.11")
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["scikit-build"]
    assert {name.partition("/")[0] for name in settings["wheel"]["packages"]} == {
        "pointops",
        "_pointops_launcher",
    }
