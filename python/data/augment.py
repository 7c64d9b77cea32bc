"""Augmentation of whole batches, on their device."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

Rotation = Literal["none", "x", "y", "z", "any"]
WAVES, FREQUENCY = 4, 2.5  # radians per unit along each axis: about a wave across a cloud of radius 1


@dataclass
class AugmentConfig:
    """Random changes to each preprocessed cloud, in this order.

    Args:
        dropout: Up to this share of the points is replaced by copies of the first.
        rotate: Turn by any angle about the given up axis, or to any orientation.
        scale: Each axis is stretched by a factor between 1/scale and scale.
        shift: Each axis is shifted by up to this much.
        jitter: Deviation of Gaussian noise on each point, clipped at twice this.
        warp: Deviation of a smooth random displacement, which changes a body's build but not its motion.
    """

    dropout: float = 0.0
    rotate: Rotation = "none"
    scale: float = 1.5
    shift: float = 0.2
    jitter: float = 0.0
    warp: float = 0.0

    def __post_init__(self) -> None:
        limits = {
            "dropout": (0, 0.99),
            "scale": (1, 100),
            "shift": (0, 1e6),
            "jitter": (0, 1e6),
            "warp": (0, 1e6),
        }
        for name, (low, high) in limits.items():
            if not low <= getattr(self, name) <= high:
                raise ValueError(
                    f"augment.{name} must be between {low} and {high}, got {getattr(self, name)}"
                )


def augment(points: Tensor, config: AugmentConfig) -> Tensor:
    """Clouds (B, N, 3) or clips (B, T, N, 3) -> a changed copy; each of the B gets its own draws."""
    shape, points = points.shape, points.flatten(1, -2)
    batch, size, _ = points.shape

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return points.new_empty(batch, *shape).uniform_(low, high)

    if config.dropout:
        dropped = uniform(0, 1, size, 1) < uniform(0, config.dropout, 1, 1)
        frames = points.view(shape)
        points = torch.where(dropped.view(*shape[:-1], 1), frames[..., :1, :], frames).flatten(1, -2)
    if config.rotate != "none":
        points = _rotate(points, config.rotate)
    points = points * uniform(1 / config.scale, config.scale, 1, 3) + uniform(
        -config.shift, config.shift, 1, 3
    )
    if config.jitter:
        points = points + config.jitter * torch.randn_like(points).clamp(-2, 2)
    if config.warp:
        points = points + config.warp * _waves(points)
    return points.view(shape)


def _waves(points: Tensor) -> Tensor:
    """A sum of plane waves at each of (B, N, 3), with a deviation of 1 along each axis."""
    frequencies = points.new_empty(len(points), 3, WAVES).normal_(0, FREQUENCY)
    phases = points.new_empty(len(points), 1, WAVES).uniform_(0, 2 * math.pi)
    amplitudes = points.new_empty(len(points), WAVES, 3).normal_(0, math.sqrt(2 / WAVES))
    return torch.baddbmm(phases, points, frequencies).sin() @ amplitudes


def _rotate(points: Tensor, axis: Rotation) -> Tensor:
    """Rotate by a unit quaternion; a normalised Gaussian one is uniform over all orientations."""
    if axis == "any":
        quaternion = F.normalize(points.new_empty(len(points), 1, 4).normal_(), dim=-1)
    else:
        half_angle = points.new_empty(len(points), 1).uniform_(0, math.pi)
        quaternion = points.new_zeros(len(points), 1, 4)
        quaternion[..., 0], quaternion[..., 1 + "xyz".index(axis)] = half_angle.cos(), half_angle.sin()
    real, imaginary = quaternion[..., :1], quaternion[..., 1:]
    basis = torch.eye(3, dtype=points.dtype, device=points.device)[None]
    turn = 2 * torch.linalg.cross(imaginary, basis)
    return points @ (basis + real * turn + torch.linalg.cross(imaginary, turn))
