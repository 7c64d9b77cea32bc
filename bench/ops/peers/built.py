"""Peers' trees over one cloud, for searches in which the building is timed apart or not at all."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..contender import Contender
from .environment import Environment


@dataclass(frozen=True)
class PeerTree:
    """Each function is the peer's own call. ``convert`` gives it points in its own form, untimed."""

    name: str
    setting: str
    convert: Callable[[Tensor], Any]
    build: Callable[[Any], Any]
    knn: Callable[[Any, Any, int], Any]  # From the tree, the queries and k, to indices.
    ball: Callable[[Any, Any, float], Any] | None = None  # To a list of indices for each query, in any order.
    flatten: Callable[[Any], Any] = np.concatenate

    def nearest(self, tree: Any, query: Tensor, k: int) -> Contender:
        def finish(idx: Any) -> Tensor:
            return torch.from_numpy(np.asarray(idx).astype(np.int64)).view(len(query), k)

        return Contender(self.name, partial(self.knn, tree, self.convert(query), k), self.setting, finish)


def _doubles(points: Tensor) -> np.ndarray:
    return points.double().numpy()


def _scipy(module: Any, threads: int) -> PeerTree:
    return PeerTree(
        "SciPy",
        f"threads={threads}",
        _doubles,
        partial(module.cKDTree, balanced_tree=False, compact_nodes=False),
        lambda tree, query, k: tree.query(query, k, workers=threads)[1],
        lambda tree, query, radius: tree.query_ball_point(
            query, radius, workers=threads, return_sorted=False
        ),
    )


def _pykdtree(module: Any, threads: int) -> PeerTree:
    return PeerTree(
        "pykdtree",
        "",
        Tensor.numpy,
        module.KDTree,
        lambda tree, query, k: tree.query(query, k, sqr_dists=True)[1],
    )


def _nanoflann(module: Any, threads: int) -> PeerTree:
    return PeerTree(
        "nanoflann",
        f"napf, threads={threads}",
        Tensor.numpy,
        partial(module.KDT, leaf_size=16, nthread=threads),
        lambda tree, query, k: tree.knn_search(query, k, threads)[1],
        lambda tree, query, radius: tree.radius_search(query, radius**2, False, threads)[0],
        lambda lists: np.concatenate([np.asarray(one) for one in lists]),
    )


def _small_gicp(module: Any, threads: int) -> PeerTree:
    def knn(tree: Any, query: np.ndarray, k: int) -> Any:
        if k == 1:
            return tree.batch_nearest_neighbor_search(query, threads)[0]
        return tree.batch_knn_search(query, k, threads)[0]

    return PeerTree(
        "small_gicp", f"threads={threads}", _doubles, partial(module.KdTree, num_threads=threads), knn
    )


def _open3d(module: Any, threads: int) -> PeerTree:
    """On the CPU, its kNN index is the one that radius searches use too."""

    def build(points: Any) -> Any:
        tree = module.core.nns.NearestNeighborSearch(points)
        tree.knn_index()
        return tree

    return PeerTree(
        "Open3D",
        "",
        lambda points: module.core.Tensor(points.numpy()),
        build,
        lambda tree, query, k: tree.knn_search(query, k)[0].numpy(),
        lambda tree, query, radius: tree.fixed_radius_search(query, radius, sort=False)[0].numpy(),
        np.asarray,
    )


_TOLD_THREADS = {"scipy": _scipy, "napf": _nanoflann, "small_gicp": _small_gicp}
_OWN_THREADS = {"pykdtree": _pykdtree, "open3d": _open3d}


def peer_trees(environment: Environment) -> Iterator[PeerTree]:
    """Those that start threads on each call are also tried with one, which is faster for few queries."""
    for name, module in environment.modules.items():
        if name in _TOLD_THREADS:
            yield from (_TOLD_THREADS[name](module, threads) for threads in {1, environment.threads})
        elif name in _OWN_THREADS:
            yield _OWN_THREADS[name](module, environment.threads)
