"""PSTNet, the encoder of PointCMP."""

from dataclasses import dataclass, field
from typing import Literal, cast

from torch import Tensor, nn

import pointops

from ..checks import check_range
from .pstconv import PSTConv, Window

# Per layer: the radius as a multiple of the first, and the temporal kernel and stride.
LAYERS = ((1, 1, 1), (2, 3, 2), (2, 3, 1), (4, 3, 2), (4, 3, 1), (4, 1, 1))


@dataclass
class PSTNetConfig:
    """The backbone for videos; the defaults are PointCMP's.

    Args:
        form: msr multiplies offsets with features, sums over a ball and pads time; ntu adds, takes the
            maximum and does not pad, so its clips have 15, 19, 23, ... frames.
        channels: Output channels of the six layers.
        hidden: Channels per tap within each layer.
        spatial_strides: Each layer keeps one in so many points.
        radius: Of the first layer's balls, in the preprocessed clip's units; later ones are 2 and 4 times it.
        neighbors: Points per ball.
        norm_per_frame: In training, BatchNorm takes each frame's statistics apart, as released.
    """

    form: Literal["msr", "ntu"] = "msr"
    channels: list[int] = field(default_factory=lambda: [64, 128, 256, 512, 1024, 2048])
    hidden: list[int] = field(default_factory=lambda: [45, 96, 192, 384, 768, 1536])
    spatial_strides: list[int] = field(default_factory=lambda: [2, 2, 1, 2, 1, 2])
    radius: float = 0.3
    neighbors: int = 9
    norm_per_frame: bool = True

    def __post_init__(self) -> None:
        check_range(self, 1e-30, fields="radius", group="pstnet")
        check_range(self, 1, 1024, fields="neighbors", group="pstnet")
        for name in ("channels", "hidden", "spatial_strides"):
            sizes = getattr(self, name)
            if len(sizes) != len(LAYERS) or not all(1 <= size <= 16384 for size in sizes):
                raise ValueError(f"pstnet.{name} must be {len(LAYERS)} numbers from 1 to 16384, got {sizes}")


class PSTNet(nn.Module):
    def __init__(self, config: PSTNetConfig) -> None:
        super().__init__()
        self.config = config
        msr = config.form == "msr"
        self.layers = nn.ModuleList(
            PSTConv(
                (config.channels[i - 1] if i else 0, config.hidden[i], config.channels[i]),
                Window(kernel, stride, padded=msr),
                config.spatial_strides[i],
                scale * config.radius,
                config.neighbors,
                combine="mul" if msr else "add",
                pool="sum" if msr else "max",
                norm_per_frame=config.norm_per_frame,
            )
            for i, (scale, kernel, stride) in enumerate(LAYERS)
        )

    @property
    def convs(self) -> list[PSTConv]:
        return cast(list[PSTConv], list(self.layers))

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """(B, T, N, 3) -> the tokens' positions (B, T', M, 3) and features (B, T', M, C)."""
        points, features = self.convs[0](points, None)
        for layer in self.convs[1:]:
            points, features = layer(points, features.relu())
        return points, features

    def output_size(self, frames: int, points: int) -> tuple[int, int]:
        """T' and M. Either is 0 if the input does not fit."""
        for layer in self.convs:
            frames, points = frames and layer.window.steps(frames), points // layer.spatial_stride
        return frames, points

    def silence_unseen_taps(self, frames: int) -> None:
        for layer in self.convs:
            layer.silence_unseen_taps(frames)
            frames = layer.window.steps(frames)

    def ball_statistics(self, points: Tensor) -> list[tuple[float, float]]:
        """Per layer, the mean number of neighbours in a ball and the share of empty balls, padding apart."""
        statistics = []
        for layer in self.convs:
            points, idx, frames = layer.query(points)
            counts = pointops.Neighbors(idx, idx).mask.sum(-1)[:, frames >= 0].float()
            statistics.append((counts.mean().item(), (counts == 0).float().mean().item()))
        return statistics
