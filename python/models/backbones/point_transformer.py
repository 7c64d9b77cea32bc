"""The encoder of Point-MAE and ExpPoint-MAE."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

import pointops
from pointops.compat.pointnet2_ext import furthest_point_sampling

from ..checks import check_range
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

    width: int = 384
    depth: int = 12
    heads: int = 6
    mlp_ratio: int = 4
    patch_width: int = 128
    num_patches: int = 64
    patch_size: int = 32
    drop_path: float = 0.1
    init: Literal["exppoint", "pointmae", "short"] = "exppoint"
    skip_origin: bool = False

    def __post_init__(self) -> None:
        check_range(self, 1, 8192, fields="width patch_width", group="model")
        check_range(self, 1, 128, fields="depth heads mlp_ratio", group="model")
        check_range(self, 2, 4096, fields="num_patches patch_size", group="model")
        check_range(self, 0, 0.99, fields="drop_path", group="model")
        if (4 + 2 * self.mlp_ratio) * self.width**2 * self.depth > MAX_PARAMETERS:
            raise ValueError(f"model.width, depth and mlp_ratio come to over {MAX_PARAMETERS:,} parameters")
        if self.width % self.heads:
            raise ValueError(f"model.width ({self.width}) must be a multiple of model.heads ({self.heads})")


class PointTransformer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config = config
        self.embedding = PatchEmbedding(config.patch_width, config.width)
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
        """Choose what gets gradients. Autograd skips the weight gradients of whatever does not."""
        self.requires_grad_(weights)
        self.cls_token.requires_grad_(cls)
        self.cls_position.requires_grad_(cls and self.config.init == "pointmae")

    def patchify(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """(B, N, 3) -> centres (B, G, 3) and each patch's offsets from its centre (B, G, K, 3)."""
        config = self.config
        if not config.skip_origin:
            patches = pointops.patchify(points, config.num_patches, config.patch_size)
            return patches.centers, patches.offsets
        centers = pointops.gather(points, furthest_point_sampling(points, config.num_patches))
        return centers, pointops.group(points, pointops.knn(centers, points, config.patch_size).idx, centers)

    def forward(self, centers: Tensor, offsets: Tensor, cls: bool = True) -> Tensor:
        """Any subset of G patches -> (B, G, width), or (B, 1 + G, width) with the CLS token first."""
        tokens, positions = self.embedding(offsets), self.transformer.position(centers)
        if cls:
            tokens = torch.cat([self.cls_token.expand(len(tokens), 1, -1), tokens], 1)
            positions = torch.cat([self.cls_position.expand(len(tokens), 1, -1), positions], 1)
        return self.transformer(tokens, positions)
