"""``knn_cuda``."""

from torch import Tensor, nn

import pointops

from ._shared import check_rank

__all__ = ["KNN", "knn"]


class KNN(nn.Module):
    """Euclidean distances and int64 indices of the nearest points, with no gradient.

    With ``transpose_mode`` clouds are ``(B, N, D)`` and results ``(B, M, k)``; without, ``(B, D, N)`` and
    ``(B, k, M)``.
    """

    def __init__(self, k: int, transpose_mode: bool = False) -> None:
        super().__init__()
        self.k, self.transpose_mode = k, transpose_mode

    def forward(self, ref: Tensor, query: Tensor) -> tuple[Tensor, Tensor]:
        for name, cloud in (("ref", ref), ("query", query)):
            check_rank(name, cloud, "(B, N, D)" if self.transpose_mode else "(B, D, N)")
        idx, dist2 = pointops.knn(
            self._turn(query.detach().float()), self._turn(ref.detach().float()), self.k
        )
        return self._turn(dist2.sqrt_()), self._turn(idx.clamp_min_(0))

    def _turn(self, tensor: Tensor) -> Tensor:
        return tensor if self.transpose_mode else tensor.mT.contiguous()


def knn(ref: Tensor, query: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """``KNN`` for one pair of clouds, ``(D, N)`` and ``(D, M)``. The results are ``(k, M)``."""
    check_rank("ref", ref, "(D, N)")
    check_rank("query", query, "(D, M)")
    distances, idx = KNN(k)(ref[None], query[None])
    return distances[0], idx[0]
