"""PointCMP's networks for masked tokens (section 3.2): one predicts their features, one their positions."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..backbones.blocks import Block


class _Block(Block):
    """P4Transformer's block, in which a GELU also follows the attention."""

    def forward(self, x: Tensor, first: int = 0) -> Tensor:
        x = x + F.gelu(self.attn(self.norm1(x)))
        return x + self.fc2(F.gelu(self.fc1(self.norm2(x))))


class Regressor(nn.Module):
    def __init__(self, dim: int, depth: int, heads: int) -> None:
        super().__init__()
        self.mask_token = nn.Parameter(nn.init.trunc_normal_(torch.empty(dim), std=0.02))
        self.position = nn.Linear(4, dim)
        self.blocks = nn.Sequential(*(_Block(dim, heads, mlp_ratio=2, drop_path=0) for _ in range(depth)))

    def forward(self, tokens: Tensor, positions: Tensor, hidden: Tensor) -> Tensor:
        """Tokens (B, L, N, C) at (B, L, N, 3), of which those in the mask `hidden` are unseen -> all anew."""
        segment = torch.arange(1, tokens.shape[1] + 1, device=tokens.device, dtype=positions.dtype)
        places = torch.cat([positions, segment[:, None, None].expand(*hidden.shape, 1)], -1)
        x = torch.where(hidden[..., None], self.mask_token, tokens) + self.position(places)
        return self.blocks(x.flatten(1, 2)).view(tokens.shape)


def _fold(inputs: int, width: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for size, next_size in pairwise((inputs, width, width, 3)):
        linear = nn.Linear(size, next_size)
        nn.init.xavier_uniform_(linear.weight, gain=2**0.5)
        nn.init.zeros_(linear.bias)
        layers += [linear, nn.ReLU()]
    return nn.Sequential(*layers[:-1])


class FoldingDecoder(nn.Module):
    def __init__(self, dim: int, width: int) -> None:
        super().__init__()
        self.first, self.second = _fold(dim, width), _fold(dim + 3, width)

    def forward(self, tokens: Tensor) -> Tensor:
        """Groups of predicted tokens (G, N, C) -> their positions (G, N, 3)."""
        tokens = tokens + tokens.mean(1, keepdim=True)
        return self.second(torch.cat([tokens, self.first(tokens)], -1))
