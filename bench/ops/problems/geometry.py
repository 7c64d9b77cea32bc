"""Voxel means and normals of one cloud, against geometry libraries and what users write by hand."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

import pointops

from ..agreement import close
from ..contender import Contender
from ..peers.environment import Environment
from .problem import Problem


def _tensor(values: Any) -> Tensor:
    return torch.from_numpy(np.array(values)[:, :3]).float()


def _open3d_cloud(open3d: Any, points: Tensor) -> Any:
    return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points.double().numpy()))


def _torch_voxels(points: Tensor, size: float) -> Tensor:
    cells = (points / size).floor().long()
    cells -= cells.amin(0)
    extent = cells.amax(0) + 1
    keys = (cells[:, 0] * extent[1] + cells[:, 1]) * extent[2] + cells[:, 2]
    _, inverse, counts = keys.unique(return_inverse=True, return_counts=True)
    return points.new_zeros(len(counts), 3).index_add_(0, inverse, points) / counts[:, None]


def _numpy_voxels(points: np.ndarray, size: float) -> np.ndarray:
    cells = np.floor(points.T / size).astype(np.int64, order="C")
    cells -= cells.min(1, keepdims=True)
    keys = np.ravel_multi_index(tuple(cells), cells.max(1) + 1)
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.stack([np.bincount(inverse, axis) / counts for axis in points.T], 1)


def voxelize(environment: Environment, backward: bool, points: Tensor, size: float) -> Problem:
    def rivals() -> Iterator[Contender]:
        yield Contender("torch", partial(_torch_voxels, points, size))
        if points.is_cpu:
            yield Contender("numpy", partial(_numpy_voxels, points.numpy(), size), finish=_tensor)
        if gicp := environment.modules.get("small_gicp"):
            cloud = gicp.PointCloud(points.double().numpy())
            for threads in {1, environment.threads}:
                run = partial(gicp.voxelgrid_sampling, cloud, size, threads)
                yield Contender("small_gicp", run, f"threads={threads}", lambda out: _tensor(out.points()))
        if open3d := environment.modules.get("open3d"):
            run = partial(_open3d_cloud(open3d, points).voxel_down_sample, size)
            yield Contender("open3d", run, finish=lambda out: _tensor(out.points))

    def agrees(means: Tensor) -> bool:
        """About as many means, and each near one of ours. Peers order them, and place the grid, their way."""
        ours = pointops.voxelize(points, size).points
        near = pointops.knn(means, ours, 1).dist2.max().item() <= 3 * size**2
        return near and abs(len(means) - len(ours)) <= 0.1 * len(ours) + 4

    return Problem(lambda ops: ops.voxelize(points, size).points, rivals, agrees=agrees)


def _torch_normals(points: Tensor, k: int) -> Tensor:
    near = points[pointops.knn(points, points, k).idx]
    near = near - near.mean(1, keepdim=True)
    return torch.linalg.eigh(near.mT @ near).eigenvectors[..., 0]


def estimate_normals(environment: Environment, backward: bool, points: Tensor, k: int) -> Problem:
    def rivals() -> Iterator[Contender]:
        yield Contender("our knn + eigh", partial(_torch_normals, points, k))
        if gicp := environment.modules.get("small_gicp"):
            cloud = gicp.PointCloud(points.double().numpy())
            run = partial(gicp.estimate_normals, cloud, None, k, environment.threads)
            yield Contender("small_gicp", run, finish=lambda _: _tensor(cloud.normals()))
        if open3d := environment.modules.get("open3d"):
            legacy = _open3d_cloud(open3d, points)
            run = partial(legacy.estimate_normals, open3d.geometry.KDTreeSearchParamKNN(k))
            yield Contender("open3d", run, finish=lambda _: _tensor(legacy.normals))

    def agrees(normals: Tensor) -> bool:
        """Up to sign, where the neighbours are not flat enough to be a line."""
        ours, curvature = pointops.estimate_normals(points, k)
        cosines = (normals * ours).sum(-1).abs()[curvature > 1e-6]
        return close(cosines, torch.ones_like(cosines))

    return Problem(
        lambda ops: ops.estimate_normals(points, k).normals, rivals, len(points) ** 2, agrees=agrees
    )
