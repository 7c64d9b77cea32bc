"""The ops that only move memory, against every way of indexing in torch."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import embedding

import pointops

from ..clouds import flat_indices, take
from ..contender import Contender
from ..peers.environment import Environment
from .problem import Problem, tracked

Take = Callable[[Tensor, Tensor], Tensor]


def _gather(values: Tensor, idx: Tensor) -> Tensor:
    return values.gather(1, idx.view(len(idx), -1, 1).expand(-1, -1, values.shape[-1])).view(*idx.shape, -1)


def _subscript(values: Tensor, idx: Tensor) -> Tensor:
    return values[torch.arange(len(idx), device=idx.device).view(-1, *[1] * (idx.ndim - 1)), idx]


def _embedding(values: Tensor, idx: Tensor) -> Tensor:
    return embedding(flat_indices(idx, values.shape[1]), values.flatten(0, 1))


def each_way(run: Callable[[Take], Tensor], setting: str = "") -> list[Contender]:
    ways = {"index_select": take, "gather": _gather, "subscript": _subscript, "embedding": _embedding}
    return [
        Contender("torch", partial(run, way), name + setting, capturable=True) for name, way in ways.items()
    ]


def gather(
    environment: Environment, backward: bool, query: Tensor, points: Tensor, k: int, channels: int
) -> Problem:
    idx = pointops.knn(query, points, k).idx
    (values,) = tracked(backward, torch.randn(*points.shape[:2], channels, device=points.device))
    return Problem(
        lambda ops: ops.gather(values, idx), lambda: each_way(lambda way: way(values, idx)), inputs=(values,)
    )


def group(
    environment: Environment, backward: bool, query: Tensor, points: Tensor, k: int, channels: int
) -> Problem:
    idx = pointops.knn(query, points, k).idx
    features = torch.randn(*points.shape[:2], channels, device=points.device)
    query, points, features = inputs = tracked(backward, query, points, features)

    def separately(way: Take) -> Tensor:
        offsets = way(points, idx) - query[:, :, None]
        return torch.cat([offsets, way(features, idx)], -1) if channels else offsets

    def together(way: Take) -> Tensor:
        out = way(torch.cat([points, features], -1), idx)
        out[..., :3] -= query[:, :, None]
        return out

    return Problem(
        lambda ops: ops.group(points, idx, query, features if channels else None),
        lambda: each_way(separately) + (each_way(together, ", joined first") if channels else []),
        inputs=inputs if channels else inputs[:2],
    )
