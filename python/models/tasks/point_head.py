"""The head that gives every point a class, from the backbone's tokens and the points around it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import pointops

from ..backbones.linear import TokenLinear
from ..backbones.patch_embedding import max_over_points

NEAREST_TOKENS = 3
NEIGHBORS = 16
ANCHOR_STRIDE = 8  # every eighth context point is an anchor, which describes its surroundings to others
ROUND_STRIDES = (1, 4)  # anchors hear from their nearest anchors, then from the nearest of every fourth

# Lengths are in radii of the input, so none depends on the data's unit.
FINE_LENGTH = 0.01  # lengths are kept linear below this, and logarithmic above
POINT_GAIN, ANCHOR_GAIN, TOKEN_GAIN = 30, 10, 5  # bring offsets to each kind of neighbour to about 1
PLAN_REACH = 1.5  # the plan grid covers this far from the middle; points beyond count to its rim
PLAN_CELLS = 64  # along each side of the finest grid
PLAN_LEVELS = 4  # each has cells twice as wide as the last


class Layer(nn.Module):
    """Linear, BatchNorm and ReLU on (B, T, C)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = TokenLinear(inputs, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = self.linear(x)
        return self.norm(x.flatten(0, 1)).relu_().view_as(x)


def nearest(xyz: Tensor, points: Tensor) -> Tensor:
    """(B, Q, NEIGHBORS) indices. Absent rows are added, so that a cloud of any size fills the slots."""
    return pointops.knn(xyz, F.pad(points, (0, 0, 0, NEIGHBORS), value=torch.nan), NEIGHBORS).idx


class Neighborhood(nn.Module):
    """A small PointNet on each query's nearest context points."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.lift = TokenLinear(3 + channels, width // 2)
        self.out = TokenLinear(width // 2, width, bias=False)
        self.norm = nn.BatchNorm1d(width)

    def forward(self, context: Tensor, xyz: Tensor) -> Tensor:
        """(B, P, 3 + C) and (B, Q, 3) -> (B, Q, width)."""
        points, channels = context[..., :3], context[..., 3:]
        x = pointops.group(points * POINT_GAIN, nearest(xyz, points), xyz * POINT_GAIN, channels)
        x = max_over_points(self.out(self.lift(x.flatten(0, 1)).relu_()))
        return self.norm(x).unflatten(0, xyz.shape[:2])


class NearestAnchors(nn.Module):
    """The maximum, over each query's nearest anchors, of a linear map of their features and offsets."""

    def __init__(self, width: int, stride: int = 1) -> None:
        super().__init__()
        self.stride, self.gain = stride, ANCHOR_GAIN * stride**-0.5
        self.linear = TokenLinear(width, width, bias=False)
        self.offset = nn.Parameter(0.3 * torch.randn(width, 3))
        self.norm = nn.BatchNorm1d(width)

    def forward(self, anchors: Tensor, features: Tensor, xyz: Tensor) -> Tensor:
        """(B, A, 3), (B, A, width) and (B, Q, 3) -> (B, Q, width)."""
        anchors, features = anchors[:, :: self.stride], self.linear(features[:, :: self.stride])
        idx = nearest(xyz, anchors)
        # As a video of one frame, the cloud is pooled without storing a value per neighbour.
        tubes = pointops.Tubes(xyz[:, None], idx[:, None, None], idx.new_zeros(1, 1))
        weight, values = self.offset * self.gain, features[:, None].to(self.offset.dtype)
        x = pointops.tube_aggregate(anchors[:, None], tubes, weight, values, combine="add", pool="max")
        return self.norm(x.flatten(0, 3).to(features.dtype)).unflatten(0, xyz.shape[:2])


class NearestTokens(nn.Module):
    """Each query's nearest tokens, each joined with its offset and the pooled token, weighed by distance."""

    def __init__(self, token_width: int, width: int) -> None:
        super().__init__()
        self.token = TokenLinear(token_width, width)
        self.pooled = nn.Linear(2 * token_width, width, bias=False)
        self.offset = TokenLinear(3, width, bias=False)

    def forward(self, positions: Tensor, features: Tensor, xyz: Tensor) -> Tensor:
        """(B, G, 3), (B, G, token_width) and (B, Q, 3) -> (B, Q, width)."""
        pooled = torch.cat([max_over_points(features), features.mean(1)], -1)
        tokens = self.token(features) + self.pooled(pooled)[:, None]
        idx, dist2 = pointops.knn(xyz, positions, NEAREST_TOKENS)
        offsets = pointops.group(positions, idx, xyz).flatten(1, 2) * TOKEN_GAIN
        x = (pointops.gather(tokens, idx.flatten(1)) + self.offset(offsets)).relu_()
        weights = F.normalize((dist2 + FINE_LENGTH**2).rsqrt(), p=1, dim=-1).to(x.dtype)
        return (x.unflatten(1, (-1, NEAREST_TOKENS)) * weights[..., None]).sum(2, dtype=x.dtype)


def plan_cell(xyz: Tensor, cells: int) -> Tensor:
    """(B, N, 3) -> (B, 2, N): each point's place in a flattened grid of cells x cells, twice."""
    place = ((xyz[..., :2].nan_to_num() / PLAN_REACH + 1) * (cells / 2)).clamp(0, cells - 1).long()
    return (place[..., 0] * cells + place[..., 1])[:, None].expand(-1, 2, -1)


def relative_heights(points: Tensor, xyz: Tensor) -> Tensor:
    """How far each query lies below the highest and above the lowest point in 3 x 3 plan cells around it.

    (B, P, 3) and (B, Q, 3) -> (B, Q, 2 PLAN_LEVELS). The lowest point stands in for the ground or floor.
    """

    def up_and_down(cloud: Tensor) -> Tensor:
        return torch.stack([cloud[..., 2], -cloud[..., 2]], 1)

    extremes = points.new_full((points.shape[0], 2, PLAN_CELLS**2), -torch.inf)
    signed = up_and_down(points).nan_to_num(nan=-torch.inf)
    extremes = extremes.scatter_reduce(2, plan_cell(points, PLAN_CELLS), signed, "amax")
    grid, own = extremes.unflatten(2, (PLAN_CELLS, PLAN_CELLS)), up_and_down(xyz)
    gaps = []
    for _ in range(PLAN_LEVELS):
        around = F.max_pool2d(grid, 3, stride=1, padding=1).flatten(2)
        gaps.append(around.gather(2, plan_cell(xyz, grid.shape[-1])) - own)
        grid = F.max_pool2d(grid, 2)
    return torch.cat(gaps, 1).clamp(min=0).mT  # a query may itself be the highest, or alone in its cells


class PointHead(nn.Module):
    """Labels any points of an input. In eval mode a query's logits do not depend on the other queries."""

    def __init__(self, token_width: int, channels: int, classes: int, hidden: int, scene: bool) -> None:
        super().__init__()
        self.scene = scene
        half, quarter = hidden // 2, hidden // 4
        self.tokens = NearestTokens(token_width, half)
        self.neighborhood = Neighborhood(channels, quarter)
        self.own = Layer(channels + (1 + 2 * PLAN_LEVELS if scene else 3), quarter)
        self.embed = Layer(2 * quarter, half)
        self.rounds = nn.ModuleList(NearestAnchors(half, stride) for stride in ROUND_STRIDES)
        self.updates = nn.ModuleList(Layer(half, half) for _ in ROUND_STRIDES)
        self.anchors = NearestAnchors(half)
        self.mlp = nn.Sequential(Layer(3 * half, hidden), Layer(hidden, half), TokenLinear(half, classes))

    def describe(self, context: Tensor, points: Tensor) -> Tensor:
        """Finite points (B, N, 3 + C) -> (B, N, hidden / 2), from themselves and what lies next to them."""
        xyz = points[..., :3].contiguous()
        if self.scene:  # where a point lies on the plan of its crop says nothing about it
            heights = torch.cat([xyz[..., 2:], relative_heights(context[..., :3], xyz)], -1)
            points = torch.cat([(heights / FINE_LENGTH).asinh(), points[..., 3:]], -1)
        return self.embed(torch.cat([self.own(points), self.neighborhood(context, xyz)], -1))

    def forward(self, positions: Tensor, features: Tensor, context: Tensor, queries: Tensor) -> Tensor:
        """Logits (B, Q, classes).

        Args:
            positions: (B, G, 3), where the backbone's tokens lie.
            features: (B, G, token_width), the tokens.
            context: (B, P, 3 + C), the input's points and channels; NaN rows are absent.
            queries: (B, Q, 3 + C), finite points to label, which need not be in the context.
        """
        anchors = context[:, ::ANCHOR_STRIDE]
        described = self.describe(context, torch.cat([anchors.nan_to_num(), queries], 1))
        known, own = described.split([anchors.shape[1], queries.shape[1]], 1)
        places, xyz = anchors[..., :3].contiguous(), queries[..., :3].contiguous()
        for listen, update in zip(self.rounds, self.updates, strict=True):
            known = known + update(known + listen(places, known, places))
        parts = [own, self.anchors(places, known, xyz), self.tokens(positions, features, xyz)]
        return self.mlp(torch.cat(parts, -1))
