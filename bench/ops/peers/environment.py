"""Which peers are installed, and the threads and sizes that they are given."""

import importlib
import os
import sysconfig
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from typing import Any

import numpy as np
import torch

MODULES = {
    "cpu": [
        "torch_quickfps",
        "torch_fps",
        "fpsample",
        "torch_cluster",
        "pykdtree.kdtree",
        "scipy.spatial",
        "small_gicp",
        "open3d",
        "napf",
        "faiss",
    ],
    "cuda": ["torch_quickfps", "torch_fps", "torch_cluster", "chamferdist.chamfer", "cupy_knn"],
}


def _compile_torch_fps(module: Any, device: torch.device) -> None:
    """It compiles on first use, with ninja. If that fails it warns and runs slowly, which would be unfair."""
    os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")
    points = torch.rand(1, 4, 3, device=device)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "torch_fps")
        module.farthest_point_sampling(points, points[..., 0] >= 0, 2)


def _version(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "?"


class Environment:
    """Brute-force rivals are left out of problems that compare more than ``max_pairs`` pairs of points."""

    def __init__(self, device: torch.device, threads: int, max_pairs: float, peers: bool = True) -> None:
        self.device, self.threads, self.max_pairs = device, threads, max_pairs
        self.modules: dict[str, Any] = {}
        self.missing: dict[str, str] = {}
        for path in MODULES[device.type] if peers else []:
            name = path.partition(".")[0]
            try:
                module = importlib.import_module(path)
                if name == "torch_fps":
                    _compile_torch_fps(module, device)
                elif name == "cupy_knn":
                    module.LBVHIndex()  # Compiles its kernels, which a newer CuPy may refuse.
                self.modules[name] = module
            except Exception as error:  # A peer built for another torch fails in many ways.
                self.missing[name] = f"{type(error).__name__}: {error}"
        self._limit_openmp(threads)
        torch.set_num_threads(threads)
        self._pool = ThreadPoolExecutor(threads, initializer=self._limit_openmp, initargs=(1,))

    def _limit_openmp(self, threads: int) -> None:
        """Sets the calling thread's limit in the OpenMP runtime that a peer brings along."""
        if self.modules.keys() & {"pykdtree", "small_gicp", "open3d"}:
            from threadpoolctl import threadpool_limits

            threadpool_limits(threads, "openmp")

    def versions(self) -> dict[str, str]:
        owners = metadata.packages_distributions()  # It overlooks a module that is one compiled file.
        return {name: _version(owners.get(name, [name])[0]) for name in self.modules}

    def each_cloud(
        self, function: Callable[[int], Any], batch: int, across: bool = True
    ) -> Callable[[], list[Any]]:
        """Batches a peer that takes one cloud at a time: across the threads, or one after another."""
        if not across or min(batch, self.threads) == 1:
            return lambda: [function(b) for b in range(batch)]
        parts = [part.tolist() for part in np.array_split(range(batch), min(batch, 2 * self.threads))]
        return lambda: [
            one for part in self._pool.map(lambda part: list(map(function, part)), parts) for one in part
        ]
