"""Does attention point at what a classifier needs? Remove those patches and see."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from ..classifier import Classifier
from ..encoder import Encoder, pool
from ..pretraining.masking import MaskConfig
from .attention import attention_maps
from .capture import observing

SHARES = (0.0, 0.25, 0.5, 0.625, 0.75, 0.875)


def faithfulness(
    model: Classifier[Encoder],
    batches: Iterable[tuple[Tensor, Tensor]],
    shares: Sequence[float] = SHARES,
    seed: int = 0,
) -> dict[str, Tensor]:
    """The accuracy after each of the `shares` of the patches is removed, on batches of raw clouds and labels.

    The result has one curve for each order of removal: "most attended", "random" and "least attended".
    Patches are ranked once, by their attention in the whole cloud averaged over the blocks.
    """
    encoder, backbone = model.encoder, model.encoder.backbone
    removed = [MaskConfig(share).hidden(backbone.config.num_patches) for share in shares]
    generator = torch.Generator().manual_seed(seed)
    hits: dict[str, Tensor] = {}
    count = 0
    with observing(model):
        for raw, labels in batches:
            points = encoder.preprocess(raw)
            centers, offsets = backbone.patchify(points)
            attention = attention_maps(encoder, points).per_patch().mean(1)
            chance = torch.rand(attention.shape, generator=generator).to(attention)
            clouds = torch.arange(len(raw), device=raw.device)[:, None]
            for name, keys in {
                "most attended": -attention,
                "random": chance,
                "least attended": attention,
            }.items():
                order, correct = keys.argsort(dim=1, stable=True), []
                for number in removed:
                    kept = clouds, order[:, number:]
                    tokens = backbone(centers[kept], offsets[kept], cls="cls" in encoder.pooling)
                    correct.append((model.head(pool(tokens, encoder.pooling)).argmax(1) == labels).sum())
                hits[name] = torch.stack(correct).cpu() + hits.get(name, 0)
            count += len(raw)
    if not count:
        raise ValueError("the faithfulness curve needs at least one cloud")
    return {name: total.double() / count for name, total in hits.items()}
