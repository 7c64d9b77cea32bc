"""Fast, exact point-cloud kernels as torch custom ops."""

import importlib
import pkgutil
from typing import Any

# In a checkout's root this folder hides the installed one, which holds the native module and the models.
__path__ = pkgutil.extend_path(__path__, __name__)

from ._ball_query import ball_query
from ._chamfer import chamfer_distance
from ._estimate_normals import estimate_normals
from ._fps import fps
from ._gather import gather
from ._group import group, tube_group
from ._index import Index
from ._interpolate import interpolate
from ._knn import knn
from ._native import VERSION, build_info
from ._onnx_hook import register_with_exporter as _register_with_exporter
from ._patchify import patchify
from ._radius_query import radius_query
from ._tube_aggregate import tube_aggregate
from ._tube_query import tube_query
from ._voxelize import voxelize
from .results import Neighbors, Normals, Pairs, Patches, Tubes, Voxels

_register_with_exporter()

__version__ = VERSION
__all__ = [
    "Index",
    "Neighbors",
    "Normals",
    "Pairs",
    "Patches",
    "Tubes",
    "Voxels",
    "ball_query",
    "build_info",
    "chamfer_distance",
    "estimate_normals",
    "fps",
    "gather",
    "group",
    "interpolate",
    "knn",
    "patchify",
    "radius_query",
    "tube_aggregate",
    "tube_group",
    "tube_query",
    "voxelize",
]

_SUBPACKAGES = ("cli", "compat", "data", "models", "reference", "report", "training")
# Pointcept's library has our name, so the two cannot be installed together. Its models call these.
_POINTCEPT = (
    "batch2offset",
    "farthest_point_sampling",
    "grouping",
    "interpolation",
    "knn_query",
    "knn_query_and_group",
    "offset2batch",
)


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f".{name}", __name__)
    if name in _POINTCEPT:
        return getattr(importlib.import_module(".compat.pointcept", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
