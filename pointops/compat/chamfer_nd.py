"""``chamfer_2D``, ``_3D``, ``_5D`` and ``_6D``: ``chamfer``, in tensors that the caller allocates.

Both functions return 1, the original's sign of success.
"""

from torch import Tensor

from . import chamfer
from ._shared import add_to, fill

__all__ = ["backward", "forward"]


def forward(xyz1: Tensor, xyz2: Tensor, dist1: Tensor, dist2: Tensor, idx1: Tensor, idx2: Tensor) -> int:
    outputs = {"dist1": dist1, "dist2": dist2, "idx1": idx1, "idx2": idx2}
    for (name, out), result in zip(outputs.items(), chamfer.forward(xyz1, xyz2), strict=True):
        fill(name, out, result)
    return 1


def backward(
    xyz1: Tensor,
    xyz2: Tensor,
    gradxyz1: Tensor,
    gradxyz2: Tensor,
    graddist1: Tensor,
    graddist2: Tensor,
    idx1: Tensor,
    idx2: Tensor,
) -> int:
    grad1, grad2 = chamfer.backward(xyz1, xyz2, idx1, idx2, graddist1, graddist2)
    add_to("gradxyz1", gradxyz1, grad1)
    add_to("gradxyz2", gradxyz2, grad2)
    return 1
