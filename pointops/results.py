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
