"""Normals and curvature from the plane that fits each point's neighbours best."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.linalg import cross, vecdot

from ._gather import gather, gather_gradient
from ._library import define_differentiable, needs_reference, run_reference
from ._native import Launch
from ._search import search
from ._spread import THINNEST, spread_of
from ._views import Clouds, cast, check_count, clouds, compute_type, exceeds, reals
from .results import Normals


def _on_device(numbers: Sequence[Any], device: torch.device) -> Tensor:
    """Fills in each number, since a copy from the host would wait for a GPU and break a graph's capture."""
    rows = [
        _on_device(each, device)
        if isinstance(each, (tuple, list))
        else torch.full((), each, dtype=torch.float64, device=device)
        for each in numbers
    ]
    return torch.stack(rows) if rows else torch.empty(0, device=device)


def _viewpoints(viewpoint: Tensor, source: Clouds) -> Tensor:
    """A float64 row for each cloud."""
    shape = (source["count"], 3)
    if viewpoint.shape != shape[1:] and viewpoint.shape != shape:
        raise ValueError(f"viewpoint must have shape (3,) or {shape}, got {tuple(viewpoint.shape)}")
    return reals("viewpoint", viewpoint.expand(shape), torch.float64, source["data"])


def _run(
    launch: Launch,
    points: Tensor,
    k: int,
    viewpoint: Tensor | None,
    lengths: Tensor | None,
    ptr: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    points = reals("points", points, compute_type(points), points)
    source = clouds("points", points, lengths, ptr)
    if source["dim"] != 3:
        raise ValueError(f"points must have shape (B, N, 3) or (N, 3), got {tuple(points.shape)}")
    if exceeds(3, k):
        raise ValueError(f"k must be at least 3, since fewer points span no plane, got {k}")
    check_count("k", k)
    viewpoints = None if viewpoint is None else _viewpoints(viewpoint, source)
    _, idx = search(launch, source, source, k)
    normals, curvature = torch.empty_like(points), points.new_empty(size=points.shape[:-1])
    launch(
        "normals",
        points,
        points=source,
        k=k,
        idx=idx,
        viewpoints=viewpoints,
        normals=normals,
        curvature=curvature,
    )
    return normals, curvature, idx


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(inputs[0], output[0], output[2])


def _outer(a: Tensor, b: Tensor) -> Tensor:
    return a.unsqueeze(-1) * b.unsqueeze(-2)


def _differentiate(
    ctx: Any, grad_normals: Tensor | None, grad_curvature: Tensor | None, _: None
) -> tuple[Tensor]:
    """The first-order change of the least eigenvalue and its vector, which needs neither of the others."""
    points, normals, idx = ctx.saved_tensors
    offsets, covariance, trace = spread_of(gather(points.double(), idx), idx >= 0)
    normals = torch.nn.functional.normalize(normals.double(), dim=-1)
    projection, identity = _outer(normals, normals), torch.eye(3, dtype=torch.float64, device=idx.device)
    least = (covariance * projection).sum((-2, -1), keepdim=True)

    # This matrix has the eigenvalues one, along the normal, and the gaps from the least to the other two.
    gaps = covariance - least * identity + projection
    adjugate = cross(gaps.roll(-1, -2), gaps.roll(-2, -2))
    determinant = vecdot(gaps[..., 0, :], adjugate[..., 0, :])[..., None, None]
    distinct = determinant > THINNEST

    grad_covariance = torch.zeros_like(covariance)
    if grad_curvature is not None:
        grad_covariance = grad_curvature[..., None, None] * (projection - least * identity)
    if grad_normals is not None:
        sideways = grad_normals - normals * vecdot(normals, grad_normals.double()).unsqueeze(-1)
        tilt = _outer(vecdot(adjugate, sideways.unsqueeze(-2)), normals)
        grad_covariance = grad_covariance - (tilt + tilt.mT) / (2 * torch.where(distinct, determinant, 1))
    grad_offsets = offsets @ torch.where(distinct, 2 * grad_covariance / trace, 0)
    return (gather_gradient(grad_offsets, idx, points.shape[:-1]),)


_op = define_differentiable(
    "estimate_normals(Tensor points, SymInt k, Tensor? viewpoint, Tensor? lengths, Tensor? ptr) "
    "-> (Tensor, Tensor, Tensor)",
    _run,
    _save,
    _differentiate,
)


def estimate_normals(
    points: Tensor,
    k: int = 16,
    *,
    viewpoint: Tensor | Sequence[float] | None = None,
    lengths: Tensor | None = None,
    ptr: Tensor | None = None,
) -> Normals:
    """The direction in which each point's ``k`` nearest points, itself included, vary least.

    A normal faces ``viewpoint``. Without one, or if it lies in the plane, the normal points up: the first of
    its z, y and x that is over 2^-10 in size is positive. A line takes the normal nearest to z or, if it is
    upright, to y, and coincident points take z. Both results are differentiable in the points, with a zero
    gradient where no one direction varies least, as on a line.

    Args:
        points: ``(B, N, 3)`` with optional ``lengths (B,)``, or ``(N, 3)`` with optional ``ptr (B + 1,)``.
        k: at least 3. A smaller cloud uses all its points.
        viewpoint: where the sensor was: three numbers, or a tensor of shape ``(3,)`` or ``(B, 3)``.

    Returns:
        Unit ``normals``, and ``curvature``: the least variance over the total, from 0 on a plane to 1/3. Both
        have the points' dtype, and are zero for padding and for non-finite points.
    """
    if needs_reference(points=points):
        return run_reference(estimate_normals, locals())
    if isinstance(viewpoint, (tuple, list)):
        viewpoint = _on_device(viewpoint, points.device)
    normals, curvature, _ = _op(points, k, viewpoint, lengths, ptr)
    return Normals(cast(normals, points.dtype), cast(curvature, points.dtype))
