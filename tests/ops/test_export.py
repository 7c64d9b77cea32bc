"""A program exported at one batch size and point count is right at every other."""

import pytest
import torch
from torch.export import Dim, export

import pointops
from pointops._released_fps import released_fps

pytestmark = pytest.mark.compile

K = 6


def self_knn(points, lengths=None):
    return pointops.knn(points, points, K, lengths=lengths, query_lengths=lengths)


def grouped(points, lengths):
    centers = pointops.gather(points, pointops.fps(points, K, lengths=lengths))
    return pointops.group(points, pointops.knn(centers, points, K, lengths=lengths).idx, centers, points)


def aggregated(video, lengths):
    tubes = pointops.tube_query(video, 0.5, K, spatial_stride=2, padding=(1, 1), lengths=lengths)
    pooled = pointops.tube_aggregate(video, tubes, torch.eye(3), video)
    return *tubes, pooled, pointops.tube_group(video, tubes, video)


# These refuse a cloud of fewer than K points.
FULL_CLOUDS = {
    "fps": lambda points, _: pointops.fps(points, K),
    "knn": lambda points, _: self_knn(points),
    "patchify": lambda points, _: pointops.patchify(points, K, K),
}
ANY_CLOUDS = {
    "released_fps": lambda points, _: released_fps(points, K),
    "knn with lengths": self_knn,
    "patchify with lengths": lambda points, lengths: pointops.patchify(points, K, K, lengths=lengths),
    "fps, gather and group": grouped,
    "ball_query": lambda points, _: pointops.ball_query(points, points, 0.5, K),
    "interpolate": lambda points, _: pointops.interpolate(points + 0.1, points, points, K),
    "chamfer_distance": lambda points, _: pointops.chamfer_distance(points, points + 0.1),
}


class Call(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, points, lengths):
        result = self.function(points, lengths)
        return tuple(result) if isinstance(result, tuple) else result


def inputs(device, *shape):
    generator = torch.Generator().manual_seed(0)
    points = torch.rand(*shape, 3, generator=generator)
    return points.to(device), torch.randint(1, shape[-1] + 1, shape[:-1], generator=generator).to(device)


def assert_same_at(shapes, function, program, device):
    for shape in shapes:
        arguments = inputs(device, *shape)
        expected = Call(function)(*arguments)
        torch.testing.assert_close(program(*arguments), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("name", [*FULL_CLOUDS, *ANY_CLOUDS])
def test_clouds_of_any_size(name, strict, device):
    function = {**FULL_CLOUDS, **ANY_CLOUDS}[name]
    batch, size = Dim("batch"), Dim("size")  # export fails if a guard narrows a named range
    dynamic = ({0: batch, 1: size}, {0: batch})
    program = export(Call(function), inputs(device, 4, 20), dynamic_shapes=dynamic, strict=strict).module()
    assert_same_at([(1, K), (7, 300)], function, program, device)
    if name in ANY_CLOUDS:
        assert_same_at([(2, K - 2), (1, 1)], function, program, device)
    else:
        with pytest.raises(ValueError, match="at most the number of points"):
            program(*inputs(device, 2, K - 2))


@pytest.mark.parametrize("strict", [False, True])
def test_videos_of_any_size(strict, device):
    batch, size = Dim("batch"), Dim("size", min=4)  # torch assumes that no traced size, here N // 2, is one
    dynamic = ({0: batch, 2: size}, {0: batch})
    example = inputs(device, 4, 5, 20)
    program = export(Call(aggregated), example, dynamic_shapes=dynamic, strict=strict).module()
    assert_same_at([(1, 5, 4), (2, 5, 5), (3, 5, 301)], aggregated, program, device)
