"""The named tuples that the ops return."""

from typing import NamedTuple

import torch
from torch import Tensor


def _root(dist2: Tensor) -> Tensor:
    """The square root, with no gradient at zero, where the true one is infinite, or in a missing slot."""
    if not dist2.requires_grad:
        return dist2.sqrt()
    smooth = (dist2 > 0) & (dist2 < torch.inf)
    return torch.where(smooth, torch.where(smooth, dist2, 1).sqrt(), dist2.detach())


class Neighbors(NamedTuple):
    """Neighbour indices and squared distances, both ``(..., k)``. A missing slot is -1 and inf."""

    idx: Tensor
    dist2: Tensor

    @property
    def dist(self) -> Tensor:
        """The distances. Their gradient is zero at coincident points."""
        return _root(self.dist2)

    @property
    def mask(self) -> Tensor:
        """True for real slots: neither missing, nor a spare slot that repeats the first hit."""
        real = self.idx >= 0
        real[..., 1:] &= self.idx[..., 1:] != self.idx[..., :1]
        return real


class Pairs(NamedTuple):
    """Flat neighbour indices and squared distances, of which query i owns ``ptr[i]:ptr[i + 1]``."""

    idx: Tensor
    dist2: Tensor
    ptr: Tensor

    @property
    def dist(self) -> Tensor:
        """The distances. Their gradient is zero at coincident points."""
        return _root(self.dist2)

    @property
    def query_idx(self) -> Tensor:
        """The query that owns each pair."""
        return torch.repeat_interleave(self.ptr.diff(), output_size=self.idx.shape[0])


class Patches(NamedTuple):
    """Centres ``(B, G, D)``, and their neighbours' offsets ``(B, G, S, D)`` and indices ``(B, G, S)``."""

    centers: Tensor
    offsets: Tensor
    idx: Tensor


class Tubes(NamedTuple):
    """Anchors ``(B, T', M, 3)``, their neighbours ``(B, T', kernel, M, k)``, and the input frame that
    each tap reads, ``(T', kernel)``, which is -1 for an empty padding frame."""

    anchors: Tensor
    idx: Tensor
    frames: Tensor


class Voxels(NamedTuple):
    """The V occupied cells of all clouds: mean ``points (V, D)``, mean ``features (V, C)`` or None, and
    ``counts (V,)``. ``inverse``, ``(B, N)`` or ``(N,)``, is each point's row in those, or -1 for padding and
    non-finite points. Cloud b has the rows from ``ptr[b]`` to ``ptr[b + 1]``."""

    points: Tensor
    features: Tensor | None
    counts: Tensor
    inverse: Tensor
    ptr: Tensor


class Normals(NamedTuple):
    """Unit ``normals (..., 3)`` and ``curvature (...)``, a row for each point."""

    normals: Tensor
    curvature: Tensor
