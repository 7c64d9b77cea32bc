"""MAE and MoCo together (ExpPoint-MAE, appendix A)."""

from typing import ClassVar

from torch import Tensor

from ...data import Batch
from ..backbones.point_transformer import PointTransformer
from ..encoder import Encoder
from ..registry import register
from ..task import Task
from .mae import Decoder, DecoderConfig, reconstruction_loss
from .masking import MaskConfig, mask_patches
from .moco import MoCo, MoCoConfig


@register("hybrid")
class Hybrid(MoCo):
    """One pass over the masked view serves both losses; the key comes from a second, whole view."""

    options: ClassVar = {"mask": MaskConfig, "decoder": DecoderConfig, "moco": MoCoConfig}
    capturable = True

    def __init__(
        self, encoder: Encoder[PointTransformer], mask: MaskConfig, decoder: DecoderConfig, moco: MoCoConfig
    ) -> None:
        super().__init__(encoder, mask, moco)
        mask.hidden(encoder.backbone.config.num_patches, at_least=1)
        self.decoder = Decoder(encoder.backbone.config, decoder)

    def loss(self, views: list[Batch]) -> dict[str, Tensor]:
        backbone = self.encoder.backbone
        masked = mask_patches(*backbone.patchify(views[0].joined()), self.mask)
        tokens = backbone.encode_patches(*masked.seen(), cls=True)
        reconstruction = reconstruction_loss(self.decoder(tokens.features, masked.centers), masked)
        contrast = self.contrast(tokens, views[1].joined())
        return contrast | {
            "loss": reconstruction + self.config.weight * contrast["loss"],
            "reconstruction": reconstruction,
            "contrastive": contrast["loss"],
        }

    def start_from(self, source: Task) -> None:
        super().start_from(source)
        self.decoder.start_from(source)
