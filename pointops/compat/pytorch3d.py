"""``pytorch3d.ops`` and ``pytorch3d.loss``: padded ``(B, N, D)`` clouds, int64 indices, squared distances."""

from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

import pointops

from .._estimate_normals import _op as normals_op
from .._library import needs_reference
from .._views import check_shape
from ._manhattan import manhattan_knn
from ._shared import check_rank, lengths_for, random_starts
from .pointnet2_ext import read_points

__all__ = [
    "ball_query",
    "chamfer_distance",
    "estimate_pointcloud_normals",
    "knn_gather",
    "knn_points",
    "masked_gather",
    "sample_farthest_points",
]

# Neighbours compared at a time: few enough for a CPU's cache, and enough to keep an accelerator busy.
_CPU_SLOTS = 1 << 17
_ACCELERATOR_SLOTS = 1 << 24


class KNN(NamedTuple):
    """Distances and indices ``(B, M, K)``, and the neighbours ``(B, M, K, D)`` if they were asked for."""

    dists: Tensor
    idx: Tensor
    knn: Tensor | None


def _beyond(lengths: Tensor, size: int) -> Tensor:
    return torch.arange(size, device=lengths.device) >= lengths[:, None]


def sample_farthest_points(
    points: Tensor,
    lengths: Tensor | None = None,
    K: int | list[int] | Tensor = 50,
    random_start_point: bool = False,
) -> tuple[Tensor, Tensor]:
    """The samples ``(B, max K, D)``, padded with 0, and their indices, padded with -1."""
    check_rank("points", points, "(B, N, D)")
    counts = None
    if not isinstance(K, int):
        counts = torch.as_tensor(K).long()
        counts = counts if counts.dim() else counts.expand(len(points))
        check_shape("K", counts, points.shape[:1])
        K, counts = max(counts.tolist(), default=0), counts.to(points.device)
    start: int | Tensor = 0
    if random_start_point:
        full = torch.full(points.shape[:1], points.shape[1], device=points.device)
        start = random_starts(full if lengths is None else lengths)
    idx = pointops.fps(points, K, start=start, counts=counts, lengths=lengths_for(K, points, lengths))
    return pointops.gather(points, idx), idx


def knn_points(
    p1: Tensor,
    p2: Tensor,
    lengths1: Tensor | None = None,
    lengths2: Tensor | None = None,
    norm: int = 2,
    K: int = 1,
    version: int = -1,
    return_nn: bool = False,
    return_sorted: bool = True,
) -> KNN:
    """The ``K`` nearest points of ``p2`` to each of ``p1``, always sorted, and padded with 0."""
    check_rank("p1", p1, "(B, M, D)")
    check_rank("p2", p2, "(B, N, D)")
    if norm not in (1, 2):
        raise ValueError(f"norm must be 1 or 2, got {norm}")
    lengths2 = lengths_for(K, p2, lengths2)
    search = pointops.knn if norm == 2 else manhattan_knn
    idx, dists = search(p1, p2, K, query_lengths=lengths1, lengths=lengths2)
    # Only padding becomes 0. A non-finite query keeps its inf, so that a loss shows it.
    if lengths1 is not None:
        dists = dists.masked_fill(_beyond(lengths1, p1.shape[1])[:, :, None], 0)
    if lengths2 is not None:
        dists = dists.masked_fill(_beyond(lengths2, K)[:, None], 0)
    idx = idx.clamp_min(0)
    return KNN(dists, idx, knn_gather(p2, idx, lengths2) if return_nn else None)


def knn_gather(x: Tensor, idx: Tensor, lengths: Tensor | None = None) -> Tensor:
    """``(B, M, K, C)``: the rows of ``x`` at ``idx``, and zeros in a cloud's slots from ``lengths`` on."""
    check_rank("x", x, "(B, N, C)")
    check_rank("idx", idx, "(B, M, K)")
    lengths = lengths_for(idx.shape[2], x, lengths)
    if lengths is not None:
        check_shape("lengths", lengths, x.shape[:1])
        idx = idx.masked_fill(_beyond(lengths, idx.shape[2])[:, None], -1)
    return pointops.gather(x, idx)


def masked_gather(points: Tensor, idx: Tensor) -> Tensor:
    """The rows of ``points (B, N, D)`` at ``idx``, ``(B, K)`` or ``(B, M, K)``. Index -1 gives zeros."""
    check_rank("points", points, "(B, N, D)")
    return pointops.gather(points, idx)


def ball_query(
    p1: Tensor,
    p2: Tensor,
    lengths1: Tensor | None = None,
    lengths2: Tensor | None = None,
    K: int = 500,
    radius: float = 0.2,
    return_nn: bool = True,
    skip_points_outside_cube: bool = False,
) -> KNN:
    """The first ``K`` points of ``p2`` within ``radius``. Indices are padded with -1, the rest with 0."""
    check_rank("p1", p1, "(B, M, D)")
    idx, dist2 = pointops.ball_query(p1, p2, radius, K, query_lengths=lengths1, lengths=lengths2)
    return KNN(dist2.nan_to_num(posinf=0), idx, pointops.gather(p2, idx) if return_nn else None)


class _Cloud(NamedTuple):
    points: Tensor
    lengths: Tensor | None
    normals: Tensor | None


def _cloud(name: str, points: Any, lengths: Tensor | None, normals: Tensor | None) -> _Cloud:
    if hasattr(points, "points_padded"):  # a Pointclouds
        return _Cloud(points.points_padded(), points.num_points_per_cloud(), points.normals_padded())
    check_rank(name, points, "(B, N, D)")
    if normals is not None:
        check_rank(f"{name}_normals", normals, "(B, N, D)")
        check_shape(f"{name}_normals", normals, (*points.shape[:2], normals.shape[2]))
    return _Cloud(points, lengths, normals)


def _face_neighbors(normals: Tensor, points: Tensor, idx: Tensor) -> Tensor:
    """Turns each normal round if fewer than half of the point's neighbours lie on its positive side."""
    batch, size, k = idx.shape
    # Axis by axis, the arithmetic runs along the neighbours, which is about twice as fast.
    axes, directions = points.detach().mT.contiguous(), normals.detach().mT
    ahead = normals.new_empty(batch, size)
    at_once = max((_CPU_SLOTS if points.is_cpu else _ACCELERATOR_SLOTS) // k, 1)
    clouds = max(at_once // size, 1)
    for b, first in product(range(0, batch, clouds), range(0, size, at_once)):
        some, rows = slice(b, b + clouds), slice(first, first + at_once)
        offsets = read_points(axes[some], idx[some, rows].clamp_min(0)).sub_(axes[some, :, rows, None])
        ahead[some, rows] = offsets.mul_(directions[some, :, rows, None]).sum(1).gt_(0).sum(2)
    return torch.where((ahead < k / 2)[..., None], -normals, normals)


def estimate_pointcloud_normals(
    pointclouds: Any,
    neighborhood_size: int = 50,
    disambiguate_directions: bool = True,
    *,
    use_symeig_workaround: bool = True,
) -> Tensor:
    """``(B, N, 3)``: the direction in which each point's neighbours vary least, and zeros for padding."""
    points, lengths, _ = _cloud("pointclouds", pointclouds, None, None)
    if points.shape[1] <= neighborhood_size or (lengths is not None and (lengths <= neighborhood_size).any()):
        raise ValueError(f"neighborhood_size must be below the size of each cloud, got {neighborhood_size}")
    if needs_reference(pointclouds=points):
        normals = pointops.estimate_normals(points, neighborhood_size, lengths=lengths).normals
        idx = pointops.knn(points, points, neighborhood_size, lengths=lengths, query_lengths=lengths).idx
    else:  # The op also returns the neighbours that it found.
        normals, _, idx = normals_op(points, neighborhood_size, None, lengths, None)
    if disambiguate_directions:
        normals = _face_neighbors(normals, points.to(normals.dtype), idx)
    return normals.to(points.dtype)


def _point_terms(source: _Cloud, target: _Cloud, norm: int, abs_cosine: bool) -> Tensor:
    """Each point's distance and, if both clouds have normals, their disagreement: ``(1 or 2, B, N)``."""
    dists, idx, _ = knn_points(source.points, target.points, source.lengths, target.lengths, norm)
    if source.normals is None or target.normals is None:
        return dists[None, :, :, 0]
    nearest = knn_gather(target.normals, idx, target.lengths)[:, :, 0]
    cosine = cosine_similarity(source.normals, nearest, dim=2, eps=1e-6)
    disagreement = 1 - (cosine.abs() if abs_cosine else cosine)
    if source.lengths is not None:
        disagreement = disagreement.masked_fill(_beyond(source.lengths, idx.shape[1]), 0)
    return torch.stack([dists[:, :, 0], disagreement])


def _fused_losses(xs: _Cloud, ys: _Cloud) -> Tensor:
    """Each pair's loss from our op. That gives NaN for an empty cloud, where the original gives 0."""
    losses = pointops.chamfer_distance(
        xs.points, ys.points, reduction="none", x_lengths=xs.lengths, y_lengths=ys.lengths
    )
    for lengths in (xs.lengths, ys.lengths):
        if lengths is not None:
            losses = losses.masked_fill(lengths == 0, 0)
    return losses


def _over_points(terms: Tensor, lengths: Tensor | None, reduction: str) -> Tensor:
    if reduction == "max":
        return terms.max(2).values
    if reduction == "sum":
        return terms.sum(2)
    return terms.sum(2) / (max(terms.shape[2], 1) if lengths is None else lengths.clamp_min(1))


def _over_clouds(losses: Tensor, weights: Tensor | None, reduction: str | None) -> Tensor:
    if weights is not None:
        losses = losses * weights
    if reduction != "mean":
        return losses if reduction is None else losses.sum(1)
    if weights is None:
        return losses.sum(1) / max(losses.shape[1], 1)
    total = weights.sum()
    return losses.sum(1) / torch.where(total > 0, total, 1)


def _check_reductions(batch_reduction: str | None, point_reduction: str | None, with_normals: bool) -> None:
    if batch_reduction not in ("mean", "sum", None):
        raise ValueError(f"batch_reduction must be 'mean', 'sum' or None, got {batch_reduction!r}")
    if point_reduction not in ("mean", "sum", "max", None):
        raise ValueError(f"point_reduction must be 'mean', 'sum', 'max' or None, got {point_reduction!r}")
    if point_reduction is None and batch_reduction is not None:
        raise ValueError(f"batch_reduction must be None when point_reduction is, got {batch_reduction!r}")
    if point_reduction == "max" and with_normals:
        raise ValueError("normals must be None when point_reduction is 'max'")


def chamfer_distance(
    x: Any,
    y: Any,
    x_lengths: Tensor | None = None,
    y_lengths: Tensor | None = None,
    x_normals: Tensor | None = None,
    y_normals: Tensor | None = None,
    weights: Tensor | None = None,
    batch_reduction: str | None = "mean",
    point_reduction: str | None = "mean",
    norm: int = 2,
    single_directional: bool = False,
    abs_cosine: bool = True,
) -> tuple[Any, Any]:
    """The loss, and the normals' loss or None. ``x`` and ``y`` are tensors or ``Pointclouds``.

    With ``point_reduction=None`` each is a pair, x to y and y to x, unless ``single_directional``.
    """
    xs, ys = _cloud("x", x, x_lengths, x_normals), _cloud("y", y, y_lengths, y_normals)
    with_normals = xs.normals is not None and ys.normals is not None
    _check_reductions(batch_reduction, point_reduction, with_normals)
    if weights is not None:
        check_shape("weights", weights, xs.points.shape[:1])
        if (weights < 0).any():
            raise ValueError(f"weights must not be negative, got {weights.min().item()}")
    ways = [(xs, ys)] if single_directional else [(xs, ys), (ys, xs)]

    if point_reduction is None:
        scale = 1 if weights is None else weights[:, None]
        terms = [_point_terms(source, target, norm, abs_cosine) * scale for source, target in ways]
        results = list(terms[0] if single_directional else zip(*terms, strict=True))
        return results[0], results[1] if with_normals else None

    fusable = point_reduction == "mean" and norm == 2 and not (single_directional or with_normals)
    if fusable and xs.points.shape[1] and ys.points.shape[1]:
        losses = _fused_losses(xs, ys)[None]
    else:
        terms = [
            _over_points(_point_terms(source, target, norm, abs_cosine), source.lengths, point_reduction)
            for source, target in ways
        ]
        losses = torch.stack(terms).amax(0) if point_reduction == "max" else torch.stack(terms).sum(0)
    losses = _over_clouds(losses, weights, batch_reduction)
    return losses[0], losses[1] if with_normals else None
