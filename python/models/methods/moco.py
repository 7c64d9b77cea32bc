"""Momentum contrast (ExpPoint-MAE, section VI)."""

import copy
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...data import Batch
from ...data.checks import STRUCTURAL, bounded, check_bounds
from ..backbones.backbone import Tokens, pool
from ..backbones.point_transformer import PointTransformer
from ..encoder import Encoder
from ..registry import register
from ..task import Method, Task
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

    queue: int = bounded(4096, 1, 2**20)
    momentum: float = bounded(0.999, 0, 1)
    temperature: float = bounded(0.07, 1e-4)
    dim: int = bounded(128, 2, 8192, structural=True)
    pooling: Literal["cls", "cls+max+mean"] = field(default="cls", metadata=STRUCTURAL)
    weight: float = bounded(0.01, 0)

    def __post_init__(self) -> None:
        check_bounds(self, "moco")


@dataclass
class QueryMaskConfig(MaskConfig):
    """What MoCo hides of the query's view. A ratio for reconstruction would not suit, so none is inherited.

    Args:
        ratio: Share of the patches that is hidden, rounded down.
    """

    ratio: float = bounded(0.0, 0, 1)


class Projector(nn.Module):
    """Tokens -> unit vectors (B, dim)."""

    def __init__(self, width: int, config: MoCoConfig) -> None:
        super().__init__()
        self.parts = config.pooling.split("+")
        pooled = width * len(self.parts)
        self.layers = nn.Sequential(nn.Linear(pooled, 512), nn.GELU(), nn.Linear(512, config.dim))

    def forward(self, tokens: Tokens) -> Tensor:
        return F.normalize(self.layers(pool(tokens, self.parts)).float())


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
        return self.projector(self.backbone(points, cls=True))

    @torch.no_grad()
    def follow(self, backbone: PointTransformer, projector: Projector, momentum: float) -> None:
        own = [*self.backbone.parameters(), *self.backbone.buffers(), *self.projector.parameters()]
        student = [*backbone.parameters(), *backbone.buffers(), *projector.parameters()]
        torch._foreach_lerp_(
            [tensor for tensor in own if tensor.is_floating_point()],
            [tensor for tensor in student if tensor.is_floating_point()],
            1 - momentum,
        )


@register("moco")
class MoCo(Method[PointTransformer]):
    options: ClassVar[dict[str, type]] = {"mask": QueryMaskConfig, "moco": MoCoConfig}
    defaults: ClassVar = {"augment.dropout": 0.875, "augment.rotate": "any", "augment.jitter": 0.01}
    needs, pooling, views = PointTransformer, "cls+max+mean", 2
    capturable = True
    queue: Tensor  # (queue, dim), newest first

    def __init__(self, encoder: Encoder[PointTransformer], mask: MaskConfig, config: MoCoConfig) -> None:
        super().__init__(encoder)
        mask.hidden(encoder.backbone.config.num_patches)
        self.mask, self.config = mask, config
        self.projector = Projector(encoder.backbone.config.width, config)
        self.key_encoder = KeyEncoder(encoder.backbone, self.projector)
        self.register_buffer("queue", F.normalize(torch.randn(config.queue, config.dim)))
        self.register_load_state_dict_pre_hook(_start_keys_if_absent)

    @classmethod
    def fit_to_data(cls, options: dict[str, Any], inputs: int, steps: int) -> dict[str, Any]:
        """A longer queue would hold a cloud's own earlier keys as negatives, and a slower key encoder would
        still be near its initial weights when the run ends."""
        return {
            "moco.queue": min(options["moco"]["queue"], inputs // 2),
            "moco.momentum": min(options["moco"]["momentum"], max(0.5, 1 - 10 / steps)),
        }

    def facts(self) -> list[str]:
        return [f"queue {self.config.queue}, momentum {self.config.momentum:.4g}"]

    def loss(self, views: list[Batch]) -> dict[str, Tensor]:
        backbone = self.encoder.backbone
        masked = mask_patches(*backbone.patchify(views[0].joined()), self.mask)
        return self.contrast(backbone.encode_patches(*masked.seen(), cls=True), views[1].joined())

    def contrast(self, tokens: Tokens, other_view: Tensor) -> dict[str, Tensor]:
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
            self.key_encoder.backbone.start_from(source.key_encoder.backbone)
            self.key_encoder.projector.load_state_dict(source.key_encoder.projector.state_dict())
            self._enqueue(source.queue)
        else:
            self.key_encoder = KeyEncoder(self.encoder.backbone, self.projector)

    def _enqueue(self, keys: Tensor) -> None:
        self.queue.copy_(torch.cat([keys, self.queue])[: len(self.queue)])


def _start_keys_if_absent(method: MoCo, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """To stay small, the packaged run has no queue and no key encoder. They start as in a new run."""
    if weights.keys().isdisjoint([f"{prefix}queue", f"{prefix}key_encoder.backbone.cls_token"]):
        weights[f"{prefix}queue"] = method.queue
        for name in method.key_encoder.state_dict():
            student = f"encoder.{name}" if name.startswith("backbone.") else name
            weights[f"{prefix}key_encoder.{name}"] = weights[prefix + student]
