"""Masked autoencoding (ExpPoint-MAE, section III-A)."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

import pointops

from ...data import Batch
from ...data.checks import bounded, check_bounds
from ..backbones.blocks import Transformer
from ..backbones.point_transformer import PointTransformer, TransformerConfig
from ..encoder import Encoder
from ..registry import register
from ..task import Method, Task
from .masking import MaskConfig, Masked, mask_patches


@dataclass
class DecoderConfig:
    """The decoder of MAE and the hybrid; it has the encoder's width and heads.

    Args:
        depth: Number of blocks.
    """

    depth: int = bounded(4, 1, 128, structural=True)

    def __post_init__(self) -> None:
        check_bounds(self, "decoder")


class Decoder(nn.Module):
    def __init__(self, model: TransformerConfig, config: DecoderConfig) -> None:
        super().__init__()
        self.mask_token = nn.Parameter(torch.zeros(model.width))
        self.transformer = Transformer(
            model.width, config.depth, model.heads, model.mlp_ratio, model.drop_path
        )
        self.to_points = nn.Linear(model.width, 3 * model.patch_size)
        if model.init == "short":
            self.transformer.sharpen_positions()
            # Start with points spread as widely as a patch's. Pulled in from far outside it, most of them
            # end in one clump, where Chamfer's loss no longer moves them.
            nn.init.normal_(self.to_points.weight, std=0.001)
            nn.init.normal_(self.to_points.bias, std=0.05)

    def forward(self, encoded: Tensor, centers: Tensor) -> Tensor:
        """V encoded patches (B, V, C) and all centres (B, G, 3) -> hidden offsets (B, G - V, K, 3)."""
        batch, visible, _ = encoded.shape
        tokens = torch.cat([encoded, self.mask_token.expand(batch, centers.shape[1] - visible, -1)], 1)
        decoded = self.transformer(tokens, self.transformer.position(centers), first=visible)
        return self.to_points(decoded).unflatten(-1, (-1, 3))

    def start_from(self, source: Task) -> None:
        """Take over the source's decoder, mask token included, if it has one."""
        if isinstance(decoder := getattr(source, "decoder", None), Decoder):
            if (size := decoder.to_points.out_features // 3) != (own := self.to_points.out_features // 3):
                raise ValueError(f"it has model.patch_size {size}, not {own}")
            self.load_state_dict(decoder.state_dict())


def reconstruction_loss(predicted: Tensor, masked: Masked) -> Tensor:
    """The squared Chamfer distance, averaged over the hidden patches."""
    target = masked.offsets[:, masked.visible :, :, :3].flatten(0, 1)
    return pointops.chamfer_distance(predicted.flatten(0, 1).to(target.dtype), target)


@register("mae")
class MAE(Method[PointTransformer]):
    options: ClassVar = {"mask": MaskConfig, "decoder": DecoderConfig}
    needs = PointTransformer
    capturable = True

    def __init__(self, encoder: Encoder[PointTransformer], mask: MaskConfig, decoder: DecoderConfig) -> None:
        super().__init__(encoder)
        mask.hidden(encoder.backbone.config.num_patches, at_least=1)
        encoder.backbone.set_trainable(weights=True, cls=False)
        self.mask = mask
        self.decoder = Decoder(encoder.backbone.config, decoder)

    def reconstruct(self, points: Tensor, mask: MaskConfig | None = None) -> tuple[Masked, Tensor]:
        """Preprocessed (B, N, 3) -> the patches, and the predicted offsets of the hidden ones."""
        backbone = self.encoder.backbone
        masked = mask_patches(*backbone.patchify(points), mask or self.mask)
        encoded = backbone.encode_patches(*masked.seen(), cls=False).features  # (B, V, C)
        return masked, self.decoder(encoded, masked.centers)

    def loss(self, views: list[Batch]) -> dict[str, Tensor]:
        masked, predicted = self.reconstruct(views[0].joined())
        return {"loss": reconstruction_loss(predicted, masked)}

    def start_from(self, source: Task) -> None:
        super().start_from(source)
        self.decoder.start_from(source)
