"""Raw clips in, one feature vector per clip out."""

from dataclasses import dataclass

import torch
from torch import Tensor

import pointops

from .backbones.pstnet import PSTNet, PSTNetConfig
from .checks import check_range
from .encoder import BaseEncoder
from .preprocess import Preprocess, PreprocessConfig, finite


@dataclass
class ClipConfig:
    """How videos are cut into clips. A video's score is the mean over its clips.

    Args:
        frames: Frames per clip. A shorter video repeats its last.
        frame_step: Take every so-many-th frame.
        step: Frames between the starts of two clips.
    """

    frames: int = 16
    frame_step: int = 1
    step: int = 1

    def __post_init__(self) -> None:
        check_range(self, 1, 1024, fields="frames frame_step step", group="clips")


class ClipPreprocess(Preprocess):
    def forward(self, raw: Tensor, random: bool | None = None) -> Tensor:
        """(B, T, N, 3), padded with NaN -> float32 (B, T, num_points, 3), normalised clip by clip.

        An empty frame shows the last frame before it that has points, or else the first. Points come in a
        shuffled order, fixed unless `random`, since a ball keeps its first points and scans have an order.
        """
        if raw.ndim != 4 or 0 in raw.shape[1:] or raw.shape[3] != 3:
            raise ValueError(f"a clip must have shape (B, T, N, 3) with T, N > 0, got {tuple(raw.shape)}")
        batch, length, size, _ = raw.shape
        wanted, device = self.config.num_points, raw.device
        raw = raw if raw.dtype == torch.float64 else raw.float()
        ranks = finite(raw).cumsum(-1, dtype=torch.int32)  # (B, T, N)
        counts = ranks[..., -1:]

        # Evenly spaced ranks from a random start: no point twice before all were used.
        if self.training if random is None else random:
            spots = torch.randperm(wanted, device=device) / wanted + torch.rand(counts.shape, device=device)
        else:
            spots = torch.randperm(wanted, generator=torch.Generator().manual_seed(0)).to(device) / wanted
        chosen = torch.searchsorted(ranks, (spots * counts).int() % counts.clamp(min=1) + 1)
        points = pointops.gather(raw.flatten(0, 1), chosen.clamp(max=size - 1).flatten(0, 1))

        filled = counts[..., 0] > 0
        latest = (torch.arange(length, device=device) * filled).cummax(1).values
        shown = torch.maximum(latest, filled.int().argmax(1, keepdim=True))
        points = pointops.gather(points.view(batch, length, -1), shown).view(batch, -1, 3)
        points = points.masked_fill(~filled.any(1)[:, None, None], 0)
        return self._normalize(points).float().view(batch, length, wanted, 3)


def pool_tokens(tokens: Tensor) -> Tensor:
    """PSTNet's pooling, (B, T, M, C) -> (B, C): the mean over each frame's tokens, then the maximum."""
    return tokens.mean(2).amax(1)


class VideoEncoder(BaseEncoder):
    """PSTNet with its preprocessing. It takes clips (B, T, N, 3) of any length that the backbone fits."""

    backbone: PSTNet

    def __init__(self, model: PSTNetConfig, preprocess: PreprocessConfig, clips: ClipConfig) -> None:
        super().__init__(ClipPreprocess(preprocess), model.channels[-1])
        self.backbone, self.clips = PSTNet(model), clips
        self.check_fits(clips.frames)

    def check_fits(self, frames: int) -> None:
        steps, tokens = self.backbone.output_size(frames, self.preprocess.config.num_points)
        if not steps:
            raise ValueError(f"pstnet.form ntu needs 15, 19, 23, ... frames at a time, got {frames}")
        if not tokens:
            raise ValueError(
                f"preprocess.num_points ({self.preprocess.config.num_points}) leaves no point after "
                f"pstnet.spatial_strides {self.backbone.config.spatial_strides}"
            )

    def encode(self, points: Tensor) -> Tensor:
        self.check_fits(points.shape[1])
        return pool_tokens(self.backbone(points)[1])

    def freeze(self, frozen: bool) -> None:
        self.backbone.requires_grad_(not frozen)
