"""MAE and MoCo together (ExpPoint-MAE, appendix A)."""

from torch import Tensor

from ..encoder import Encoder
from ..task import Task
from .mae import Decoder, DecoderConfig, reconstruction_loss
from .masking import MaskConfig, mask_patches
from .moco import MoCo, MoCoConfig


class Hybrid(MoCo):
    """One pass over the masked view serves both losses; the key comes from a second, whole view."""

    def __init__(self, encoder: Encoder, mask: MaskConfig, decoder: DecoderConfig, moco: MoCoConfig) -> None:
        super().__init__(encoder, mask, moco)
        mask.hidden(encoder.backbone.config.num_patches, at_least=1)
        self.decoder = Decoder(encoder.backbone.config, decoder)

    def loss(self, views: list[Tensor], labels: Tensor | None) -> dict[str, Tensor]:
        backbone = self.encoder.backbone
        masked = mask_patches(*backbone.patchify(views[0]), self.mask)
        tokens = backbone(*masked.seen())  # (B, 1 + V, C)
        reconstruction = reconstruction_loss(self.decoder(tokens[:, 1:], masked.centers), masked)
        contrast = self.contrast(tokens, views[1])
        return contrast | {
            "loss": reconstruction + self.config.weight * contrast["loss"],
            "reconstruction": reconstruction,
            "contrastive": contrast["loss"],
        }

    def start_from(self, source: Task) -> None:
        super().start_from(source)
        self.decoder.start_from(source)
