"""For each op: its call, the rivals' ways to the same result, and how to tell that they agree."""

from collections.abc import Callable

from . import built, geometry, indexing, searches, tubes
from .problem import Problem

BUILDERS: dict[str, Callable[..., Problem]] = {
    "fps": searches.fps,
    "knn": searches.knn,
    "ball_query": searches.ball_query,
    "index": built.index,
    "index_knn": built.index_knn,
    "radius_query": built.radius_query,
    "patchify": searches.patchify,
    "chamfer": searches.chamfer,
    "interpolate": searches.interpolate,
    "gather": indexing.gather,
    "group": indexing.group,
    "tube_query": tubes.tube_query,
    "tube_group": tubes.tube_group,
    "tube_aggregate": tubes.tube_aggregate,
    "voxelize": geometry.voxelize,
    "estimate_normals": geometry.estimate_normals,
}
