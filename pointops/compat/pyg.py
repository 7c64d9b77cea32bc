"""Makes PyTorch Geometric use our kernels, whether it is imported before ``install()`` or after.

Up to 2.7 it imports ``torch_cluster``. From 2.8 it calls pyg-lib's operators, ``torch.ops.pyg``, if its flags
say that they exist. We define those and raise the flags. A stand-in for ``pyg_lib`` itself would make PyG
believe in its samplers too.
"""

import importlib
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from . import torch_cluster
from ._graphs import edges, nearest_rows, neighbors

_LIBRARY = torch.library.Library("pyg", "FRAGMENT")


def _paired(
    x: Tensor, y: Tensor, ptr_x: Tensor | None, ptr_y: Tensor | None
) -> tuple[Tensor | None, Tensor | None]:
    """Offsets for equally many clouds. PyG's end at each batch's last cloud that has a point."""
    if ptr_x is None or ptr_y is None:
        if any(ptr is not None and len(ptr) > 2 for ptr in (ptr_x, ptr_y)):
            raise ValueError("batch_x and batch_y must both be given when there are several clouds")
        return None, None
    size = max(len(ptr_x), len(ptr_y))
    return pad(ptr_x, (0, size - len(ptr_x)), value=len(x)), pad(ptr_y, (0, size - len(ptr_y)), value=len(y))


def _fps(src: Tensor, ptr: Tensor, ratio: float = 0.5, random_start: bool = True) -> Tensor:
    return torch_cluster.fps(src, None, ratio, random_start, ptr=ptr)


def _knn(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    k: int = 1,
    cosine: bool = False,
    num_workers: int = 1,
) -> Tensor:
    return edges(neighbors(x, y, k, *_paired(x, y, ptr_x, ptr_y), cosine=cosine), k)


def _radius(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    r: float = 1.0,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    ignore_same_index: bool = False,
) -> Tensor:
    idx = neighbors(x, y, max_num_neighbors + ignore_same_index, *_paired(x, y, ptr_x, ptr_y), r)
    return edges(idx, max_num_neighbors, not ignore_same_index)


def _nearest(x: Tensor, y: Tensor, ptr_x: Tensor | None = None, ptr_y: Tensor | None = None) -> Tensor:
    return nearest_rows(x, y, *_paired(x, y, ptr_x, ptr_y))


def _fake(name: str, points: Tensor, *arguments: Any, **options: Any) -> Tensor:
    """What ``torch.compile`` knows of an operator's result."""
    if name in ("nearest", "grid_cluster"):
        return points.new_empty(points.shape[:1], dtype=torch.int64)
    count = torch.library.get_ctx().new_dynamic_size()
    return points.new_empty((count,) if name == "fps" else (2, count), dtype=torch.int64)


_PAIR = "Tensor x, Tensor y, Tensor? ptr_x=None, Tensor? ptr_y=None"
_OPERATORS: dict[str, tuple[str, Callable[..., Tensor]]] = {
    "fps": ("Tensor src, Tensor ptr, float ratio=0.5, bool random_start=True", _fps),
    "knn": (f"{_PAIR}, int k=1, bool cosine=False, int num_workers=1", _knn),
    "radius": (
        f"{_PAIR}, float r=1.0, int max_num_neighbors=32, int num_workers=1, bool ignore_same_index=False",
        _radius,
    ),
    "nearest": (_PAIR, _nearest),
    "grid_cluster": (
        "Tensor pos, Tensor size, Tensor? start=None, Tensor? end=None",
        torch_cluster.grid_cluster,
    ),
}


def define_operators() -> None:
    """Defines those that do not exist. An installed pyg-lib must be imported first, or the two collide."""
    for name, (parameters, function) in _OPERATORS.items():
        if not hasattr(torch.ops.pyg, name):
            _LIBRARY.define(f"{name}({parameters}) -> Tensor")
            _LIBRARY.impl(name, function, "CompositeExplicitAutograd")
            torch.library.register_fake(f"pyg::{name}", partial(_fake, name), lib=_LIBRARY)


# What the modules of PyG 2.7 take from torch_cluster as they are imported. They hold None if it was absent.
_BOUND_ON_IMPORT = {
    "nn.conv.edge_conv": "knn",
    "nn.conv.gravnet_conv": "knn",
    "nn.conv.x_conv": "knn_graph",
    "nn.pool.graclus": "graclus_cluster",
    "nn.pool.voxel_grid": "grid_cluster",
}


def _lend_torch_cluster(flags: ModuleType) -> None:
    """Leaves PyG as it would be had it found ``torch_cluster``."""
    library = importlib.import_module("torch_cluster")
    vars(flags).update(torch_cluster=library, WITH_TORCH_CLUSTER=True, WITH_TORCH_CLUSTER_BATCH_SIZE=True)
    if pool := sys.modules.get("torch_geometric.nn.pool"):
        vars(pool)["torch_cluster"] = library
    for place, name in _BOUND_ON_IMPORT.items():
        if module := sys.modules.get(f"torch_geometric.{place}"):
            setattr(module, name, getattr(library, name))


def connect(flags: ModuleType, answers_torch_cluster: bool) -> None:
    """``flags`` is ``torch_geometric.typing``, which by now has imported pyg-lib if there is one."""
    if hasattr(flags, "WITH_KNN"):
        define_operators()
        vars(flags).update({f"WITH_{name.upper()}": True for name in _OPERATORS})
    elif answers_torch_cluster:
        _lend_torch_cluster(flags)
