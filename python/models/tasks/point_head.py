"""The head that gives every point a class, from the backbone's tokens and the points around it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import pointops

from ..backbones.linear import TokenLinear
from ..backbones.patch_embedding import max_over_points

NEAREST_TOKENS = 3
NEIGHBORS = 16
STRIDES = (1, 8)  # a neighbourhood is taken among all context points, and a wider one among every eighth

# Lengths are in radii of the input, so none depends on the data's unit.
FINE_LENGTH = 0.01  # lengths are kept linear below this, and logarithmic above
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


class Neighborhood(nn.Module):
    """A small PointNet on each query's nearest points among every `stride`-th of the context."""

    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.lift = TokenLinear(3 + channels, width // 2)
        self.out = TokenLinear(width // 2, width, bias=False)
        self.norm = nn.BatchNorm1d(width)

    def forward(self, context: Tensor, xyz: Tensor) -> Tensor:
        """(B, P, 3 + C) and (B, Q, 3) -> (B, Q, width)."""
        # Absent rows let a context of any size have enough slots.
        subset = F.pad(context[:, :: self.stride], (0, 0, 0, NEIGHBORS), value=torch.nan)
        points, channels = subset[..., :3].contiguous(), subset[..., 3:]
        idx = pointops.knn(xyz, points, NEIGHBORS).idx
        gain = 30 * self.stride**-0.5
        x = pointops.group(points * gain, idx, xyz * gain, channels).flatten(0, 1)  # (B Q, K, 3 + C)
        x = max_over_points(self.out(self.lift(x).relu_()))
        return self.norm(x).unflatten(0, xyz.shape[:2])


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
        offsets = pointops.group(positions, idx, xyz).flatten(1, 2) * 5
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
        local_width = hidden // 4
        own_width = channels + (1 + 2 * PLAN_LEVELS if scene else 3)
        self.tokens = NearestTokens(token_width, hidden // 2)
        self.neighborhoods = nn.ModuleList(Neighborhood(channels, local_width, stride) for stride in STRIDES)
        self.own = Layer(own_width, hidden // 2)
        self.mlp = nn.Sequential(
            Layer(2 * (hidden // 2) + len(STRIDES) * local_width, hidden),
            Layer(hidden, hidden // 2),
            TokenLinear(hidden // 2, classes),
        )

    def forward(self, positions: Tensor, features: Tensor, context: Tensor, queries: Tensor) -> Tensor:
        """Logits (B, Q, classes).

        Args:
            positions: (B, G, 3), where the backbone's tokens lie.
            features: (B, G, token_width), the tokens.
            context: (B, P, 3 + C), the input's points and channels; NaN rows are absent.
            queries: (B, Q, 3 + C), finite points to label, which need not be in the context.
        """
        xyz, own = queries[..., :3].contiguous(), queries
        if self.scene:  # where a point lies on the plan of its crop says nothing about it
            heights = torch.cat([xyz[..., 2:], relative_heights(context[..., :3], xyz)], -1)
            own = torch.cat([(heights / FINE_LENGTH).asinh(), queries[..., 3:]], -1)
        parts = [self.own(own), self.tokens(positions, features, xyz)]
        parts += [neighborhood(context, xyz) for neighborhood in self.neighborhoods]
        return self.mlp(torch.cat(parts, -1))
