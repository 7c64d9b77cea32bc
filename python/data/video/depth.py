"""Depth images. Whole numbers are kept as pixels, six bytes each and exact, and back-projected when used."""

from collections.abc import Sequence
from itertools import permutations
from pathlib import Path

import numpy as np
import torch

from ..config import DataConfig

# How far the principal point lies from the image's centre, as a share of its sides. Swapping the sides of a
# 512 x 424 image, the squarest that depth cameras commonly give, moves it by 0.10.
CENTRED, OFF_CENTRE = 0.04, 0.08


def depth_to_points(
    depth: np.ndarray | torch.Tensor,
    intrinsics: Sequence[float],
    *,
    depth_scale: float = 1,
    depth_range: Sequence[float] | None = None,
) -> np.ndarray | torch.Tensor:
    """The points that reading these depth frames from files gives, row after row, with none left out.

    Args:
        depth: (H, W) or (T, H, W), integers or floats. Zero, NaN and infinity are no point.
        intrinsics: The camera's fx, fy, cx and cy, in pixels.
        depth_scale: Multiplies the depths.
        depth_range: Keeps only depths between these two, after scaling.

    Returns:
        float32 (N, 3), or (T, N, 3) padded with NaN: x to the right, y down, z away. A tensor gives a tensor
        on its device, without a gradient.
    """
    if isinstance(depth, torch.Tensor):
        values = depth.detach().cpu()
        array = (values.float() if values.dtype == torch.bfloat16 else values).numpy()
        points = depth_to_points(array, intrinsics, depth_scale=depth_scale, depth_range=depth_range)
        return torch.as_tensor(points, device=depth.device)
    depth, camera = np.asarray(depth), [float(value) for value in intrinsics]
    limits = None if depth_range is None else list(depth_range)
    DataConfig(intrinsics=camera, depth_scale=depth_scale, depth_range=limits)  # checks them
    if depth.ndim not in (2, 3):
        raise ValueError(f"depth must have shape (H, W) or (T, H, W), got {depth.shape}")
    check_axis_order(depth.shape, camera)
    images = depth if depth.ndim == 3 else [depth]
    frames = [back_project(pixels(image, depth_scale, limits), (*camera, depth_scale)) for image in images]
    padded = np.full((len(frames), max(map(len, frames), default=0), 3), np.nan, np.float32)
    for row, frame in zip(padded, frames, strict=True):
        row[: len(frame)] = frame
    return padded if depth.ndim == 3 else padded[0]


def check_axis_order(shape: tuple[int, ...], intrinsics: Sequence[float]) -> None:
    """Refuse (..., rows, columns) if the camera clearly belongs to two other axes."""

    def offset(rows: int, columns: int) -> float:
        return max(abs(intrinsics[2] / columns - 0.5), abs(intrinsics[3] / rows - 0.5))

    if min(shape) and offset(*shape[-2:]) > OFF_CENTRE:
        rows, columns = min(permutations(shape, 2), key=lambda sides: offset(*sides))
        if offset(rows, columns) < CENTRED:
            raise ValueError(
                f"{_describe(shape, intrinsics)} fits {rows} rows and {columns} columns; reorder the axes"
            )


def check_fit(shape: tuple[int, ...], intrinsics: Sequence[float]) -> None:
    """Refuse (frames, rows, columns) that this camera cannot have taken."""
    check_axis_order(shape, intrinsics)
    if not (0 <= intrinsics[2] <= shape[2] and 0 <= intrinsics[3] <= shape[1]):
        raise ValueError(
            f"{_describe(shape, intrinsics)} lies outside them; reorder the axes, correct the intrinsics, or "
            "pad cropped frames with zeros"
        )


def _describe(shape: tuple[int, ...], intrinsics: Sequence[float]) -> str:
    return (
        f"the depth frames have {shape[-2]} rows and {shape[-1]} columns, but the principal point "
        f"(cx {intrinsics[2]:g}, cy {intrinsics[3]:g})"
    )


def read_png(path: Path) -> np.ndarray:
    from PIL import Image

    with Image.open(path, formats=["PNG"]) as image:
        if image.mode not in ("L", "I", "I;16"):
            raise ValueError(f"expected a depth image with one channel, got mode {image.mode}")
        return np.asarray(image)


def pixels(depth: np.ndarray, scale: float, limits: Sequence[float] | None) -> np.ndarray:
    """(H, W) -> (N, 3): column, row and value of each pixel that has a depth within the limits.

    They are uint16 if that holds the values exactly, and otherwise float32.
    """
    if depth.dtype.kind not in "fiu" or max(depth.shape) > 65535:
        raise ValueError(
            f"expected depths as numbers, at most 65,535 a side, got {depth.dtype} {depth.shape}"
        )
    present = (depth != 0) & np.isfinite(depth) if depth.dtype.kind == "f" else depth != 0
    values = depth[present]
    if values.min(initial=0) < 0:
        raise ValueError(f"it has the depth {values.min()}; depths are positive, and 0 or NaN is no point")
    whole = int(values.max(initial=0)) <= 65535 and (values.astype(np.uint16) == values).all()
    found = np.empty((len(values), 3), np.uint16 if whole else np.float32)
    found[:, 0] = np.broadcast_to(np.arange(depth.shape[1], dtype=np.uint16), depth.shape)[present]
    found[:, 1] = np.arange(len(depth), dtype=np.uint16).repeat(present.sum(1, np.uint16))
    found[:, 2] = values
    if limits is None:
        return found
    scaled = values.astype(np.float64) * scale
    return found.compress((scaled >= limits[0]) & (scaled <= limits[1]), 0)


def back_project(found: np.ndarray, camera: Sequence[float]) -> np.ndarray:
    """Pixels -> float32 points: x to the right, y down, z away. Without a focal length they stay pixels."""
    fx, fy, cx, cy, scale = camera
    x, y, z = points = found.T.astype(np.float32, order="C")
    z *= scale
    if fx:
        x[:], y[:] = (x - cx) * z / fx, (y - cy) * z / fy
    return points.T
