"""Whether a contender's answer is as good as pointops'. Peers break ties and round in their own ways."""

import torch
from torch import Tensor

import pointops

from .clouds import Clouds


def close(actual: Tensor, expected: Tensor) -> bool:
    """Nearly all elements match; a tie broken differently changes a few."""
    if actual.shape != expected.shape:
        return False
    if expected.numel() == 0:
        return True
    actual, expected = (torch.where(tensor.isfinite(), tensor, 0) for tensor in (actual, expected))
    matches = torch.isclose(actual, expected, rtol=1e-3, atol=1e-3 * expected.abs().mean().item())
    return matches.float().mean().item() >= 0.99


def covers(clouds: Clouds, samples: Tensor) -> bool:
    """The samples leave gaps no wider than pointops' do. One tie or another start changes all later picks."""

    def widest_gap(centers: Tensor) -> float:
        dist2 = pointops.knn(clouds.points, centers, 1).dist2[..., 0]
        return (dist2 * clouds.mask).amax(-1).sqrt().mean().item()

    ours = pointops.fps(clouds.points, samples.shape[1], lengths=clouds.lengths)
    return widest_gap(samples) <= 1.1 * widest_gap(pointops.gather(clouds.points, ours))


def _dist2(query: Tensor, points: Tensor, idx: Tensor) -> Tensor:
    return pointops.group(points, idx, query).square().sum(-1)


def nearest(queries: Clouds, clouds: Clouds, idx: Tensor) -> bool:
    """The neighbours are as near as pointops', on a sample of the queries."""
    step = queries.size // 20_000 + 1
    query, mask = queries.points[:, ::step], queries.mask[:, ::step]
    ours = pointops.knn(query, clouds.points, idx.shape[-1], lengths=clouds.lengths).dist2
    return close(_dist2(query, clouds.points, idx[:, ::step]).sort().values[mask], ours[mask])


def in_ball(queries: Clouds, clouds: Clouds, radius: float, idx: Tensor) -> bool:
    """Every ball holds as many distinct points as pointops', all inside it. Peers choose other members."""

    ours = pointops.ball_query(
        queries.points,
        clouds.points,
        radius,
        idx.shape[-1],
        lengths=clouds.lengths,
        query_lengths=queries.lengths,
    )
    dist2 = _dist2(queries.points, clouds.points, idx)
    inside = pointops.Neighbors(idx, dist2).mask & (dist2 < radius**2 * 1.001)
    return close(inside.sum(-1).float(), ours.mask.sum(-1).float())
