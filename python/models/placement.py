"""Where a cloud lies and how large it is, undisturbed by a few stray points."""

from typing import NamedTuple

import torch
from torch import Tensor

import pointops

from ..data.batch import present
from ..data.sampling import spread

PROBES = 256  # points that tell where the bulk of a cloud is
BULK = 243  # so many of them, 95%, lie within its radius
# A stray lies beyond an empty shell that ends at this multiple of where it begins. At 1.75, none of
# ModelNet40's or ShapeNetPart's training shapes has one, nor a LiDAR sweep; at 1.5, three shapes do.
GAP = 1.75
GROUND_PROBE = 5  # a crop's heights count from this lowest of the probes, its 2nd percentile


class Placement(NamedTuple):
    """Preprocessed points are (raw points - origin) / unit."""

    origin: Tensor  # (B, 1, 3)
    unit: Tensor  # (B, 1, 1)


def _probes(points: Tensor) -> Tensor:
    """(B, N, 3) -> (B, PROBES, 3), spread over the present points."""
    ranks = present(points).cumsum(1)
    wanted = spread(torch.arange(PROBES, device=points.device), ranks[:, -1:], PROBES)
    return pointops.gather(points, torch.searchsorted(ranks, wanted + 1).clamp(max=points.shape[1] - 1))


def strays(points: Tensor) -> Tensor:
    """(B, N, 3) -> a mask (B, N) of the few points that lie far outside all others."""
    probes = _probes(points)
    middle = probes.mT.topk(PROBES // 2).values[:, None, :, -1]  # the median of each axis
    reach = (probes - middle).norm(dim=-1).topk(PROBES - BULK).values[:, -1:]
    distances = (points - middle).norm(dim=-1).nan_to_num()
    for _ in range(2):  # a tail that goes on without a gap belongs to the cloud
        reach = distances.masked_fill(distances > GAP * reach, 0).amax(1, keepdim=True)
    return (distances > GAP * reach) & (reach > 0)


def sphere(points: Tensor) -> Placement:
    """The centroid and the radius around it, of (B, N, 3) with NaN for absent points."""
    origin = points.nanmean(1, keepdim=True)
    return Placement(origin, (points - origin).norm(dim=-1, keepdim=True).nan_to_num().amax(1, keepdim=True))


def ground(points: Tensor) -> Tensor:
    """(B, 1, 3): the middle of a crop's plan, at the height of its ground."""
    height = _probes(points)[..., 2:].topk(GROUND_PROBE, 1, largest=False).values[:, -1:]
    return torch.cat([points[..., :2].nanmean(1, keepdim=True), height], -1)
