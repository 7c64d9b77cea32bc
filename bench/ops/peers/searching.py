"""Peers' neighbour search: the nearest k, or with a finite radius any k inside it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..clouds import Clouds
from ..contender import Contender
from .environment import Environment

CDIST_MODES = {"matmul": "use_mm_for_euclid_dist", "direct": "donot_use_mm_for_euclid_dist"}
HUGE = 500_000  # Above this many points in a cloud, one leaf size is tried and torch-cluster is left out.


class Found(NamedTuple):
    """``(B, M, k)`` indices with -1 for a missing slot, and the squared distances if the peer gives them."""

    idx: Tensor
    dist2: Tensor | None = None


def cdist_modes(pairs: int) -> list[str]:
    """The direct mode wins on tiny problems only, and takes seconds on large ones."""
    return list(CDIST_MODES) if pairs <= 2e7 else ["matmul"]


def pairs_per_block(device: torch.device) -> int:
    """The size of a distance matrix that fits a CPU's cache, or a GPU's memory."""
    return 1 << (20 if device.type == "cpu" else 28)


def _cdist_blocks(queries: Clouds, clouds: Clouds) -> list[tuple[Tensor, Tensor]]:
    pairs = pairs_per_block(clouds.device)
    if queries.lengths is None and clouds.lengths is None:
        step = max(pairs // (queries.size * clouds.size), 1)
        batches = list(zip(queries.points.split(step), clouds.points.split(step), strict=True))
    else:
        batches = [(a[None], b[None]) for a, b in zip(queries.tensors, clouds.tensors, strict=True)]
    return [(block, b) for a, b in batches for block in a.split(max(pairs // b.shape[1], 1), 1)]


@dataclass
class Search:
    environment: Environment
    queries: Clouds
    clouds: Clouds
    k: int
    radius: float = math.inf

    def contenders(self) -> Iterator[Contender]:
        modules, queries, clouds = self.environment.modules, self.queries, self.clouds
        on_gpu = clouds.device.type == "cuda"
        pairs = len(queries.packed) * clouds.size
        brute_force = pairs <= self.environment.max_pairs
        # With few queries the build dominates, and larger leaves pay.
        share = clouds.size // queries.size
        leaves = (24,) if clouds.size > HUGE else (16, 64) if share <= 4 else (32, max(128, 4 * share))
        across = clouds.batch > 1
        if brute_force and clouds.dim > 3:  # First, so that a k-d tree far behind it is tried only once.
            yield self._matmul()
            if "faiss" in modules:
                yield self._faiss()
        if "pykdtree" in modules:
            yield from (self._pykdtree(leaf, across) for leaf in leaves)
            if across:
                yield self._pykdtree(leaves[0], False)
        if "scipy" in modules:
            yield from (self._scipy(leaf, across) for leaf in leaves)
        if "cupy_knn" in modules and clouds.batch == 1 and clouds.dim == 3 and clouds.size >= 1024:
            yield from (self._cupy_knn(leaf) for leaf in (8, 32))
        if "chamferdist" in modules and brute_force:
            yield self._chamferdist()
        if "torch_cluster" in modules and (
            (brute_force and self.k <= 100) if on_gpu else clouds.size <= HUGE
        ):
            yield self._torch_cluster()
        if brute_force:
            yield from (self._cdist(mode) for mode in cdist_modes(pairs))

    def _padded(self, rows: Tensor, fill: float) -> Tensor:
        """One row per real query, as ``(B, M, k)``."""
        shape = self.queries.batch, self.queries.size, self.k
        if self.queries.lengths is None:
            return rows.view(shape)
        return rows.new_full(shape, fill).masked_scatter_(self.queries.mask[..., None], rows)

    def _found(self, idx: Tensor, dist2: Tensor) -> Found:
        if self.radius < math.inf:
            idx = torch.where(dist2 < self.radius**2, idx, -1)
        return Found(self._padded(idx, -1), self._padded(dist2, 0))

    def _kd_tree(self, name: str, query: Any, leaf: int, across: bool, squared: bool) -> Contender:
        def finish(results: list[tuple[np.ndarray, np.ndarray]]) -> Found:
            distances, idx = zip(*results, strict=True)
            found = torch.from_numpy(np.concatenate(distances, dtype=np.float32))
            rows = torch.from_numpy(np.concatenate(idx, dtype=np.int64))
            return self._found(rows, found if squared else found.square_())

        run = self.environment.each_cloud(query, self.clouds.batch, across)
        return Contender(name, run, f"leaf={leaf}, threads {'across' if across else 'within'} clouds", finish)

    def _pykdtree(self, leaf: int, across: bool) -> Contender:
        build, bound = (
            self.environment.modules["pykdtree"].KDTree,
            self.radius if self.radius < math.inf else None,
        )

        def query(b: int) -> Any:
            tree = build(self.clouds.arrays[b], leafsize=leaf)
            return tree.query(self.queries.arrays[b], self.k, distance_upper_bound=bound, sqr_dists=True)

        return self._kd_tree("pykdtree", query, leaf, across, squared=True)

    def _scipy(self, leaf: int, across: bool) -> Contender:
        build, workers = self.environment.modules["scipy"].cKDTree, 1 if across else self.environment.threads

        def query(b: int) -> Any:
            tree = build(self.clouds.arrays[b], leaf, balanced_tree=False, compact_nodes=False)
            return tree.query(
                self.queries.arrays[b], self.k, distance_upper_bound=self.radius, workers=workers
            )

        return self._kd_tree("SciPy", query, leaf, across, squared=False)

    def _faiss(self) -> Contender:
        faiss = self.environment.modules["faiss"]
        faiss.omp_set_num_threads(self.environment.threads)

        def query(b: int) -> Any:
            return faiss.knn(self.queries.arrays[b], self.clouds.arrays[b], self.k)

        return replace(self._kd_tree("faiss", query, 0, False, squared=True), setting="brute force")

    def _smallest(self, matrix: Tensor) -> tuple[Tensor, Tensor]:
        return matrix.min(-1, keepdim=True) if self.k == 1 else matrix.topk(self.k, largest=False)

    def _by_blocks(
        self,
        name: str,
        setting: str,
        nearest: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]],
        squared: bool,
    ) -> Contender:
        blocks = _cdist_blocks(self.queries, self.clouds)

        def finish(results: list[tuple[Tensor, Tensor]]) -> Found:
            distances, idx = (
                torch.cat([part.flatten() for part in parts]) for parts in zip(*results, strict=True)
            )
            return self._found(idx, distances if squared else distances.square())

        return Contender(name, lambda: [nearest(*block) for block in blocks], setting, finish, True)

    def _cdist(self, mode: str) -> Contender:
        def nearest(query: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
            return self._smallest(torch.cdist(query, points, compute_mode=CDIST_MODES[mode]))

        return self._by_blocks("torch.cdist", mode, nearest, squared=False)

    def _matmul(self) -> Contender:
        """Ranks by |p|² - 2 q·p, which one product writes. Only the k winners get their |q|² added."""

        def nearest(query: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
            ranks, idx = self._smallest(
                torch.baddbmm(points.square().sum(-1)[:, None], query, points.mT, alpha=-2)
            )
            return ranks + query.square().sum(-1, keepdim=True), idx

        return self._by_blocks("matmul + topk", "", nearest, squared=True)

    def _torch_cluster(self) -> Contender:
        queries, clouds, ops = self.queries, self.clouds, torch.ops.torch_cluster

        def edges(*inputs: Tensor | None) -> Tensor:
            if self.radius < math.inf:
                return ops.radius(*inputs, self.radius, self.k, 1)
            return ops.knn(*inputs, self.k, False, 1)

        def dense(pairs: Tensor, count: int) -> Tensor:
            rows, columns = pairs.contiguous()
            if len(rows) == count * self.k:
                return columns.view(count, self.k)
            slots = torch.arange(len(rows), device=rows.device) - torch.searchsorted(rows, rows)
            return rows.new_full((count, self.k), -1).index_put_((rows, slots), columns)

        def finish_packed(pairs: Tensor) -> Found:
            idx = self._padded(dense(pairs, len(queries.packed)), -1)
            return Found((idx - clouds.ptr[:-1, None, None]).clamp_(min=-1))

        def finish_each(results: list[Tensor]) -> Found:
            return Found(self._padded(torch.cat(list(map(dense, results, map(len, queries.tensors)))), -1))

        if clouds.device.type == "cuda":
            run = partial(edges, clouds.packed, queries.packed, clouds.ptr, queries.ptr)
            return Contender("torch-cluster", run, finish=finish_packed)
        # Its CPU search uses one thread whatever it is told, so the clouds are shared out here.
        each = self.environment.each_cloud(
            lambda b: edges(clouds.tensors[b], queries.tensors[b], None, None), clouds.batch
        )
        return Contender("torch-cluster", each, finish=finish_each)

    def _chamferdist(self) -> Contender:
        queries, clouds = self.queries, self.clouds
        knn = self.environment.modules["chamferdist"].knn_points
        run = partial(knn, queries.points, clouds.points, queries.counts, clouds.counts, self.k)

        def finish(result: Any) -> Found:
            if queries.lengths is None:
                return self._found(result.idx, result.dists)
            return self._found(result.idx[queries.mask], result.dists[queries.mask])

        return Contender("chamferdist", run, finish=finish, capturable=self.k == 1)

    def _cupy_knn(self, leaf: int) -> Contender:
        import cupy

        index = self.environment.modules["cupy_knn"].LBVHIndex(leaf_size=leaf)
        points, queries = cupy.from_dlpack(self.clouds.packed), cupy.from_dlpack(self.queries.packed)

        def run() -> Any:
            index.build(points)
            if index.mode != "knn":  # Compiles the query kernel, once.
                index.prepare_knn_default(self.k, self.radius if self.radius < math.inf else None)
            return index.query_knn(queries)

        def finish(result: Any) -> Found:
            return self._found(
                torch.from_dlpack(result[0].view("int32")).long(), torch.from_dlpack(result[1])
            )

        return Contender("cupy-knn", run, f"leaf={leaf}", finish)
