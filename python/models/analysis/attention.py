"""Where a transformer's heads look (ExpPoint-MAE, sections V-A and V-B)."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

import pointops

from ..encoder import Encoder
from .capture import capture, observing


class AttentionMaps(NamedTuple):
    centers: Tensor  # (B, G, 3)
    weights: Tensor  # (B, layers, heads, T, T); T is G, or 1 + G with the CLS token first

    @property
    def has_cls(self) -> bool:
        return self.weights.shape[-1] > self.centers.shape[1]

    def per_patch(self) -> Tensor:
        """(B, layers, G): the CLS token's attention to each patch, averaged over the heads.

        What is missing from a sum of 1 went to the token itself. A model that has no use for a CLS token
        gives the attention that each patch receives, averaged over all patches.
        """
        weights = self.weights.mean(2)
        return weights[:, :, 0, 1:] if self.has_cls else weights.mean(2)

    def distance(self) -> Tensor:
        """(B, layers, heads): the distance between centres, weighted by attention, averaged over the queries.

        The CLS token has no position, so it is left out and each row is scaled to a sum of 1 again. A
        query that attends to nothing else has distance 0.
        """
        patches = self.centers.shape[1]
        weights = self.weights[..., -patches:, -patches:]
        distances = (self.centers[:, :, None] - self.centers[:, None]).norm(dim=-1)[:, None, None]
        totals = weights.sum(-1)
        return ((weights * distances).sum(-1) / totals.masked_fill(totals == 0, 1)).mean(-1)


def attention_maps(encoder: Encoder, points: Tensor) -> AttentionMaps:
    """The attention in every block, for preprocessed clouds (B, N, 3)."""
    backbone = encoder.backbone
    with observing(encoder), capture(backbone, "transformer.blocks.*.attn.weights") as captured:
        centers, offsets = backbone.patchify(points)
        backbone.encode_patches(centers, offsets, encoder.uses_cls)
    return AttentionMaps(centers, torch.stack(list(captured.values()), 1))


def attention_distance(encoder: Encoder, batches: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
    """The mean distance (layers, heads) over batches of raw clouds, and that of even attention, a scalar.

    Both are in the units of the preprocessed clouds.
    """
    total, even, count = torch.zeros(()), torch.zeros(()), 0
    for raw in batches:
        maps = attention_maps(encoder, encoder.preprocess(raw, random=False))
        total = total + maps.distance().sum(0).cpu()
        even = (
            even
            + AttentionMaps(maps.centers, torch.ones_like(maps.weights[:, :1, :1])).distance().sum().cpu()
        )
        count += len(raw)
    if not count:
        raise ValueError("the attention distance needs at least one cloud")
    return total / count, even / count


def spread_to_points(values: Tensor, centers: Tensor, points: Tensor) -> Tensor:
    """Values per patch (B, L, G) -> per point (B, L, N). Patches overlap, so the nearest centre decides."""
    nearest = pointops.knn(points[..., :3], centers, 1).idx[..., 0]
    return pointops.gather(values.mT, nearest).mT
