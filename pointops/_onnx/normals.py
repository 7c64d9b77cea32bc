"""Normals by Jacobi's rotations, as in csrc/common/normals.h: ONNX has no eigendecomposition."""

from .._spread import LEVEL, THINNEST
from .graph import DOUBLE, Size, Value, compute_type, constant, loop, where
from .grouping import take_rows
from .layout import Batch
from .neighbors import search

_SWEEPS = 5
_NEGLIGIBLE = 2.0**-100  # keeps 0 / 0 out
_X, _Y, _Z = (1, 0, 0), (0, 1, 0), (0, 0, 1)


def _spread(points: Value, idx: Value) -> tuple[list[Value], list[Value]]:
    """Three variances that sum to one, and for each axis the covariance of the other two, ``(B, N, 1)``."""
    neighbors, found = take_rows(points, idx), idx.unsqueeze(-1) >= 0
    offsets = where(found, neighbors - neighbors.slice(0, 1, 2), 0)
    mean = offsets.sum(2, keep=True) / found.count(2, keep=True).at_least(1).cast(DOUBLE)
    offsets = where(found, offsets - mean, 0)
    variances = offsets.square().sum(2)
    covariances = (offsets.take([1, 2, 0], -1) * offsets.take([2, 0, 1], -1)).sum(2)
    trace = variances.sum(-1, keep=True)
    trace = where(trace > 0, trace, 1)
    return (variances / trace).split(3, -1), (covariances / trace).split(3, -1)


def _rotate(_: Value, *state: Value) -> list[Value]:
    """About the first axis r, which leaves p and q without covariance. Then p is the first."""
    variance_r, variance_p, variance_q, given, covariance_p, covariance_q, r, p, q = state
    covariance = where(abs(given) > _NEGLIGIBLE, given, 0)
    half_gap = (variance_q - variance_p) * 0.5
    radius = (half_gap.square() + covariance.square() + _NEGLIGIBLE**2).sqrt()
    tangent = covariance / (half_gap + where(half_gap < 0, -radius, radius))
    cosine = 1 / (1 + tangent.square()).sqrt()
    sine = tangent * cosine

    def turn(a: Value, b: Value) -> tuple[Value, Value]:
        return cosine * a - sine * b, sine * a + cosine * b

    covariance_q, covariance_p = turn(covariance_q, covariance_p)
    variances = variance_p - tangent * covariance, variance_q + tangent * covariance, variance_r
    return [*variances, covariance_p, covariance_q, given - given, *turn(p, q), r]


def _ordered(a: list[Value], b: list[Value]) -> tuple[list[Value], list[Value]]:
    """Of two pairs of a variance and its axis, the smaller first."""
    swap, both = b[0] < a[0], list(zip(a, b, strict=True))
    return [where(swap, two, one) for one, two in both], [where(swap, one, two) for one, two in both]


def _plane(variances: list[Value], covariances: list[Value]) -> tuple[Value, Value]:
    """The normal, of either sign, and the curvature."""
    identity = [constant(axis, DOUBLE).expand(variances[0].shape()) for axis in (_X, _Y, _Z)]
    state = loop(3 * _SWEEPS, _rotate, *variances, *covariances, *identity)
    most, middle, least = ([state[i], state[6 + i]] for i in range(3))
    least, middle = _ordered(least, middle)
    middle, most = _ordered(middle, most)
    least, middle = _ordered(least, middle)

    line = most[1]
    upright = line.slice(0, 2, -1).square().sum(-1, keep=True) <= LEVEL**2
    toward = where(upright, constant(_Y, DOUBLE), _Z)
    across = toward - (toward * line).sum(-1, keep=True) * line
    across = across / across.square().sum(-1, keep=True).sqrt()
    thin = middle[0] <= THINNEST
    return where(thin, across, least[1]), where(thin, 0, least[0].at_least(0))


def estimate_normals(
    points: Value, k: Size, viewpoint: Value | None, lengths: Value | None, ptr: Value | None
) -> list[Value]:
    clouds = Batch(points, lengths, ptr, compute_type(points))
    idx, wide = search(clouds, clouds, k)[1], clouds.points.cast(DOUBLE)
    normals, curvature = _plane(*_spread(wide, idx))
    x, y, z = normals.split(3, -1)
    facing = where(abs(z) > LEVEL, z, where(abs(y) > LEVEL, y, x))
    if viewpoint is not None:
        seen = (normals * (viewpoint.cast(DOUBLE).unsqueeze(-2) - wide)).sum(-1, keep=True)
        facing = where(abs(seen) > 0, seen, facing)
    normals = where(idx.slice(0, 1, -1) < 0, 0, where(facing < 0, -normals, normals))
    results = [out.cast(clouds.points.dtype) for out in (normals, curvature.squeeze(-1))]
    return [clouds.rows(out) for out in (*results, clouds.indices(idx))]
