"""PSTNet, the encoder of PointCMP."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal, cast

import torch
from torch import Tensor, nn

import pointops

from ...data.checks import STRUCTURAL, bounded, check_bounds
from ..registry import register
from .backbone import Backbone, Pooling, Tokens
from .pstconv import PSTConv, Window

# Per layer: the radius as a multiple of the first, and the temporal kernel and stride.
LAYERS = ((1, 1, 1), (2, 3, 2), (2, 3, 1), (4, 3, 2), (4, 3, 1), (4, 1, 1))


@dataclass
class PSTNetConfig:
    """The backbone for videos; the defaults are PointCMP's.

    Args:
        form: msr multiplies offsets with features, sums over a ball and pads time; ntu adds, takes the
            maximum and does not pad, so its clips have 19, 23, 27, ... frames.
        channels: Output channels of the six layers.
        hidden: Channels per tap within each layer.
        spatial_strides: Each layer keeps one in so many points.
        radius: Of the first layer's balls, in the preprocessed clip's units; later ones are 2 and 4 times it.
        neighbors: Points per ball.
        norm_per_frame: In training, BatchNorm takes each frame's statistics apart, as released.
    """

    form: Literal["msr", "ntu"] = field(default="msr", metadata=STRUCTURAL)
    channels: list[int] = field(default_factory=lambda: [64, 128, 256, 512, 1024, 2048], metadata=STRUCTURAL)
    hidden: list[int] = field(default_factory=lambda: [45, 96, 192, 384, 768, 1536], metadata=STRUCTURAL)
    spatial_strides: list[int] = field(default_factory=lambda: [2, 2, 1, 2, 1, 2])
    radius: float = bounded(0.3, 1e-30)
    neighbors: int = bounded(9, 1, 1024)
    norm_per_frame: bool = True

    def __post_init__(self) -> None:
        check_bounds(self, "pstnet")
        for name in ("channels", "hidden", "spatial_strides"):
            sizes = getattr(self, name)
            if len(sizes) != len(LAYERS) or not all(1 <= size <= 16384 for size in sizes):
                raise ValueError(f"pstnet.{name} must be {len(LAYERS)} numbers from 1 to 16384, got {sizes}")


@register("pstnet")
class PSTNet(Backbone):
    options: ClassVar = {"pstnet": PSTNetConfig}
    takes = "videos"
    capturable = True
    config: PSTNetConfig

    def __init__(self, config: PSTNetConfig, channels: int = 0) -> None:
        super().__init__(config, channels)
        self.width = config.channels[-1]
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
        self.channel_map = nn.Linear(channels, config.hidden[0], bias=False) if channels else None

    @property
    def convs(self) -> list[PSTConv]:
        return cast(list[PSTConv], list(self.layers))

    def forward(self, points: Tensor, cls: bool = False) -> Tokens:
        """(B, T, N, 3 + C) -> tokens at (B, T', M, 3)."""
        return Tokens(*self.convs[-1](*self._last_inputs(points)))

    @property
    def last_map(self) -> nn.Linear:
        return self.convs[-1].mix

    def before_last_map(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The tokens' positions, and what `last_map` turns into their features.

        That map is the largest product of all. Being linear, it can wait until after a mean over tokens,
        or be merged with a linear layer that follows.
        """
        return self.convs[-1].taps(*self._last_inputs(points))

    def _last_inputs(self, points: Tensor) -> tuple[Tensor, Tensor]:
        self.check_size(*points.shape[1:3])
        mapped = None
        if self.channel_map:  # at zero weights, the channels leave the first layer as it is without them
            mapped = self.channel_map(points[..., 3:]) + (1 if self.config.form == "msr" else 0)
        points, features = self.convs[0](points[..., :3], mapped)
        for layer in self.convs[1:-1]:
            points, features = layer(points, features.relu())
        return points, features.relu()

    def named_layers(self) -> dict[str, str]:
        return {f"layer {i + 1}": f"layers.{i}:1" for i in range(len(LAYERS))}

    def pooled_width(self, pooling: Pooling) -> int:
        return self.width

    def pool(self, tokens: Tokens, pooling: Pooling) -> Tensor:
        return pool_frames(tokens.features)

    def forward_pooled(self, points: Tensor, pooling: Pooling) -> Tensor:
        if not self.training:  # analyses watch the last layer's tokens
            return super().forward_pooled(points, pooling)
        _, taps = self.before_last_map(points)
        return pool_frames(self.last_map(taps.mean(2, keepdim=True)))

    def spread(self, tokens: Tokens, points: Tensor) -> Tensor:
        """Each frame reads the tokens of the nearest frame that has some."""
        anchors = torch.arange(points.shape[1], device=points.device)
        for layer in self.convs:
            anchors = anchors[layer.window.middles(len(anchors))]
        nearest = (torch.arange(points.shape[1], device=points.device)[:, None] - anchors).abs().argmin(1)
        flat = Tokens(tokens.positions[:, nearest].flatten(0, 1), tokens.features[:, nearest].flatten(0, 1))
        return super().spread(flat, points.flatten(0, 1)).unflatten(0, points.shape[:2])

    def check_size(self, frames: int, points: int) -> None:
        steps, tokens = self.output_size(frames, points)
        if not steps:
            raise ValueError(f"pstnet.form ntu needs 19, 23, 27, ... frames at a time, got {frames}")
        if not tokens:
            raise ValueError(
                f"preprocess.num_points ({points}) leaves no point after "
                f"pstnet.spatial_strides {self.config.spatial_strides}"
            )

    def remarks(self, points: Tensor) -> list[str]:
        """How full each layer's balls are, so that a wrong radius shows."""
        counts, empty = zip(*self.ball_statistics(points), strict=True)
        full, void = " ".join(f"{count:.1f}" for count in counts), " ".join(f"{share:.0%}" for share in empty)
        remarks = [
            f"radius {self.config.radius:g}, by layer: {full} of {self.config.neighbors} neighbours",
            f"empty balls, by layer: {void}",
        ]
        if counts[0] < 1.5 or max(empty) > 0.5:
            remarks.append("warning: the balls are nearly empty; raise --pstnet.radius")
        return remarks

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
            points, idx, frames = layer.query(points[..., :3])
            counts = pointops.Neighbors(idx, idx).mask.sum(-1)[:, frames >= 0].float()
            statistics.append((counts.mean().item(), (counts == 0).float().mean().item()))
        return statistics


def pool_frames(tokens: Tensor) -> Tensor:
    """(B, T, M, C) -> (B, C): the mean over each frame's tokens, then the maximum."""
    return tokens.mean(2).amax(1)
