"""Does attention point at what a classifier needs? Remove those patches and see."""

from collections.abc import Iterable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

import pointops

from ..backbones.backbone import Tokens
from ..backbones.point_transformer import PointTransformer
from ..methods.masking import MaskConfig
from ..tasks.classification import Classifier
from .attention import attention_maps
from .capture import observing
from .layers import transformer_inputs

SHARES = (0.0, 0.25, 0.5, 0.625, 0.75, 0.875)


def faithfulness(
    model: Classifier[PointTransformer],
    batches: Iterable[tuple[Tensor, Tensor]],
    shares: Sequence[float] = SHARES,
    seed: int = 0,
) -> dict[str, Tensor]:
    """The accuracy after each of the `shares` of the patches is removed, on batches of raw clouds and labels.

    The result has one curve for each order of removal: "most attended", "random" and "least attended".
    Patches are ranked once, by their attention in the whole cloud averaged over the blocks.
    """
    encoder, patches = model.encoder, model.encoder.backbone.config.num_patches
    removed = [MaskConfig(share).hidden(patches) for share in shares]

    def answers(embeddings: list[Tensor], keys: Tensor) -> Tensor:
        """(shares, B): the predicted classes when the patches with the lowest keys (B, G) are removed."""
        keys = F.pad(keys, (embeddings[0].shape[1] - patches, 0), value=torch.inf)  # the CLS token stays
        order, rows = keys.argsort(dim=1, stable=True), []
        for number in removed:
            kept = order[:, number:].sort(1).values
            tokens = encoder.backbone.transformer(*(pointops.gather(part, kept) for part in embeddings))
            left = Tokens(tokens[..., :0], tokens[:, number - patches :], tokens[:, 0])
            rows.append(model.head(encoder.backbone.pool(left, encoder.pooling)).argmax(1))
        return torch.stack(rows)

    hits: dict[str, Tensor] = {}
    count = 0
    with observing(model, seed=seed):
        for raw, labels in batches:
            points = encoder.preprocess(raw)
            embeddings = transformer_inputs(encoder, points)
            attention = attention_maps(encoder, points).per_patch().mean(1)
            chance = torch.rand(attention.shape).to(attention)
            orders = {"most attended": -attention, "random": chance, "least attended": attention}
            for name, keys in orders.items():
                hits[name] = (answers(embeddings, keys) == labels).sum(1).cpu() + hits.get(name, 0)
            count += len(raw)
    if not count:
        raise ValueError("the faithfulness curve needs at least one cloud")
    return {name: total.double() / count for name, total in hits.items()}
