"""The benchmark's inputs: real ones from a data folder, or generated stand-ins."""

import math
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import pointops

# File, and the number of finite points in it, which is also the size of its stand-in.
SCANS = {
    "kitti": ("kitti_000000.bin", 115_384),
    "nuscenes": ("nuscenes_LIDAR_TOP_1532402927647951.pcd.bin", 34_688),
    "room": ("room_scan1.pcd", 112_586),
    "table": ("table_scene_mug_stereo_textured.pcd", 209_280),
    "bunny": ("stanford-bunny.obj", 35_947),
}

# At toy size, the most clouds in a batch, points in a cloud, and samples or neighbours. The shortest cloud
# of a ragged batch has an eighth of the points, and rivals need it to hold that many samples.
TOY_CLOUDS, TOY_POINTS, TOY_CHOSEN = 2, 128, 16


def tori(batch: int, count: int) -> Tensor:
    """Points on tori of random thickness, in random order, inside the unit sphere."""
    around, across = torch.rand(2, batch, count) * 2 * math.pi
    thickness = 0.15 + 0.2 * torch.rand(batch, 1)
    reach = 1 - thickness + thickness * across.cos()
    return torch.stack([reach * around.cos(), reach * around.sin(), thickness * across.sin()], -1)


def sphere(count: int) -> Tensor:
    return torch.nn.functional.normalize(torch.randn(1, count, 3), dim=-1)


def degenerate(kind: str, count: int) -> Tensor:
    cloud = tori(1, count)
    if kind == "duplicates":
        return cloud[:, :1].expand_as(cloud).contiguous()
    if kind == "planar":
        return cloud * torch.tensor([1, 1, 0])
    return cloud * torch.where(torch.rand(1, count, 1) < 0.99, 1e-4, 1)


def read_scan(path: Path) -> Tensor:
    """``(N, 3)``, NaN rows included."""
    if path.suffix == ".pcd":
        from pypcd4 import PointCloud

        points = PointCloud.from_path(path).numpy(("x", "y", "z"))
    elif path.suffix == ".obj":
        points = np.loadtxt([line[2:] for line in path.read_text().splitlines() if line.startswith("v ")])
    else:
        points = np.fromfile(path, np.float32).reshape(-1, 5 if path.name.endswith(".pcd.bin") else 4)
    return torch.tensor(points[:, :3], dtype=torch.float32).contiguous()


def _depth_to_points(depth: np.ndarray, count: int) -> Tensor:
    """Samples one MSRAction-3D frame, scaled as in PointCMP."""
    rows, columns = depth.nonzero()
    z = depth[rows, columns].astype(np.float32)
    points = np.stack([(columns - 160) * z / 280, (rows - 120) * z / 280, z], -1) / 300
    return torch.tensor(points, dtype=torch.float32)[torch.randperm(max(len(z), count))[:count] % len(z)]


class Data:
    """With ``toy``, every input is cut down to a size at which a run only shows that it works."""

    def __init__(self, folder: Path | None, toy: bool = False) -> None:
        self.folder, self.toy = folder, toy
        self.description = (
            "ModelNet40 shapes (above 1,024 points, filled in between neighbours), MSRAction-3D videos and "
            "real scans without their NaN points; the scale, degenerate, hard and features groups are "
            "generated"
            if folder
            else "all generated, scans included, because POINTOPS_DATA is not set"
        )
        if toy:
            self.description += (
                ". TOY SIZE: inputs are smaller than the cases' names say, so times mean nothing"
            )

    def clouds(self, count: int) -> int:
        return min(count, TOY_CLOUDS) if self.toy else count

    def points(self, count: int) -> int:
        return min(count, TOY_POINTS) if self.toy else count

    def chosen(self, count: int) -> int:
        """How many samples or neighbours to take."""
        return min(count, TOY_CHOSEN) if self.toy else count

    def torus(self, count: int) -> Tensor:
        return tori(1, self.points(count))

    def normal(self, batch: int, count: int, dim: int) -> Tensor:
        return torch.randn(self.clouds(batch), self.points(count), dim)

    @cached_property
    def _modelnet(self) -> Tensor:
        import h5py

        assert self.folder
        with h5py.File(self.folder / "modelnet40" / "ply_data_test0.h5") as file:
            return torch.tensor(file["data"][:], dtype=torch.float32)

    def shapes(self, batch: int, count: int) -> Tensor:
        batch, count = self.clouds(batch), self.points(count)
        if not self.folder:
            return tori(batch, count)
        shapes = self._modelnet[torch.randint(len(self._modelnet), (batch,))]
        stored = shapes.shape[1]
        if count <= stored:
            return shapes[:, :count].contiguous()
        near = pointops.knn(shapes, shapes, 6).idx[:, torch.arange(count) % stored]
        weights = torch.rand(batch, count, 6, 1) ** 3
        return (pointops.gather(shapes, near) * weights).sum(2) / weights.sum(2)

    def scan(self, name: str) -> Tensor:
        file, count = SCANS[name]
        if not self.folder:
            return self.torus(count)
        points = read_scan(self.folder / "scans" / file)
        return points[points.isfinite().all(-1)][None, : self.points(len(points))]

    def videos(self, batch: int, duration: int, count: int) -> Tensor:
        batch, count = self.clouds(batch), self.points(count)
        if not self.folder:
            return tori(batch * duration, count).unflatten(0, (batch, duration))
        from scipy.io import loadmat

        frames: list[Tensor] = []
        for path in sorted((self.folder / "msr_action3d").glob("*.mat"))[::7]:
            depths = [depth for depth in np.moveaxis(loadmat(path)["depth"], -1, 0) if depth.any()]
            frames += [
                _depth_to_points(depth, count) for depth in depths[: len(depths) // duration * duration]
            ]
            if len(frames) >= batch * duration:
                break
        return torch.stack(frames[: batch * duration]).unflatten(0, (batch, duration))
