"""The stack of transformer blocks that encoder and decoder share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .linear import TokenLinear


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = TokenLinear(width, 3 * width, bias=False)
        self.proj = TokenLinear(width, width)

    def forward(self, x: Tensor, first: int = 0) -> Tensor:
        """(B, T, C) -> (B, T - first, C): tokens from `first` on attend to all tokens."""
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        q = q[:, :, first:]
        if x.device.type == "cpu":
            # On sequences this short, torch's fused CPU kernel is no faster, and in bfloat16 far slower.
            mixed = (q * q.shape[-1] ** -0.5 @ k.mT).softmax(-1) @ v
        else:
            mixed = F.scaled_dot_product_attention(q, k, v)
        return self.proj(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    """A pre-norm block whose two branches are dropped per sample with probability `drop_path`."""

    def __init__(self, width: int, heads: int, mlp_ratio: int, drop_path: float) -> None:
        super().__init__()
        self.drop_path = drop_path
        self.norm1 = nn.LayerNorm(width)
        self.attn = Attention(width, heads)
        self.norm2 = nn.LayerNorm(width)
        self.fc1 = TokenLinear(width, mlp_ratio * width)
        self.fc2 = TokenLinear(mlp_ratio * width, width)

    def forward(self, x: Tensor, first: int = 0) -> Tensor:
        x = self._add(x[:, first:] if first else x, self.attn(self.norm1(x), first))
        return self._add(x, self.fc2(F.gelu(self.fc1(self.norm2(x)))))

    def _add(self, x: Tensor, branch: Tensor) -> Tensor:
        if not self.training or self.drop_path == 0:
            return x + branch
        kept = torch.rand(len(x), 1, 1, device=x.device) >= self.drop_path
        return torch.addcmul(x, branch, kept / (1 - self.drop_path))


class Transformer(nn.Module):
    """Blocks and a final norm, with a position embedding that is added before every block."""

    def __init__(self, width: int, depth: int, heads: int, mlp_ratio: int, drop_path: float) -> None:
        super().__init__()
        self.position = nn.Sequential(nn.Linear(3, 128), nn.GELU(), nn.Linear(128, width))
        rates = torch.linspace(0, drop_path, depth).tolist()
        self.blocks = nn.ModuleList(Block(width, heads, mlp_ratio, rate) for rate in rates)
        self.norm = nn.LayerNorm(width)

    @torch.no_grad()
    def sharpen_positions(self) -> None:
        """With default weights the position MLP is nearly linear on the unit sphere, and slow to change."""
        self.position.get_parameter("0.weight").mul_(4)
        self.position.get_parameter("0.bias").mul_(2)

    def forward(self, tokens: Tensor, positions: Tensor, first: int = 0) -> Tensor:
        """(B, T, C) twice -> (B, T - first, C). The last block skips the outputs before `first`."""
        for block in self.blocks:
            tokens = block(tokens + positions, first if block is self.blocks[-1] else 0)
        return self.norm(tokens)
