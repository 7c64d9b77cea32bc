"""The named tuples that the ops return."""

from typing import NamedTuple

from torch import Tensor


class Neighbors(NamedTuple):
    """Neighbour indices and squared distances, both ``(..., k)``. A missing slot is -1 and inf."""

    idx: Tensor
    dist2: Tensor

    @property
    def mask(self) -> Tensor:
        """True for real slots: neither missing, nor a spare slot that repeats the first hit."""
        real = self.idx >= 0
        real[..., 1:] &= self.idx[..., 1:] != self.idx[..., :1]
        return real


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
