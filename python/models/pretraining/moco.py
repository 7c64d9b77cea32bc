"""Momentum contrast (ExpPoint-MAE, section VI)."""

import copy
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..backbones.point_transformer import PointTransformer
from ..checks import check_range
from ..encoder import Encoder, pool
from ..task import Task
from .masking import MaskConfig, mask_patches


@dataclass
class MoCoConfig:
    """The contrastive part of MoCo and the hybrid.

    Args:
        queue: Number of past keys that serve as negatives.
        momentum: Share of its own weights that the key encoder keeps at each step.
        temperature: Divisor of the cosine similarities.
        dim: Length of a query or key.
        pooling: The tokens that are projected to a query or key.
        weight: Factor of the contrastive loss in the hybrid.
    """

    queue: int = 4096
    momentum: float = 0.999
    temperature: float = 0.07
    dim: int = 128
    pooling: Literal["cls", "cls+max+mean"] = "cls"
    weight: float = 0.01

    def __post_init__(self) -> None:
        check_range(self, 1, 2**20, fields="queue", group="moco")
        check_range(self, 2, 8192, fields="dim", group="moco")
        check_range(self, 0, 1, fields="momentum", group="moco")
        check_range(self, 1e-4, fields="temperature", group="moco")
        check_range(self, 0, fields="weight", group="moco")


class Projector(nn.Module):
    """Tokens (B, 1 + G, C) -> unit vectors (B, dim)."""

    def __init__(self, width: int, config: MoCoConfig) -> None:
        super().__init__()
        self.pooling = config.pooling
        pooled = width * len(config.pooling.split("+"))
        self.layers = nn.Sequential(nn.Linear(pooled, 512), nn.GELU(), nn.Linear(512, config.dim))

    def forward(self, tokens: Tensor) -> Tensor:
        return F.normalize(self.layers(pool(tokens, self.pooling)).float())


class KeyEncoder(nn.Module):
    """A copy of backbone and projector that never leaves evaluation mode.

    Its BatchNorm uses running statistics, averaged from the student's like the weights. A key therefore
    depends on its own cloud alone, and batch statistics cannot tell a query which key is its partner.
    """

    def __init__(self, backbone: PointTransformer, projector: Projector) -> None:
        super().__init__()
        self.backbone, self.projector = copy.deepcopy(backbone), copy.deepcopy(projector)
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "KeyEncoder":
        return super().train(False)

    @torch.no_grad()
    def forward(self, points: Tensor) -> Tensor:
        return self.projector(self.backbone(*self.backbone.patchify(points)))

    @torch.no_grad()
    def follow(self, backbone: PointTransformer, projector: Projector, momentum: float) -> None:
        own = [*self.backbone.state_dict().values(), *self.projector.state_dict().values()]
        student = [*backbone.state_dict().values(), *projector.state_dict().values()]
        torch._foreach_lerp_(
            [tensor for tensor in own if tensor.is_floating_point()],
            [tensor for tensor in student if tensor.is_floating_point()],
            1 - momentum,
        )


class MoCo(Task[Encoder]):
    views = 2
    queue: Tensor  # (queue, dim), newest first

    def __init__(self, encoder: Encoder, mask: MaskConfig, config: MoCoConfig) -> None:
        super().__init__(encoder)
        mask.hidden(encoder.backbone.config.num_patches)
        self.mask, self.config = mask, config
        self.projector = Projector(encoder.backbone.config.width, config)
        self.key_encoder = KeyEncoder(encoder.backbone, self.projector)
        self.register_buffer("queue", F.normalize(torch.randn(config.queue, config.dim)))

    def loss(self, views: list[Tensor], labels: Tensor | None) -> dict[str, Tensor]:
        backbone = self.encoder.backbone
        masked = mask_patches(*backbone.patchify(views[0]), self.mask)
        return self.contrast(backbone(*masked.seen()), views[1])

    def contrast(self, tokens: Tensor, other_view: Tensor) -> dict[str, Tensor]:
        """InfoNCE between the student's tokens and the other view. "spread" falls from 1 to 0 on collapse."""
        queries, keys = self.projector(tokens), self.key_encoder(other_view)  # (B, dim) each
        with torch.autocast(queries.device.type, enabled=False):  # the temperature magnifies rounding
            similarity = torch.cat([(queries * keys).sum(1, keepdim=True), queries @ self.queue.T], 1)
        loss = -(similarity / self.config.temperature).log_softmax(1)[:, 0].mean()
        return {"loss": loss, "spread": queries.detach().var(0).sum().sqrt(), "keys": keys}

    def after_step(self, samples: dict[str, Tensor]) -> None:
        self.key_encoder.follow(self.encoder.backbone, self.projector, self.config.momentum)
        self._enqueue(samples["keys"])

    def start_from(self, source: Task) -> None:
        super().start_from(source)
        if isinstance(source, MoCo):
            self.projector.load_state_dict(source.projector.state_dict())
            self.key_encoder.load_state_dict(source.key_encoder.state_dict())
            self._enqueue(source.queue)
        else:
            self.key_encoder = KeyEncoder(self.encoder.backbone, self.projector)

    def _enqueue(self, keys: Tensor) -> None:
        self.queue.copy_(torch.cat([keys, self.queue])[: len(self.queue)])
