"""Depth images. They are kept as pixels, six bytes each and exact, and back-projected when used."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np


def read_png(path: Path) -> np.ndarray:
    from PIL import Image

    with Image.open(path, formats=["PNG"]) as image:
        if image.mode not in ("L", "I", "I;16"):
            raise ValueError(f"expected a depth image with one channel, got mode {image.mode}")
        return np.asarray(image)


def pixels(depth: np.ndarray, scale: float, limits: Sequence[float] | None) -> np.ndarray:
    """(H, W) -> uint16 (N, 3): column, row and value of each nonzero pixel within the limits."""
    present = depth != 0
    values = depth[present]
    if max(depth.shape) > 65535 or (values.astype(np.uint16) != values).any():
        raise ValueError("expected depths that are whole numbers from 0 to 65,535")
    found = np.empty((len(values), 3), np.uint16)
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
