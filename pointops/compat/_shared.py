"""What several adapters need."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from .._knn import knn
from .._views import check_shape
from ..results import Neighbors


def check_rank(name: str, tensor: Tensor, shape: str) -> None:
    """``tensor`` has the axes of ``shape``, such as ``"(B, N, 3)"``. Our ops would take others as packed."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, got {type(tensor).__name__}")
    if tensor.dim() != shape.count(", ") + 1:
        raise ValueError(f"{name} must have shape {shape}, got {tuple(tensor.shape)}")


def lengths_for(k: int, points: Tensor, lengths: Tensor | None = None) -> Tensor | None:
    """Lengths with which ``fps`` and ``knn`` pad, rather than refuse, when ``k`` exceeds a padded batch."""
    if lengths is None and k > points.shape[1]:
        return torch.full(points.shape[:1], points.shape[1], device=points.device)
    return lengths


def untracked_knn(query: Tensor, points: Tensor, k: int) -> Neighbors:
    """kNN as the old extensions return it: int32 indices, 0 for a missing one, and no gradient."""
    check_rank("query", query, "(B, M, D)")
    check_rank("points", points, "(B, N, D)")
    idx, dist2 = knn(query.detach(), points.detach(), k, lengths=lengths_for(k, points))
    return Neighbors(idx.int().clamp_min_(0), dist2)


def random_starts(lengths: Tensor) -> Tensor:
    """A random position in each cloud, from torch's generator."""
    return torch.randint(1 << 62, lengths.shape, device=lengths.device) % lengths.clamp_min(1)


def ptr_of(name: str, offset: Tensor) -> Tensor:
    """A ``ptr`` from each cloud's end, which Pointcept takes in any dtype."""
    check_rank(name, offset, "(B,)")
    return pad(offset.long(), (1, 0))


def can_write(out: Tensor, like: Tensor) -> bool:
    """Whether a kernel that reads ``like`` can write straight into the caller's ``out``."""
    return out.is_contiguous() and (out.dtype, out.device) == (like.dtype, like.device) and runs_kernels(out)


def runs_kernels(tensor: Tensor) -> bool:
    """Whether ``tensor`` is on a device with kernels, outside a trace."""
    return (tensor.is_cpu or tensor.is_cuda) and not (torch.compiler.is_compiling() or torch.jit.is_tracing())


def fill(name: str, out: Tensor, result: Tensor) -> None:
    """Writes into a tensor that the caller allocated. As in the old extensions, autograd sees nothing."""
    check_shape(name, out, result.shape)
    out.detach().copy_(result.detach())


def add_to(name: str, out: Tensor, result: Tensor) -> None:
    """As ``fill``, but adds to what is there."""
    check_shape(name, out, result.shape)
    out.detach().add_(result.detach())
