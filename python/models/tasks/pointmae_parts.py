"""Point-MAE's head for part segmentation."""

import torch
from torch import Tensor, nn

import pointops

from ...data import Batch
from ..backbones.point_transformer import PointTransformer
from ..description import Description
from ..registry import register
from .segmentation import Answer, Segmenter

CATEGORY_WIDTH = 64


def _layer(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU()]


class PartHead(nn.Module):
    def __init__(self, width: int, channels: int, categories: int, classes: int) -> None:
        super().__init__()
        self.category = nn.Sequential(
            nn.Linear(categories, CATEGORY_WIDTH, bias=False),
            nn.BatchNorm1d(CATEGORY_WIDTH),
            nn.LeakyReLU(0.2),
        )
        self.local = nn.Sequential(*_layer(3 + channels + 3 * width, 4 * width), *_layer(4 * width, 1024))
        self.layers = nn.Sequential(
            *_layer(1024 + 6 * width + CATEGORY_WIDTH, 512),
            nn.Dropout(0.5),
            *_layer(512, 256),
            nn.Linear(256, classes),
        )

    def forward(self, centers: Tensor, features: Tensor, category: Tensor, queries: Tensor) -> Tensor:
        """Tokens (B, G, 3 width), one-hot categories and points (B, Q, 3 + C) -> logits (B, Q, classes)."""
        nearby = pointops.interpolate(queries[..., :3], centers, features, power=2)
        local = self.local(torch.cat([queries, nearby], -1).flatten(0, 1)).unflatten(0, queries.shape[:2])
        whole = torch.cat([features.amax(1), features.mean(1), self.category(category)], 1)
        joined = torch.cat([local, whole[:, None].expand(-1, queries.shape[1], -1)], -1)
        return self.layers(joined.flatten(0, 1)).unflatten(0, queries.shape[:2])


@register("pointmae_segmenter")
class PointMAESegmenter(Segmenter[PointTransformer]):
    """It reads the blocks at a third, two thirds and the end of the backbone, and each shape's category."""

    needs = PointTransformer
    capturable = True

    def make_head(self, description: Description) -> nn.Module:
        if not self.categories:
            raise ValueError(
                "Point-MAE's head needs objects in categories that share no part, as in ShapeNetPart"
            )
        backbone = self.encoder.backbone
        return PartHead(backbone.width, backbone.channels, len(self.categories), len(self.classes))

    def read_input(self, points: Tensor, context: Batch) -> Answer:
        labels, count = context.labels, len(self.categories)
        if labels is not None and not self.training and torch.compiler.is_compiling():
            labels = labels.masked_fill(labels < 0, count)  # a graph cannot raise, but it checks its indices
        elif labels is None or (not self.training and (labels < 0).any()):
            raise ValueError(f"this model needs each shape's category, one of {', '.join(self.categories)}")
        backbone = self.encoder.backbone
        centers, offsets = backbone.patchify(points)
        tokens, positions = backbone.embedding(offsets), backbone.transformer.position(centers)
        outputs = []
        for block in backbone.transformer.blocks:
            outputs.append(tokens := block(tokens + positions))
        ends = [-(-len(outputs) * third // 3) - 1 for third in (1, 2, 3)]
        features = torch.cat([backbone.transformer.norm(outputs[end]) for end in ends], -1)
        category = torch.eye(count, dtype=centers.dtype, device=centers.device)[labels]
        return lambda queries: self.head(centers, features, category, queries)
