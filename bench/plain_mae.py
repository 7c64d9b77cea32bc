"""ExpPoint-MAE's network layer by layer, as its paper describes it and under its checkpoints' names.

It is the baseline of the training benchmark, and the tests' oracle for our leaner formulation.
"""

from types import ModuleType

import torch
from torch import Tensor, nn


class PointEncoder(nn.Module):
    def __init__(self, hidden: int, width: int, bias: bool) -> None:
        super().__init__()

        def stage(inputs: int, middle: int, outputs: int) -> nn.Sequential:
            first = nn.Conv1d(inputs, middle, 1, bias=bias)
            return nn.Sequential(first, nn.BatchNorm1d(middle), nn.ReLU(True), nn.Conv1d(middle, outputs, 1))

        self.first_conv = stage(3, hidden, 2 * hidden)
        self.second_conv = stage(4 * hidden, 4 * hidden, width)

    def forward(self, offsets: Tensor) -> Tensor:
        x = self.first_conv(offsets.flatten(0, 1).transpose(1, 2))
        x = torch.cat([x.max(2, keepdim=True).values.expand_as(x), x], 1)
        return self.second_conv(x).max(2).values.unflatten(0, offsets.shape[:2])


class Block(nn.Module):
    def __init__(self, width: int, heads: int, drop_path: float) -> None:
        super().__init__()
        self.heads, self.drop_path = heads, drop_path
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = nn.ModuleDict(
            {"qkv": nn.Linear(width, 3 * width, False), "proj": nn.Linear(width, width)}
        )
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)})

    def forward(self, x: Tensor) -> Tensor:
        batch, tokens, width = x.shape
        qkv = self.attn["qkv"](self.norm1(x)).reshape(batch, tokens, 3, self.heads, width // self.heads)
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        weights = (q @ k.transpose(2, 3) * (width // self.heads) ** -0.5).softmax(-1)
        x = x + self.drop(self.attn["proj"]((weights @ v).transpose(1, 2).reshape(batch, tokens, width)))
        return x + self.drop(self.mlp["fc2"](nn.functional.gelu(self.mlp["fc1"](self.norm2(x)))))

    def drop(self, branch: Tensor) -> Tensor:
        if not self.training or self.drop_path == 0:
            return branch
        keep = 1 - self.drop_path
        return branch * branch.new_empty(len(branch), 1, 1).bernoulli_(keep).div_(keep)


class Blocks(nn.Module):
    def __init__(self, width: int, depth: int, heads: int, drop_path: float) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            Block(width, heads, drop_path * i / max(1, depth - 1)) for i in range(depth)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, positions: Tensor) -> Tensor:
        for block in self.blocks:
            x = block(x + positions)
        return self.norm(x)


class Stack(nn.Module):
    """The decoder, or with a `point_encoder` the encoder."""

    def __init__(self, blocks: Blocks, width: int, point_encoder: PointEncoder | None = None) -> None:
        super().__init__()
        self.point_encoder, self.blocks = point_encoder, blocks
        self.pos_embedding = nn.Sequential(nn.Linear(3, 128), nn.GELU(), nn.Linear(128, width))

    def forward(self, x: Tensor, centers: Tensor) -> Tensor:
        return self.blocks(self.point_encoder(x) if self.point_encoder else x, self.pos_embedding(centers))


class PlainMAE(nn.Module):
    """`bias` adds Point-MAE's biases in front of BatchNorm."""

    def __init__(
        self,
        width: int = 384,
        depths: tuple[int, int] = (12, 4),
        heads: int = 6,
        hidden: int = 128,
        patch_size: int = 32,
        drop_path: float = 0.1,
        bias: bool = False,
    ) -> None:
        super().__init__()
        encoder, decoder = (Blocks(width, depth, heads, drop_path) for depth in depths)
        self.MAE_encoder = Stack(encoder, width, PointEncoder(hidden, width, bias))
        self.MAE_decoder = Stack(decoder, width)
        self.mask_token = nn.Parameter(torch.zeros(1, 1, width))
        self.increase_dim = nn.Conv1d(width, 3 * patch_size, 1)

    def forward(self, centers: Tensor, offsets: Tensor, hidden: Tensor, ops: ModuleType) -> Tensor:
        """The loss when the patches marked in `hidden` (B, G) are masked. `ops` supplies Chamfer."""
        batch, patches, size, _ = offsets.shape
        seen_centers, hidden_centers = (centers[part].view(batch, -1, 3) for part in (~hidden, hidden))
        encoded = self.MAE_encoder(offsets[~hidden].view(batch, -1, size, 3), seen_centers)
        visible = encoded.shape[1]
        tokens = torch.cat([encoded, self.mask_token.expand(batch, patches - visible, -1)], 1)
        decoded = self.MAE_decoder(tokens, torch.cat([seen_centers, hidden_centers], 1))[:, visible:]
        predicted = self.increase_dim(decoded.transpose(1, 2)).transpose(1, 2).reshape(-1, size, 3)
        return ops.chamfer_distance(predicted.to(offsets.dtype), offsets[hidden])
