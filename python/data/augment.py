"""Augmentation of whole batches, on their device."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from .batch import Batch
from .checks import bounded, check_bounds

Rotation = Literal["none", "auto", "up", "x", "y", "z", "any"]
WAVES, FREQUENCY = 4, 2.5  # radians per unit along each axis: about a wave across a cloud of radius 1


@dataclass
class AugmentConfig:
    """Random changes to each preprocessed cloud, in this order.

    Args:
        dropout: Up to this share of the points is replaced by copies of the first.
        rotate: Turn by any angle about the data's up axis, about a given one, or to any orientation. auto
            is up if the training clouds face all ways, and none if they lie along the axes.
        rotated: Share of the clouds that `rotate` turns.
        scale: Each axis is stretched by a factor between 1/scale and scale.
        stretch: Which axes get factors of their own: all, none, or only x and y, leaving heights alone.
        mirror: Reverse x in half of the clouds.
        shift: Each axis that may be stretched is shifted by up to this much.
        jitter: Deviation of Gaussian noise on each point, clipped at twice this.
        warp: Deviation of a smooth random displacement, which changes a body's build but not its motion.
    """

    dropout: float = bounded(0.0, 0, 0.99)
    rotate: Rotation = "none"
    rotated: float = bounded(1.0, 0, 1)
    scale: float = bounded(1.5, 1, 100)
    stretch: Literal["each", "alike", "plan"] = "each"
    mirror: bool = False
    shift: float = bounded(0.2, 0, 1e6)
    jitter: float = bounded(0.0, 0, 1e6)
    warp: float = bounded(0.0, 0, 1e6)

    def __post_init__(self) -> None:
        check_bounds(self, "augment")

    def for_votes(self) -> "AugmentConfig":
        """The changes that move a cloud and do not damage it."""
        return replace(self, dropout=0, jitter=0, warp=0)


def augment(batch: Batch, config: AugmentConfig) -> Batch:
    """A changed copy. Each sample gets its own draws, and normals turn and stretch with their points."""
    shape, size = batch.points.shape, batch.points.shape[1:-1].numel()

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return batch.points.new_empty(len(batch), *shape).uniform_(low, high)

    if config.dropout:
        batch = _drop(batch, (uniform(0, 1, size) < uniform(0, config.dropout, 1)).view(shape[:-1]))
    points = batch.points.flatten(1, -2)
    normals = batch.channels["normal"].flatten(1, -2) if "normal" in batch.channels else None
    if config.rotate != "none":
        rotation = _rotation(points, config.rotate)
        if config.rotated < 1:
            rotation = rotation.where(
                uniform(0, 1, 1, 1) < config.rotated, torch.eye(3, device=points.device)
            )
        points, normals = points @ rotation, None if normals is None else normals @ rotation

    factors = uniform(1 / config.scale, config.scale, 1, 3)
    shifts = uniform(-config.shift, config.shift, 1, 3)
    if config.stretch == "alike":
        factors = factors[..., :1].repeat(1, 1, 3)
    elif config.stretch == "plan":
        factors[..., 2], shifts[..., 2] = 1, 0
    if config.mirror:
        factors[..., 0] *= torch.where(uniform(0, 1, 1) < 0.5, -1, 1)
    points, normals = points * factors + shifts, None if normals is None else normals / factors

    if config.jitter:
        points = points + config.jitter * torch.randn_like(points).clamp(-2, 2)
    if config.warp:
        points, normals = _warp(points, normals, config.warp)
    turned = {} if normals is None else {"normal": F.normalize(normals, dim=-1).view(shape)}
    return replace(batch, points=points.view(shape), channels=batch.channels | turned)


def _drop(batch: Batch, dropped: Tensor) -> Batch:
    def copy_first(values: Tensor) -> Tensor:
        return torch.where(dropped[..., None], values[..., :1, :], values)

    labels = None if batch.point_labels is None else copy_first(batch.point_labels[..., None])[..., 0]
    return replace(replace(batch, point_labels=None).map_points(copy_first), point_labels=labels)


def _warp(points: Tensor, normals: Tensor | None, deviation: float) -> tuple[Tensor, Tensor | None]:
    """Move each of (B, N, 3) by a sum of plane waves."""
    frequencies = points.new_empty(len(points), 3, WAVES).normal_(0, FREQUENCY)
    phases = points.new_empty(len(points), 1, WAVES).uniform_(0, 2 * math.pi)
    amplitudes = points.new_empty(len(points), WAVES, 3).normal_(0, math.sqrt(2 / WAVES))
    angles = torch.baddbmm(phases, points, frequencies)
    if normals is not None:  # a normal follows the cofactors of the Jacobian, whose rows are the axes' images
        slopes = torch.einsum("bnw,biw,bwj->bnij", angles.nan_to_num().cos(), frequencies, amplitudes)
        axes = torch.eye(3, device=points.device) + deviation * slopes
        cofactors = torch.linalg.cross(axes.roll(-1, 2), axes.roll(-2, 2))
        normals = (normals[..., None] * cofactors).sum(2)
    return points + deviation * (angles.sin() @ amplitudes), normals


def _rotation(points: Tensor, axis: Rotation) -> Tensor:
    """(B, 3, 3) from unit quaternions. A normalised Gaussian one covers all orientations evenly."""
    if axis == "any":
        quaternion = F.normalize(points.new_empty(len(points), 1, 4).normal_(), dim=-1)
    else:
        half_angle = points.new_empty(len(points), 1).uniform_(0, math.pi)
        quaternion = points.new_zeros(len(points), 1, 4)
        quaternion[..., 0], quaternion[..., 1 + "xyz".index(axis)] = half_angle.cos(), half_angle.sin()
    real, imaginary = quaternion[..., :1], quaternion[..., 1:]
    basis = torch.eye(3, dtype=points.dtype, device=points.device)[None]
    turn = 2 * torch.linalg.cross(imaginary, basis)
    return basis + real * turn + torch.linalg.cross(imaginary, turn)
