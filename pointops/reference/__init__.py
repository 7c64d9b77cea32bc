"""Every op in plain, differentiable torch, with the same signatures, indices and distances as the kernels.

They are the benchmark's baseline and the path for devices without kernels. They do not check their arguments.
"""

from .._index import Index
from .chamfer import chamfer_distance
from .grouping import gather, group
from .interpolation import interpolate
from .neighbors import ball_query, knn, radius_query
from .normals import estimate_normals
from .sampling import fps, patchify
from .tubes import tube_aggregate, tube_group, tube_query
from .voxels import voxelize

__all__ = [
    "Index",
    "ball_query",
    "chamfer_distance",
    "estimate_normals",
    "fps",
    "gather",
    "group",
    "interpolate",
    "knn",
    "patchify",
    "radius_query",
    "tube_aggregate",
    "tube_group",
    "tube_query",
    "voxelize",
]
