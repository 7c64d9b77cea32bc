"""What a decoder makes of a cloud at any masking ratio (ExpPoint-MAE, section VII)."""

from typing import NamedTuple

from torch import Tensor

import pointops

from ..methods.hybrid import Hybrid
from ..methods.mae import MAE
from ..methods.masking import MaskConfig, mask_patches
from .capture import observing


class Reconstruction(NamedTuple):
    seen: Tensor  # (B, visible patches, K, 3)
    hidden: Tensor  # (B, hidden patches, K, 3)
    predicted: Tensor  # as `hidden`
    error: Tensor  # (B,): the squared Chamfer distance, averaged over the hidden patches


def reconstruct(model: MAE | Hybrid, points: Tensor, ratio: float, seed: int = 0) -> Reconstruction:
    """Hide `ratio` of the patches of preprocessed clouds (B, N, 3). Higher ratios hide the same and more."""
    backbone, mask = model.encoder.backbone, MaskConfig(ratio)
    mask.hidden(backbone.config.num_patches, at_least=1)
    with observing(model, seed=seed):
        centers, offsets = backbone.patchify(points)
        masked = mask_patches(centers.cpu(), offsets.cpu(), mask)  # the same masks on every device
        centers, offsets, visible = masked.centers.to(points), masked.offsets.to(points), masked.visible
        tokens = backbone.encode_patches(centers[:, :visible], offsets[:, :visible], model.encoder.uses_cls)
        predicted = centers[:, visible:, None] + model.decoder(tokens.features, centers)
    seen, hidden = (centers[:, :, None] + offsets[..., :3]).tensor_split([visible], 1)
    errors = pointops.chamfer_distance(predicted.flatten(0, 1), hidden.flatten(0, 1), reduction="none")
    return Reconstruction(seen, hidden, predicted, errors.view(len(points), -1).mean(1))
