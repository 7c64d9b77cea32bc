"""kNN by Manhattan distance, which has no kernel: brute force in plain torch."""

import torch
from torch import Tensor
from torch.nn.functional import pad

import pointops

from .._views import compute_type
from ..reference.layout import Batch
from ..reference.neighbors import _nearest

_PAIRS = 1 << 22  # compared at a time


def manhattan_knn(
    query: Tensor, points: Tensor, k: int, *, lengths: Tensor | None, query_lengths: Tensor | None
) -> tuple[Tensor, Tensor]:
    """``pointops.knn`` for padded batches, with differentiable Manhattan distances in place of ``dist2``."""
    pointops.knn(query, points, 0, lengths=lengths, query_lengths=query_lengths)  # checks the arguments
    dtype = compute_type(query, points)
    query, points = query.to(dtype), points.to(dtype)
    queries = Batch(query.detach(), query_lengths, None).points
    source = Batch(points.detach(), lengths, None).points
    batch, size, _ = source.shape
    idx = torch.full((*query.shape[:2], k), -1, device=query.device)
    if min(k, size, query.shape[1]) > 0:
        blocks = queries.split(max(_PAIRS // max(batch * size, 1), 1), 1)
        found = [_nearest(torch.cdist(block, source, p=1), torch.inf, min(k, size)) for block in blocks]
        idx = pad(torch.cat(found, 1), (0, max(k - size, 0)), value=-1)
    return idx, pointops.group(points, idx, query).abs().sum(-1).masked_fill(idx < 0, torch.inf)
