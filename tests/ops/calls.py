"""One small call of every op, for the rules that hold for all of them. Each returns a tuple of tensors."""

from typing import NamedTuple

import torch
from torch import Tensor


class Scene(NamedTuple):
    x: Tensor
    y: Tensor
    features: Tensor
    video: Tensor
    video_features: Tensor
    weight: Tensor
    x_sizes: Tensor | None = None
    y_sizes: Tensor | None = None

    @property
    def floats(self):
        return self[:6]

    def with_floats(self, *floats):
        return Scene(*floats, self.x_sizes, self.y_sizes)

    def map(self, function):
        return self.with_floats(*map(function, self.floats))

    def tracked(self):
        return self.map(lambda tensor: tensor.detach().clone().requires_grad_())


def make_scene(
    device, layout="plain", dtype=torch.float32, batch=2, queries=7, points=13, channels=5, dim=3, short=2
):
    shapes = [(batch, queries, dim), (batch, points, dim), (batch, points, channels)]
    shapes += [(batch, 4, points, 3), (batch, 4, points, channels), (channels, 3)]
    floats = [torch.rand(shape, dtype=torch.float64).to(device, dtype) for shape in shapes]
    if layout == "plain":
        return Scene(*floats)
    # By default the first cloud is shorter than any k below.
    lengths = [torch.tensor([short] + [count] * (batch - 1), device=device) for count in (queries, points)]
    if layout == "padded":
        return Scene(*floats, *lengths)
    floats[:3] = [torch.cat([tensor[0, :short], *tensor[1:]]) for tensor in floats[:3]]
    return Scene(*floats, *(torch.cat([sizes.new_zeros(1), sizes.cumsum(0)]) for sizes in lengths))


def _sizes(s, y="", x=None):
    name = "ptr" if s.y.ndim == 2 else "lengths"
    return {y + name: s.y_sizes, **({} if x is None else {x + name: s.x_sizes})}  # torch 2.6 traces no |


def _knn(ops, s):
    return ops.knn(s.x, s.y, 4, **_sizes(s, x="query_"))


def _ball(ops, s, **options):
    return tuple(ops.ball_query(s.x, s.y, 0.5, 4, **options, **_sizes(s, x="query_")))


def _others(ops, s):
    return tuple(ops.knn(s.y, s.y, 4, exclude_self=True, **_sizes(s), **_sizes(s, "query_")))


def _indexed(ops, s):
    query_sizes = {"query_ptr" if s.y.ndim == 2 else "query_lengths": s.x_sizes}
    found = ops.knn(s.x, ops.Index(s.y, **_sizes(s)), 4, **query_sizes)
    return found.idx, found.dist2


def _chamfer(ops, s, **options):
    return (ops.chamfer_distance(s.x, s.y, **options, **_sizes(s, "y_", "x_")),)


def _interpolate(ops, s, **options):
    return (ops.interpolate(s.x, s.y, s.features, **options, **_sizes(s, x="query_")),)


def _voxels(ops, s):
    return tuple(ops.voxelize(s.y, 0.4, s.features, **_sizes(s)))


def _normals(ops, s):
    """Without lines, as in the short cloud: their normals move with the points, but have no gradient."""
    normals, curvature = ops.estimate_normals(s.y[..., :3], 6, viewpoint=(0.5, 0.5, 3), **_sizes(s))
    return torch.where(curvature[..., None] > 1e-6, normals, 0), curvature


def _tubes(ops, s):
    return ops.tube_query(s.video, 0.4, 3, spatial_stride=4, stride=2, padding=(1, 0))


def _aggregate(ops, s, features, **options):
    return (ops.tube_aggregate(s.video, _tubes(ops, s), s.weight, features, **options),)


CALLS = {
    "fps": lambda ops, s: (ops.fps(s.y, 5, **_sizes(s)),),
    "knn": lambda ops, s: tuple(_knn(ops, s)),
    "knn-others": _others,
    "knn-index": _indexed,
    "radius_query": lambda ops, s: tuple(ops.radius_query(s.x, s.y, 0.4, **_sizes(s, x="query_"))),
    "ball_query": _ball,
    "ball_query-nearest-first": lambda ops, s: _ball(ops, s, order="nearest", pad="first"),
    "gather": lambda ops, s: (ops.gather(s.features, _knn(ops, s).idx),),
    "group": lambda ops, s: (ops.group(s.y, _knn(ops, s).idx, s.x, s.features),),
    "patchify": lambda ops, s: tuple(ops.patchify(s.y, 3, 4, **_sizes(s))),
    "chamfer": _chamfer,
    "chamfer-euclidean": lambda ops, s: _chamfer(ops, s, squared=False, reduction="none"),
    "interpolate": _interpolate,
    "interpolate-power": lambda ops, s: _interpolate(ops, s, k=4, power=1.5, eps=0.1),
    "voxelize": _voxels,
    "estimate_normals": _normals,
    "tube_query": lambda ops, s: tuple(_tubes(ops, s)),
    "tube_group": lambda ops, s: (ops.tube_group(s.video, _tubes(ops, s), s.video_features),),
    "tube_aggregate-mul-sum": lambda ops, s: _aggregate(ops, s, s.video_features),
    "tube_aggregate-add-max": lambda ops, s: _aggregate(ops, s, s.video_features, combine="add", pool="max"),
    "tube_aggregate-bare-mean": lambda ops, s: _aggregate(ops, s, None, pool="mean"),
}
DIFFERENTIABLE = [name for name in CALLS if name != "fps"]
# No output's size depends on the data.
FIXED_SIZE = [name for name in CALLS if name not in ("radius_query", "voxelize")]
ONCE_DIFFERENTIABLE = [
    name for name in CALLS if name.startswith(("chamfer", "interpolate", "tube_aggregate"))
]


def in_layouts(names):
    """Pairs of call and layout. Videos have no packed form, and their lengths have tests of their own."""
    layouts = ["plain", "padded", "packed"]
    return [(name, layout) for name in names for layout in layouts[: 1 if name.startswith("tube") else 3]]


def finite_outputs(outputs):
    """The floating-point outputs, with zeros for missing slots."""
    return tuple(torch.where(out.isfinite(), out, 0) for out in outputs if out.is_floating_point())


def loss(outputs):
    """A scalar whose gradient differs from element to element."""
    flat = torch.cat([out.flatten() for out in finite_outputs(outputs)])
    return (flat * (torch.arange(flat.shape[0], device=flat.device) % 7 - 2.5)).sum()


def gradients(ops, name, scene):
    scene = scene.tracked()
    return torch.autograd.grad(loss(CALLS[name](ops, scene)), scene.floats, materialize_grads=True)
