"""PSTNet as its paper states it: a loop over frames and taps, with a stored value for every neighbour.

It shares the parameters of a `PSTNet`, and searches and gathers with our kernels.
"""

import torch
import torch.nn.functional as F
from pointops.models import PSTNet
from pointops.models.backbones.pstconv import PSTConv
from torch import Tensor

import pointops


def plain_conv(layer: PSTConv, points: Tensor, features: Tensor | None) -> tuple[Tensor, Tensor]:
    frames, size = points.shape[1:3]
    half, (before, after) = layer.window.kernel // 2, layer.window.padding(frames)
    all_anchors, outputs = [], []
    for middle in range(half - before, frames + after - half, layer.window.stride):
        anchors = pointops.gather(
            points[:, middle], pointops.fps(points[:, middle], size // layer.spatial_stride)
        )
        taps = []
        for time in range(middle - half, middle + half + 1):
            if not 0 <= time < frames:
                taps.append(anchors.new_zeros(*anchors.shape[:2], len(layer.offset_map)))
                continue
            idx = pointops.ball_query(
                anchors, points[:, time], layer.radius, layer.neighbors, pad="first"
            ).idx
            values = F.linear(pointops.group(points[:, time], idx, anchors), layer.offset_map)  # (B, M, K, C)
            if features is not None and layer.feature_map is not None:
                mapped = layer.feature_map(pointops.gather(features[:, time], idx))
                values = values * mapped if layer.combine == "mul" else values + mapped
            # An empty ball's slots are all zeros, so it pools to zero.
            taps.append(values.max(2).values if layer.pool == "max" else values.sum(2))
        stacked = torch.cat(taps, -1)
        outputs.append(layer.mix(layer.norm(stacked.flatten(0, 1)).view_as(stacked).relu()))
        all_anchors.append(anchors)
    return torch.stack(all_anchors, 1), torch.stack(outputs, 1)


def plain_pstnet(network: PSTNet, points: Tensor) -> tuple[Tensor, Tensor]:
    points, features = plain_conv(network.convs[0], points, None)
    for layer in network.convs[1:]:
        points, features = plain_conv(layer, points, features.relu())
    return points, features
