"""Raw clouds in, one feature vector per cloud out."""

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


class Encoder(nn.Module):
    """A backbone with its preprocessing. `dim` is the length of a feature vector."""

    def __init__(self, model: TransformerConfig, preprocess: PreprocessConfig, pooling: Pooling) -> None:
        super().__init__()
        if max(model.num_patches, model.patch_size) > preprocess.num_points:
            raise ValueError(
                f"model.num_patches ({model.num_patches}) and model.patch_size ({model.patch_size}) "
                f"must not exceed preprocess.num_points ({preprocess.num_points})"
            )
        self.preprocess = Preprocess(preprocess)
        self.backbone = PointTransformer(model)
        self.pooling = pooling
        self.dim = model.width * len(pooling.split("+"))

    def forward(self, raw: Tensor) -> Tensor:
        """(B, N, 3) in any unit, padded with NaN if ragged -> (B, dim)."""
        return self.encode(self.preprocess(raw))

    def encode(self, points: Tensor) -> Tensor:
        """As `forward`, for points that are already preprocessed."""
        tokens = self.backbone(*self.backbone.patchify(points), cls="cls" in self.pooling)
        return pool(tokens, self.pooling)
