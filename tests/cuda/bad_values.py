"""Calls that only a device assertion can refuse. Run as a module, this makes the named one on a GPU."""

import sys

import torch

import pointops
from pointops.compat._columns import blend, spread

FAR = 2**40


def _points(device):
    return torch.rand(2, 10, 3, device=device)


def _fps(device, **options):
    return pointops.fps(_points(device), 3, **_tensors(device, options))


def _tensors(device, options):
    return {name: torch.tensor(values, device=device) for name, values in options.items()}


def _pair(op, device, *arguments, **options):
    points = _points(device)
    if any(name.endswith("ptr") for name in options):
        points = points.flatten(0, 1)
    return op(points, points, *arguments, **_tensors(device, options))


def _indices(device, index):
    return torch.full((2, 10, 4), index, device=device)


def _tubes(op, device, field, value, *arguments):
    video = torch.rand(1, 3, 10, 3, device=device)
    tubes = pointops.tube_query(video, 0.5, 3, spatial_stride=2)
    getattr(tubes, field).fill_(value)
    return op(video, tubes, *(torch.rand(shape, device=device) for shape in arguments))


def _chamfer_backward(device, index):
    points, nearest = _points(device), _indices(device, index)[..., 0]
    grad, plain = torch.ones(2, device=device), [None] * 4
    return torch.ops.pointops.chamfer_distance_backward(
        grad, points, points, nearest, nearest, True, True, True, *plain
    )


def _group_backward(device, index, *wanted):
    grad = torch.ones(2, 10, 4, 5, device=device)
    return torch.ops.pointops.group_backward(grad, _indices(device, index), None, (2, 10), 3, *wanted)


def _interpolate_backward(device, index, *wanted):
    points, idx = _points(device), _indices(device, index)
    return torch.ops.pointops.interpolate_backward(
        points, points, points, points, idx, idx.abs().float(), 1.0, 0.0, *wanted
    )


def _search_backward(device, index, *wanted):
    points, idx = _points(device), _indices(device, index)
    return torch.ops.pointops.search_backward(torch.ones_like(idx).float(), points, points, idx, *wanted)


def _patchify_backward(device, index, pick):
    grad, picks = torch.ones(2, 10, 4, 3, device=device), _indices(device, pick)[..., 0]
    return torch.ops.pointops.patchify_backward(None, grad, _indices(device, index), picks, (2, 10))


# Each name starts with the argument that the message must name.
BAD_CALLS = {
    "lengths-long": lambda device: _fps(device, lengths=[10, 11]),
    "lengths-negative": lambda device: _pair(pointops.knn, device, 2, lengths=[-1, 10]),
    "query_lengths": lambda device: _pair(pointops.knn, device, 2, query_lengths=[FAR, 1]),
    "x_lengths": lambda device: _pair(pointops.chamfer_distance, device, x_lengths=[11, 1]),
    "ptr-falls": lambda device: _pair(pointops.knn, device, 2, ptr=[0, 9, 5, 20], query_ptr=[0, 1, 2, 20]),
    "ptr-begins-late": lambda device: _pair(pointops.knn, device, 2, ptr=[1, 20]),
    "query_ptr": lambda device: _pair(pointops.knn, device, 2, query_ptr=[0, 19]),
    "y_ptr": lambda device: _pair(pointops.chamfer_distance, device, y_ptr=[0, FAR]),
    "start-past": lambda device: _fps(device, start=[0, 10]),
    "start-negative": lambda device: _fps(device, start=[-FAR, 0]),
    "counts-large": lambda device: _fps(device, counts=[3, 4]),
    "counts-negative": lambda device: _fps(device, counts=[-1, 0]),
    "idx-gather": lambda device: pointops.gather(_points(device), _indices(device, 10)),
    "idx-group": lambda device: pointops.group(_points(device), _indices(device, -2), _points(device)),
    "idx-point-gradients": lambda device: _group_backward(device, FAR, True, False, True),
    "idx-center-gradients": lambda device: _group_backward(device, FAR, False, True, False),
    "idx-distance-gradients": lambda device: _interpolate_backward(device, 10, True, False, False),
    "idx-feature-gradients": lambda device: _interpolate_backward(device, 10, False, False, True),
    "idx-query-gradients": lambda device: _search_backward(device, FAR, True, False),
    "idx-neighbor-gradients": lambda device: _search_backward(device, 10, False, True),
    "idx-patch-gradients": lambda device: _patchify_backward(device, FAR, 0),
    "idx-pick-gradients": lambda device: _patchify_backward(device, 0, 10),
    "idx-blend": lambda device: blend(_points(device).mT, _indices(device, 10)[..., :1]),
    "idx-spread": lambda device: spread(_points(device).mT, _indices(device, FAR)[..., :1], None, 10),
    "idx-tube": lambda device: _tubes(pointops.tube_aggregate, device, "idx", 2**32, (5, 3)),
    "frames-past": lambda device: _tubes(pointops.tube_group, device, "frames", 3),
    "frames-negative": lambda device: _tubes(pointops.tube_aggregate, device, "frames", -2, (5, 3)),
    "inverse": lambda device: torch.ops.pointops.voxel_means(_points(device), _indices(device, 4)[..., 0], 4),
    "nearest": lambda device: _chamfer_backward(device, 10),
}


def complaint(name):
    """A pattern for the message."""
    return rf"\b{name.partition('-')[0]} must "


if __name__ == "__main__":
    try:
        BAD_CALLS[sys.argv[1]]("cuda")
    finally:  # A later launch may raise first, but the message is only sure to print on synchronising.
        torch.cuda.synchronize()
