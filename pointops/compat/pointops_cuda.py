"""``pointops_cuda``, under Point Transformer: Pointcept's layouts, in tensors that the caller allocates.

The sizes that lead each call repeat the tensors' shapes, and ``tmp`` is scratch that we do not need.
"""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

import pointops

from .._gather import gather_gradient
from .._native import launch
from .._views import check_shape, integers, slots
from . import pointcept
from ._shared import add_to, can_write, check_rank, fill, ptr_of

__all__ = [
    "aggregation_backward_cuda",
    "aggregation_forward_cuda",
    "furthestsampling_cuda",
    "grouping_backward_cuda",
    "grouping_forward_cuda",
    "interpolation_backward_cuda",
    "interpolation_forward_cuda",
    "knnquery_cuda",
    "subtraction_backward_cuda",
    "subtraction_forward_cuda",
]

_MISSING_DIST2 = 1e10
_CPU_NUMBERS = 1 << 17  # interpolated at a time: few enough for a CPU's cache


def furthestsampling_cuda(
    b: int, n_max: int | Tensor, xyz: Tensor, offset: Tensor, new_offset: Tensor, tmp: Tensor, idx: Tensor
) -> None:
    fill("idx", idx, pointcept.farthest_point_sampling(xyz, offset, new_offset))


def knnquery_cuda(
    m: int,
    nsample: int,
    xyz: Tensor,
    new_xyz: Tensor,
    offset: Tensor,
    new_offset: Tensor,
    idx: Tensor,
    dist2: Tensor,
) -> None:
    """Nearest first. A spare slot holds the cloud's first row, and 1e10."""
    ptr, query_ptr = ptr_of("offset", offset), ptr_of("new_offset", new_offset)
    found = pointops.knn(new_xyz.detach(), xyz.detach(), nsample, ptr=ptr, query_ptr=query_ptr)
    first_rows = ptr[:-1].repeat_interleave(query_ptr.diff(), output_size=len(new_xyz))
    fill("idx", idx, found.idx.clamp_min_(first_rows[:, None]))
    fill("dist2", dist2, found.dist2.nan_to_num_(posinf=_MISSING_DIST2))


def grouping_forward_cuda(m: int, nsample: int, c: int, input: Tensor, idx: Tensor, output: Tensor) -> None:
    check_rank("input", input, "(N, C)")
    check_shape("output", output, (*idx.shape, input.shape[1]))
    if not can_write(output, input):
        return fill("output", output, pointops.gather(input, idx))
    size = input.element_size()
    view = slots(idx, input.shape[:1], None, input)
    launch(
        "gather",
        output,
        slots=view,
        values=input.contiguous(),
        row_bytes=input.shape[1] * size,
        fill=None,
        element_bytes=size,
        out=output,
    )


def grouping_backward_cuda(
    m: int, nsample: int, c: int, grad_output: Tensor, idx: Tensor, grad_input: Tensor
) -> None:
    add_to("grad_input", grad_input, gather_gradient(grad_output, idx, grad_input.shape[:1]))


@torch.no_grad()
def interpolation_forward_cuda(
    n: int, c: int, k: int, input: Tensor, idx: Tensor, weight: Tensor, output: Tensor
) -> None:
    check_shape("weight", weight, idx.shape)
    check_shape("output", output, (len(idx), input.shape[1]))
    step = max(_CPU_NUMBERS // max(input.shape[1], 1) if input.is_cpu else len(idx), 1)
    pieces = output.split(step), idx.split(step), weight.to(input.dtype).split(step)
    for out, rows, weights in zip(*pieces, strict=True):
        out += embedding_bag(rows, input, mode="sum", per_sample_weights=weights)


@torch.no_grad()
def interpolation_backward_cuda(
    n: int, c: int, k: int, grad_output: Tensor, idx: Tensor, weight: Tensor, grad_input: Tensor
) -> None:
    """As a sparse matrix, the weights need no product of the size (n, k, c)."""
    check_shape("weight", weight, idx.shape)
    check_shape("grad_output", grad_output, (len(idx), grad_input.shape[1]))
    queries = torch.arange(len(idx), device=idx.device)[:, None].expand_as(idx)
    places = torch.stack([integers("idx", idx, grad_input), queries]).flatten(1)
    matrix = torch.sparse_coo_tensor(
        places, weight.flatten(), (len(grad_input), len(idx)), dtype=grad_input.dtype, check_invariants=True
    )
    grad_input.addmm_(matrix, grad_output)


def subtraction_forward_cuda(
    n: int, nsample: int, c: int, input1: Tensor, input2: Tensor, idx: Tensor, output: Tensor
) -> None:
    """Each row of ``input1``, less its neighbours' rows of ``input2``."""
    grouping_forward_cuda(n, nsample, c, input2, idx, output)
    check_shape("input1", input1, (len(idx), input2.shape[1]))
    torch.sub(input1.detach()[:, None], output.detach(), out=output.detach())


def subtraction_backward_cuda(
    n: int, nsample: int, c: int, idx: Tensor, grad_output: Tensor, grad_input1: Tensor, grad_input2: Tensor
) -> None:
    add_to("grad_input1", grad_input1, grad_output.sum(1))
    add_to("grad_input2", grad_input2, gather_gradient(grad_output, idx, grad_input2.shape[:1]).neg_())


def _values(input: Tensor, position: Tensor, weight: Tensor, idx: Tensor) -> Tensor:
    """Each neighbour's feature plus its position, as ``(N, K, C / W, W)``: channel c takes weight c mod W."""
    check_rank("weight", weight, "(N, K, W)")
    check_shape("weight", weight, (*idx.shape, weight.shape[2]))
    check_shape("position", position, (*idx.shape, input.shape[1]))
    if weight.shape[2] == 0 or input.shape[1] % weight.shape[2]:
        raise ValueError(f"weight's width must divide the {input.shape[1]} channels, got {weight.shape[2]}")
    return pointops.gather(input, idx).add_(position).unflatten(2, (-1, weight.shape[2]))


@torch.no_grad()
def aggregation_forward_cuda(
    n: int,
    nsample: int,
    c: int,
    w_c: int,
    input: Tensor,
    position: Tensor,
    weight: Tensor,
    idx: Tensor,
    output: Tensor,
) -> None:
    """The sum over neighbours of (feature + position) times weight."""
    add_to("output", output, _values(input, position, weight, idx).mul_(weight[:, :, None]).sum(1).flatten(1))


@torch.no_grad()
def aggregation_backward_cuda(
    n: int,
    nsample: int,
    c: int,
    w_c: int,
    input: Tensor,
    position: Tensor,
    weight: Tensor,
    idx: Tensor,
    grad_output: Tensor,
    grad_input: Tensor,
    grad_position: Tensor,
    grad_weight: Tensor,
) -> None:
    values = _values(input, position, weight, idx)
    check_shape("grad_output", grad_output, (len(idx), input.shape[1]))
    grad = grad_output.unflatten(1, values.shape[2:])[:, None]
    add_to("grad_weight", grad_weight, values.mul_(grad).sum(2))
    grad_values = torch.mul(grad, weight[:, :, None], out=values).flatten(2)
    fill("grad_position", grad_position, grad_values)
    grouping_backward_cuda(n, nsample, c, grad_values, idx, grad_input)
