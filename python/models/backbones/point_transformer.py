"""The encoder of Point-MAE and ExpPoint-MAE."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

import pointops
from pointops._released_fps import released_fps

from ...data.checks import bounded, check_bounds
from ..registry import register
from .backbone import Backbone, Tokens
from .blocks import Transformer
from .patch_embedding import PatchEmbedding

MAX_PARAMETERS = 2_000_000_000


@dataclass
class TransformerConfig:
    """The backbone; the defaults are the paper's size.

    Args:
        width: Channels of a token.
        depth: Number of blocks.
        heads: Attention heads per block.
        mlp_ratio: Hidden channels of a block's MLP, as a multiple of the width.
        patch_width: Channels of the patch embedding's first layer; later ones have 2 and 4 times as many.
        num_patches: Patches per cloud.
        patch_size: Points per patch.
        drop_path: Probability of skipping a branch of the last block; it rises linearly from 0.
        init: Initial weights: ExpPoint-MAE's, Point-MAE's (whose CLS token also learns a position), or
            ours for short runs.
        skip_origin: Never centre a patch within 0.0316 of the origin, as imported weights expect.
    """

    width: int = bounded(384, 1, 8192, structural=True)
    depth: int = bounded(12, 1, 128, structural=True)
    heads: int = bounded(6, 1, 128, structural=True)
    mlp_ratio: int = bounded(4, 1, 128, structural=True)
    patch_width: int = bounded(128, 1, 8192, structural=True)
    num_patches: int = bounded(64, 2, 4096)
    patch_size: int = bounded(32, 2, 4096)
    drop_path: float = bounded(0.1, 0, 0.99)
    init: Literal["exppoint", "pointmae", "short"] = "exppoint"
    skip_origin: bool = False

    def __post_init__(self) -> None:
        check_bounds(self, "model")
        if (4 + 2 * self.mlp_ratio) * self.width**2 * self.depth > MAX_PARAMETERS:
            raise ValueError(f"model.width, depth and mlp_ratio come to over {MAX_PARAMETERS:,} parameters")
        if self.width % self.heads:
            raise ValueError(f"model.width ({self.width}) must be a multiple of model.heads ({self.heads})")


@register("transformer")
class PointTransformer(Backbone):
    options: ClassVar = {"model": TransformerConfig}
    has_cls = True
    capturable = True
    config: TransformerConfig

    def __init__(self, config: TransformerConfig, channels: int = 0) -> None:
        super().__init__(config, channels)
        self.width = config.width
        self.embedding = PatchEmbedding(config.patch_width, config.width, channels)
        self.transformer = Transformer(
            config.width, config.depth, config.heads, config.mlp_ratio, config.drop_path
        )
        self.cls_token = nn.Parameter(torch.rand(config.width))
        self.cls_position = nn.Parameter(torch.zeros(config.width))
        if config.init == "short":
            self.transformer.sharpen_positions()
        elif config.init == "pointmae":
            for name, parameter in self.named_parameters():
                if parameter.ndim > 1 or name.startswith("cls_"):
                    nn.init.trunc_normal_(parameter, std=0.02)
                elif name.endswith("bias"):
                    nn.init.zeros_(parameter)
        self.set_trainable(weights=True, cls=True)

    def set_trainable(self, *, weights: bool, cls: bool) -> None:
        self.requires_grad_(weights)
        self.cls_token.requires_grad_(cls)
        self.cls_position.requires_grad_(cls and self.config.init == "pointmae")

    def patchify(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """(B, N, 3 + C) -> centres (B, G, 3), and each patch's offsets and channels (B, G, K, 3 + C)."""
        config, xyz = self.config, points[..., :3]
        if config.skip_origin:
            centers = pointops.gather(xyz, released_fps(xyz, config.num_patches))
            idx = pointops.knn(centers, xyz, config.patch_size).idx
            offsets = pointops.group(xyz, idx, centers)
        else:
            centers, offsets, idx = pointops.patchify(xyz, config.num_patches, config.patch_size)
        if self.channels:
            offsets = torch.cat([offsets, pointops.gather(points[..., 3:], idx)], -1)
        return centers, offsets

    def forward(self, points: Tensor, cls: bool = False) -> Tokens:
        return self.encode_patches(*self.patchify(points), cls=cls)

    def encode_patches(self, centers: Tensor, patches: Tensor, cls: bool) -> Tokens:
        """Any subset of the patches."""
        tokens, positions = self.embedding(patches), self.transformer.position(centers)
        if not cls:
            return Tokens(centers, self.transformer(tokens, positions))
        tokens = torch.cat([self.cls_token.expand(tokens.shape[0], 1, -1), tokens], 1)
        positions = torch.cat([self.cls_position.expand(tokens.shape[0], 1, -1), positions], 1)
        encoded = self.transformer(tokens, positions)
        return Tokens(centers, encoded[:, 1:], encoded[:, 0])

    def named_layers(self) -> dict[str, str]:
        blocks = {f"block {i + 1}": f"transformer.blocks.{i}" for i in range(self.config.depth)}
        return {"position": "transformer.position", "embedding": "embedding", **blocks}

    def layer_tokens(self, output: Tensor) -> Tensor:
        return output[:, -self.config.num_patches :]

    def check_size(self, frames: int, points: int) -> None:
        config = self.config
        if max(config.num_patches, config.patch_size) > points:
            raise ValueError(
                f"model.num_patches ({config.num_patches}) and model.patch_size ({config.patch_size}) "
                f"must not exceed preprocess.num_points ({points})"
            )

    @classmethod
    def first_blocks(cls, options: dict[str, Any], count: int) -> dict[str, Any]:
        if count > options["depth"]:
            raise ValueError(f"blocks must be between 1 and {options['depth']}, got {count}")
        return options | {"depth": count}
