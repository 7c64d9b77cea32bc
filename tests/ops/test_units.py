"""No result depends on the unit of length. Scaling by a power of two rounds nothing, so they are equal."""

import pytest
import torch


def results(ops, video, features, weight, unit):
    """Every op on clouds measured in `unit`, with lengths converted back."""
    video = video * unit
    query, points = video[:, 0], video[:, 1]
    idx, dist2 = ops.knn(query, points, 4)
    tubes = ops.tube_query(video, 0.4 * unit, 4, spatial_stride=4)
    return {
        "fps": ops.fps(points, 9),
        "knn": (idx, dist2 / unit**2),
        "ball_query": ops.ball_query(query, points, 0.4 * unit, 4).idx,
        "radius_query": ops.radius_query(query, ops.Index(points), 0.4 * unit).idx,
        "group": ops.group(points, idx, query) / unit,
        "patchify": ops.patchify(points, 5, 4).offsets / unit,
        "chamfer": ops.chamfer_distance(query, points) / unit**2,
        "chamfer-euclidean": ops.chamfer_distance(query, points, squared=False) / unit,
        "interpolate": ops.interpolate(query, points, features[:, 1], power=2),
        "tube_query": tubes.idx,
        "voxelize": ops.voxelize(points, 0.3 * unit).points / unit,
        "estimate_normals": ops.estimate_normals(points, 8),
        "tube_group": ops.tube_group(video, tubes)[..., :3] / unit,
        "tube_aggregate": ops.tube_aggregate(video, tubes, weight / unit, features),
    }


@pytest.mark.parametrize("unit", [2.0**-20, 2.0**20])
def test_every_op(search, device, unit):
    inputs = [torch.rand(shape, device=device) for shape in ((2, 3, 40, 3), (2, 3, 40, 5), (5, 3))]
    torch.testing.assert_close(results(search, *inputs, unit), results(search, *inputs, 1), rtol=0, atol=0)
