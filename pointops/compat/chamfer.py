"""``chamfer``, the extension under Point-MAE's and Point-BERT's Chamfer losses."""

from torch import Tensor

from .._search import dist2_gradients
from ._shared import untracked_knn

__all__ = ["backward", "forward"]


def forward(xyz1: Tensor, xyz2: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each point's squared distance to the other cloud, ``(B, N)`` and ``(B, M)``, then the int32 indices."""
    there, back = untracked_knn(xyz1, xyz2, 1), untracked_knn(xyz2, xyz1, 1)
    # Detached, they are not views, which the caller's autograd function could not change in place.
    dist1, dist2, idx1, idx2 = (
        out[..., 0].detach() for out in (there.dist2, back.dist2, there.idx, back.idx)
    )
    return dist1, dist2, idx1, idx2


def backward(
    xyz1: Tensor, xyz2: Tensor, idx1: Tensor, idx2: Tensor, grad_dist1: Tensor, grad_dist2: Tensor
) -> tuple[Tensor, Tensor]:
    """The gradients of both clouds, from those of the two distances."""
    both = (True, True)
    from1, to2 = dist2_gradients(grad_dist1[..., None], xyz1, xyz2, idx1[..., None], both)
    from2, to1 = dist2_gradients(grad_dist2[..., None], xyz2, xyz1, idx2[..., None], both)
    return from1 + to1, from2 + to2
