"""Search trees that outlive a call: one for each cloud of a batch, in a tensor of bytes."""

from typing import TypedDict

import torch
from torch import Tensor

from ._library import define
from ._native import Launch
from ._views import Clouds, check_device, clouds, compute_type, reals

# A tree holds each point's index and 3 or more coordinates, and boxes that take less than as much again.
# Rounding its arrays up to whole vectors costs each cloud the room of this many more points.
_SPARE_POINTS = {"cpu": 192, "cuda": 64}


class Forest(TypedDict):
    data: Tensor | None
    row_bytes: int
    cloud_bytes: int


def _room(source: Clouds) -> tuple[Forest, int]:
    """An empty forest for ``source``, and the bytes that it needs."""
    data = source["data"]
    dim = source["dim"]
    words = 4 if dim <= 3 else 0 if data.is_cuda else dim + 1  # CUDA has no tree above three dimensions
    point_bytes = words * data.element_size()
    row_bytes, cloud_bytes = 2 * point_bytes, _SPARE_POINTS["cuda" if data.is_cuda else "cpu"] * point_bytes
    rows = source["rows"] * source["count"] if data.dim() == 3 else source["rows"]
    size = rows * row_bytes + source["count"] * cloud_bytes
    return {"data": None, "row_bytes": row_bytes, "cloud_bytes": cloud_bytes}, size


def forest_of(source: Clouds, data: Tensor | None) -> Forest:
    """Describes what ``plant`` returned for ``source``, or with None the lack of trees."""
    forest, size = _room(source)
    if data is not None:
        check_device("forest", data, source["data"])
        if data.dtype is not torch.uint8 or data.shape != (size,):
            raise ValueError(
                "forest must be the one built from these points, in this type and on this device"
            )
        forest["data"] = data.contiguous()
    return forest


def plant(launch: Launch, source: Clouds) -> Tensor:
    forest, size = _room(source)
    data = forest["data"] = source["data"].new_empty(size=(size,), dtype=torch.uint8)
    launch("build_forest", source["data"], points=source, forest=forest)
    return data


def _run(launch: Launch, points: Tensor, lengths: Tensor | None, ptr: Tensor | None) -> Tensor:
    return plant(
        launch, clouds("points", reals("points", points, compute_type(points), points), lengths, ptr)
    )


build_forest = define("build_forest(Tensor points, Tensor? lengths, Tensor? ptr) -> Tensor", _run)
