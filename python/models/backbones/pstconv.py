"""PSTNet's point spatio-temporal convolution, on the tube ops."""

from functools import reduce
from operator import add
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import pointops

Combine = Literal["mul", "add"]
Pool = Literal["sum", "mean", "max"]


class Window(NamedTuple):
    """How a layer moves along time: `kernel` frames at every `stride`-th, with empty frames at the ends."""

    kernel: int
    stride: int
    padded: bool

    def padding(self, frames: int) -> tuple[int, int]:
        """With padding, every `stride`-th frame from the first on is the middle of a window."""
        if not self.padded:
            return 0, 0
        return self.kernel // 2, max(0, self.kernel // 2 - (frames - 1) % self.stride)

    def steps(self, frames: int) -> int:
        """The number of output frames, or 0 if the windows do not tile the input."""
        spare = frames + sum(self.padding(frames)) - self.kernel
        return 0 if spare < 0 or spare % self.stride else spare // self.stride + 1

    def middles(self, frames: int) -> slice:
        """The input frames on which the output frames are anchored."""
        first = self.kernel // 2 - self.padding(frames)[0]
        return slice(first, first + self.steps(frames) * self.stride, self.stride)

    def live_taps(self, frames: int) -> list[bool]:
        """Which taps meet a real frame in some window."""
        starts = [step * self.stride - self.padding(frames)[0] for step in range(self.steps(frames))]
        return [any(0 <= start + tap < frames for start in starts) for tap in range(self.kernel)]


class PSTConv(nn.Module):
    """Per tap, pools (mapped offset) * (mapped features) over a ball; then BatchNorm, ReLU and a linear map.

    Features are mapped once per point, before they are gathered, and no value is stored per neighbour.
    """

    def __init__(
        self,
        channels: tuple[int, int, int],
        window: Window,
        spatial_stride: int,
        radius: float,
        neighbors: int,
        combine: Combine,
        pool: Pool,
        norm_per_frame: bool,
    ) -> None:
        super().__init__()
        inputs, hidden, outputs = channels
        self.window, self.spatial_stride, self.radius, self.neighbors = (
            window,
            spatial_stride,
            radius,
            neighbors,
        )
        self.combine, self.pool, self.norm_per_frame = combine, pool, norm_per_frame
        bound = (inputs + 3) ** -0.5
        self.offset_map = nn.Parameter(torch.empty(hidden, 3).uniform_(-bound, bound))
        self.feature_map = nn.Linear(inputs, hidden, bias=False) if inputs else None
        if self.feature_map:
            nn.init.uniform_(self.feature_map.weight, -bound, bound)
        self.norm = nn.BatchNorm1d(window.kernel * hidden)
        self.mix = nn.Linear(window.kernel * hidden, outputs, bias=False)

    def query(self, points: Tensor) -> pointops.Tubes:
        """The tubes of (B, T, N, 3). After the first layer, each frame must be in farthest-point order."""
        frames, size = points.shape[1:3]
        kernel, stride, _ = self.window
        padding, anchors = self.window.padding(frames), None
        if self.feature_map:  # farthest point sampling of such a frame would return its first points
            anchors = points[:, self.window.middles(frames), : size // self.spatial_stride]
        return pointops.tube_query(
            points,
            self.radius,
            self.neighbors,
            spatial_stride=self.spatial_stride,
            kernel=kernel,
            stride=stride,
            padding=padding,
            anchors=anchors,
        )

    def forward(self, points: Tensor, features: Tensor | None) -> tuple[Tensor, Tensor]:
        """(B, T, N, 3) and (B, T, N, C) -> anchors (B, T', M, 3) and their features (B, T', M, C').

        The first layer has no feature map, and takes any features already mapped.
        """
        anchors, taps = self.taps(points, features)
        return anchors, self._mix(taps, self.window.live_taps(points.shape[1]))

    def taps(self, points: Tensor, features: Tensor | None) -> tuple[Tensor, Tensor]:
        """`forward` without its last step, the linear map `mix`."""
        tubes = self.query(points)
        mapped = self.feature_map(features) if self.feature_map else features
        taps = pointops.tube_aggregate(
            points, tubes, self.offset_map, mapped, combine=self.combine, pool=self.pool
        ).flatten(3)  # (B, T', M, kernel * hidden), oldest tap first
        if self.norm_per_frame and self.norm.training:
            return tubes.anchors, torch.stack([self._activate(frame) for frame in taps.unbind(1)], 1)
        return tubes.anchors, self._activate(taps)

    def _mix(self, taps: Tensor, live: list[bool]) -> Tensor:
        """A tap that meets only padding has the same value at every anchor, so it is mapped once."""
        if all(live):
            return self.mix(taps)
        parts = zip(taps.chunk(len(live), -1), self.mix.weight.chunk(len(live), 1), live, strict=True)
        return reduce(add, (F.linear(tap if real else tap[0, 0, 0], weight) for tap, weight, real in parts))

    def _activate(self, taps: Tensor) -> Tensor:
        # ReLU comes first: in place on a view, it would make autograd copy the whole gradient.
        return self.norm(taps.flatten(0, -2)).relu_().view(taps.shape)

    @torch.no_grad()
    def silence_unseen_taps(self, frames: int) -> None:
        """Zero the weights of taps that meet only padding in inputs of so many frames.

        Such a tap gets no gradient, and BatchNorm records a variance of zero for it. On a longer clip it
        would feed real data, magnified 300 times, to weights that were never trained. At zero it stays
        silent until fine-tuning gives it a use.
        """
        kernel = self.window.kernel
        for tap, live in enumerate(self.window.live_taps(frames)):
            if not live:
                self.mix.weight.chunk(kernel, 1)[tap].zero_()
                self.norm.bias.chunk(kernel)[tap].zero_()
