"""Raw clouds in, one feature vector per cloud out."""

from abc import ABC, abstractmethod
from typing import Literal

import torch
from torch import Tensor, nn

from .backbones.point_transformer import PointTransformer, TransformerConfig
from .preprocess import Preprocess, PreprocessConfig

Pooling = Literal["cls", "cls+max", "cls+max+mean", "max+mean"]


def pool(tokens: Tensor, pooling: Pooling) -> Tensor:
    """(B, T, C) -> (B, parts * C). The first token is CLS if `pooling` names it; the rest are patches."""
    patches = tokens[:, 1:] if "cls" in pooling else tokens
    parts = {"cls": lambda: tokens[:, 0], "max": lambda: patches.amax(1), "mean": lambda: patches.mean(1)}
    return torch.cat([parts[name]() for name in pooling.split("+")], 1)


class BaseEncoder(nn.Module, ABC):
    """A backbone with its preprocessing. `dim` is the length of a feature vector."""

    backbone: nn.Module

    def __init__(self, preprocess: Preprocess, dim: int) -> None:
        super().__init__()
        self.preprocess, self.dim = preprocess, dim

    def forward(self, raw: Tensor) -> Tensor:
        """Clouds (B, N, 3) or clips (B, T, N, 3), in any unit and padded with NaN if ragged -> (B, dim)."""
        return self.encode(self.preprocess(raw))

    @abstractmethod
    def encode(self, points: Tensor) -> Tensor:
        """As `forward`, for points that are already preprocessed."""

    @abstractmethod
    def freeze(self, frozen: bool) -> None:
        """Choose whether the backbone trains under a head."""


class Encoder(BaseEncoder):
    """The transformer, for static clouds."""

    backbone: PointTransformer

    def __init__(self, model: TransformerConfig, preprocess: PreprocessConfig, pooling: Pooling) -> None:
        super().__init__(Preprocess(preprocess), model.width * len(pooling.split("+")))
        if max(model.num_patches, model.patch_size) > preprocess.num_points:
            raise ValueError(
                f"model.num_patches ({model.num_patches}) and model.patch_size ({model.patch_size}) "
                f"must not exceed preprocess.num_points ({preprocess.num_points})"
            )
        self.backbone, self.pooling = PointTransformer(model), pooling

    def encode(self, points: Tensor) -> Tensor:
        tokens = self.backbone(*self.backbone.patchify(points), cls="cls" in self.pooling)
        return pool(tokens, self.pooling)

    def freeze(self, frozen: bool) -> None:
        """The CLS token trains either way."""
        self.backbone.set_trainable(weights=not frozen, cls="cls" in self.pooling)
