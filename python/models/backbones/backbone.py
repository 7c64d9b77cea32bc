"""What every backbone is."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn

import pointops

Pooling = Literal["cls", "max", "mean", "cls+max", "cls+mean", "max+mean", "cls+max+mean"]


class Tokens(NamedTuple):
    """A backbone's output. For videos, positions and features have an axis of frames after the first."""

    positions: Tensor  # (B, G, 3)
    features: Tensor  # (B, G, width)
    cls: Tensor | None = None  # (B, width): a token for the whole input


class Backbone(nn.Module, ABC):
    """A network that turns preprocessed points into tokens. It is built as `Backbone(config, channels)`.

    Attributes:
        options: The name of its one group of options, and their dataclass.
        takes: Clouds (B, N, 3 + channels), or clips of videos (B, T, N, 3 + channels).
        has_cls: Whether it can give a CLS token.
        capturable: Whether a CUDA graph may replay `forward`, on the terms of `Task.capturable`.
        width: The length of a token.
    """

    role: ClassVar[str] = "backbone"
    options: ClassVar[dict[str, type]]
    takes: ClassVar[Literal["clouds", "videos"]] = "clouds"
    has_cls: ClassVar[bool] = False
    capturable: ClassVar[bool] = False
    width: int

    def __init__(self, config: Any, channels: int = 0) -> None:
        super().__init__()
        self.config, self.channels = config, channels

    @abstractmethod
    def forward(self, points: Tensor, cls: bool = False) -> Tokens:
        """`cls` asks for a CLS token, and is true only if the backbone has one."""

    def named_layers(self) -> dict[str, str]:
        """The layers that analyses compare, first to last: a title, and a name as for `analysis.capture`."""
        return {"tokens": ":1"}  # the second part of its own output

    def layer_tokens(self, output: Tensor) -> Tensor:
        """A named layer's output without any CLS token."""
        return output

    def parts(self, pooling: Pooling) -> list[str]:
        return [part for part in pooling.split("+") if part != "cls" or self.has_cls] or ["max", "mean"]

    def pooled_width(self, pooling: Pooling) -> int:
        return self.width * len(self.parts(pooling))

    def pool(self, tokens: Tokens, pooling: Pooling) -> Tensor:
        """One vector per input, (B, pooled_width)."""
        return pool(tokens, self.parts(pooling))

    def forward_pooled(self, points: Tensor, pooling: Pooling) -> Tensor:
        """`pool` of `forward`, for which a backbone may know a shorter way."""
        return self.pool(self(points, "cls" in self.parts(pooling)), pooling)

    def spread(self, tokens: Tokens, points: Tensor) -> Tensor:
        """A feature for each of the points, from the tokens around it."""
        return pointops.interpolate(points, tokens.positions, tokens.features)

    def check_size(self, frames: int, points: int) -> None:
        """Raise if inputs of this size do not fit. A cloud is one frame."""

    def set_trainable(self, *, weights: bool, cls: bool) -> None:
        """Choose what gets gradients. Autograd skips the weight gradients of whatever does not."""
        self.requires_grad_(weights)

    def remarks(self, points: Tensor) -> list[str]:
        """What a user should hear at the start of a run, from a few preprocessed inputs."""
        return []

    @classmethod
    def first_blocks(cls, options: dict[str, Any], count: int) -> dict[str, Any]:
        """The options of a backbone that ends after so many blocks."""
        raise ValueError(f"blocks shortens a transformer, which {cls.__name__} is not")

    def start_from(self, source: "Backbone") -> None:
        """Take over a trained backbone's weights, of which a shorter one needs only some.

        A weight whose last axis runs over the channels gets zeros for those that the source lacks, so the
        function stays exactly what it was.
        """
        weights, added = source.state_dict(), self.channels - source.channels
        for name, own in self.state_dict().items():
            old = weights[name] if name in weights else own.new_zeros(*own.shape[:-1], 0)
            if old.shape != own.shape and added:
                old = torch.cat([old, old.new_zeros(*old.shape[:-1], added)], -1)
            if old.shape != own.shape:
                raise ValueError(f"its {name} has shape {tuple(old.shape)}, not {tuple(own.shape)}")
            own.copy_(old)


def pool(tokens: Tokens, parts: list[str]) -> Tensor:
    """The CLS token and the maximum and the mean over the tokens, as far as `parts` names them."""
    pooled = []
    for part in parts:
        if part == "cls":
            assert tokens.cls is not None
            pooled.append(tokens.cls)
        else:
            pooled.append(tokens.features.amax(1) if part == "max" else tokens.features.mean(1))
    return torch.cat(pooled, 1)
