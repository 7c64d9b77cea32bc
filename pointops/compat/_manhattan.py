"""kNN by Manhattan distance, which has no kernel of its own."""

import torch
from torch import Tensor

import pointops

from .._views import compute_type
from ..reference.layout import Batch
from ..reference.neighbors import scan

_PAIRS_PER_CANDIDATE = 4  # what ranking one candidate costs, in pairs compared by brute force


def _manhattan(a: Tensor, b: Tensor) -> Tensor:
    total = (a[..., 0] - b[..., 0]).abs_()
    for axis in range(1, a.shape[-1]):
        total += (a[..., axis] - b[..., axis]).abs_()
    return total


def _among_euclidean(query: Tensor, points: Tensor, k: int, count: int) -> tuple[Tensor, Tensor]:
    """The best ``k`` of the ``count`` Euclidean neighbours, and the queries whose answer is in doubt.

    Any other point's Manhattan distance is at least the Euclidean distance of the last of them.
    """
    candidates, dist2 = pointops.knn(query, points, count)
    distances = _manhattan(pointops.gather(points, candidates, fill=torch.nan), query[:, :, None])
    distances, slots = distances.topk(k + 1, largest=False)
    untied = (distances.diff() > 0).all(-1)  # topk breaks ties in any order
    reach2 = (1.001 * distances[..., k - 1]).square() + torch.finfo(dist2.dtype).tiny  # room for rounding
    certain = untied & (reach2 < dist2[..., -1])
    return candidates.gather(2, slots[..., :k]), ~certain & query.isfinite().all(-1)


def _search(query: Tensor, points: Tensor, k: int) -> Tensor:
    count = 4 * k + 12  # In three dimensions, a ball holds 3.14 times as much as the Manhattan ball in it.
    # Finding the doubtful queries would make the host wait for a GPU.
    if not points.is_cpu or k == 0 or points.shape[2] > 3 or points.shape[1] < _PAIRS_PER_CANDIDATE * count:
        return scan(query, points, k, metric=_manhattan)
    idx, doubtful = _among_euclidean(query, points, k, count)
    for b in doubtful.any(1).nonzero().flatten().tolist():
        idx[b, doubtful[b]] = scan(query[None, b, doubtful[b]], points[None, b], k, metric=_manhattan)[0]
    return idx


def manhattan_knn(
    query: Tensor, points: Tensor, k: int, *, lengths: Tensor | None, query_lengths: Tensor | None
) -> tuple[Tensor, Tensor]:
    """``pointops.knn`` for padded batches, with differentiable Manhattan distances in place of ``dist2``."""
    pointops.knn(query, points, 0, lengths=lengths, query_lengths=query_lengths)  # checks the arguments
    dtype = compute_type(query, points)
    query, points = query.to(dtype), points.to(dtype)
    idx = _search(
        Batch(query.detach(), query_lengths, None).points, Batch(points.detach(), lengths, None).points, k
    )
    return idx, pointops.group(points, idx, query).abs().sum(-1).masked_fill(idx < 0, torch.inf)
