"""Masked autoencoding (ExpPoint-MAE, section III-A)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

import pointops

from ..backbones.blocks import Transformer
from ..backbones.point_transformer import TransformerConfig
from ..checks import check_range
from ..encoder import Encoder
from ..task import Task
from .masking import MaskConfig, Masked, mask_patches


@dataclass
class DecoderConfig:
    """The decoder of MAE and the hybrid; it has the encoder's width and heads.

    Args:
        depth: Number of blocks.
    """

    depth: int = 4

    def __post_init__(self) -> None:
        check_range(self, 1, 128, fields="depth", group="decoder")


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
            self.load_state_dict(decoder.state_dict())


def reconstruction_loss(predicted: Tensor, masked: Masked) -> Tensor:
    """The squared Chamfer distance, averaged over the hidden patches."""
    target = masked.offsets[:, masked.visible :].flatten(0, 1)
    return pointops.chamfer_distance(predicted.flatten(0, 1).to(target.dtype), target)


class MAE(Task[Encoder]):
    def __init__(self, encoder: Encoder, mask: MaskConfig, decoder: DecoderConfig) -> None:
        super().__init__(encoder)
        mask.hidden(encoder.backbone.config.num_patches, at_least=1)
        encoder.backbone.set_trainable(weights=True, cls=False)
        self.mask = mask
        self.decoder = Decoder(encoder.backbone.config, decoder)

    def reconstruct(self, points: Tensor, mask: MaskConfig | None = None) -> tuple[Masked, Tensor]:
        """Preprocessed (B, N, 3) -> the patches, and the predicted offsets of the hidden ones."""
        backbone = self.encoder.backbone
        masked = mask_patches(*backbone.patchify(points), mask or self.mask)
        encoded = backbone(*masked.seen(), cls=False)  # (B, V, C)
        return masked, self.decoder(encoded, masked.centers)

    def loss(self, views: list[Tensor], labels: Tensor | None) -> dict[str, Tensor]:
        masked, predicted = self.reconstruct(views[0])
        return {"loss": reconstruction_loss(predicted, masked)}

    def start_from(self, source: Task) -> None:
        super().start_from(source)
        self.decoder.start_from(source)
