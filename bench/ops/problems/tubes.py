"""The video ops. No peer has them, so the rivals are compositions of peers and torch."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

import pointops

from .. import agreement
from ..clouds import Clouds, flat_indices, take
from ..contender import Contender
from ..peers.environment import Environment
from ..peers.sampling import samplers
from ..peers.searching import Found, Search
from ..timing import fastest
from .indexing import Take, each_way
from .problem import Problem, tracked
from .searches import after_sampling


def tube_query(
    environment: Environment, backward: bool, video: Tensor, radius: float, k: int, **window: Any
) -> Problem:
    batch, duration, size, _ = video.shape
    anchors, _, frames = pointops.tube_query(video, radius, k, **window)
    (steps, kernel), count = frames.shape, anchors.shape[2]
    middles = Clouds(video[:, frames[:, kernel // 2]].flatten(0, 1))
    real = (frames >= 0)[:, :, None, None]

    def rivals() -> Iterator[Contender]:
        # Each frame is indexed once, and searched for the anchors of all the windows that hold it.
        holds = (frames[:, :, None] == torch.arange(duration, device=video.device)).any(1)
        windows = (~holds).T.int().argsort(stable=True)[:, : int(holds.sum(0).max())]
        turn = (holds.cumsum(0) - 1).gather(1, frames.clamp(min=0)).clamp(min=0)

        def assemble(centers: Tensor, found: Found) -> pointops.Tubes:
            idx = found.idx.view(batch, duration, -1, count, k)[:, frames, turn]
            idx = torch.where(real, torch.where(idx < 0, idx[..., :1], idx), -1)
            return pointops.Tubes(centers.view(anchors.shape), idx, frames)

        for sampler in fastest(samplers(environment, middles, count), video.device):
            centers = take(middles.points, sampler.solve()).view(anchors.shape)
            lengths = None if holds.sum(0).min() == windows.shape[1] else (holds.sum(0) * count).repeat(batch)
            queries = Clouds(centers[:, windows].reshape(batch * duration, -1, 3), lengths)
            for searcher in Search(environment, queries, Clouds(video.flatten(0, 1)), k, radius).contenders():
                yield after_sampling(sampler, middles.points, searcher, assemble)

    def agrees(tubes: pointops.Tubes) -> bool:
        queries = Clouds(tubes.anchors[:, :, None].expand(-1, -1, kernel, -1, -1).flatten(0, 2))
        taps = Clouds(video[:, frames].flatten(0, 2), (real.flatten() * size).repeat(batch))
        covers = agreement.covers(middles, tubes.anchors.flatten(0, 1))
        return covers and agreement.in_ball(queries, taps, radius, tubes.idx.flatten(0, 2))

    pairs = batch * steps * count * size * (kernel + 1)
    return Problem(lambda ops: ops.tube_query(video, radius, k, **window), rivals, pairs, agrees)


def _slots(video: Tensor, tubes: pointops.Tubes, way: Take = take) -> tuple[Tensor, Tensor, Tensor]:
    """Each slot's row in its video, whether it is real, and its offset, which is zero if not."""
    real = tubes.idx[..., None] >= 0
    rows = (tubes.frames[:, :, None, None] * video.shape[2] + tubes.idx).clamp_(min=0)
    return rows, real, (way(video.flatten(1, 2), rows) - tubes.anchors[:, :, None, :, None]).mul_(real)


def tube_group(
    environment: Environment, backward: bool, video: Tensor, channels: int, **query: Any
) -> Problem:
    tubes = pointops.tube_query(video, **query)
    (features,) = tracked(backward, torch.randn(*video.shape[:3], channels, device=video.device))
    kernel = tubes.frames.shape[1]
    dt = (torch.arange(kernel, device=video.device) - kernel // 2).view(-1, 1, 1, 1).float()

    def compose(way: Take) -> Tensor:
        rows, real, offsets = _slots(video, tubes, way)
        extra = [way(features.flatten(1, 2), rows) * real] if channels else []
        return torch.cat([offsets, dt * real, *extra], -1)

    return Problem(
        lambda ops: ops.tube_group(video, tubes, features if channels else None),
        lambda: each_way(compose),
        inputs=(features,),
    )


def tube_aggregate(
    environment: Environment, backward: bool, video: Tensor, channels: int, bare: bool = False, **query: Any
) -> Problem:
    """PointCMP's multiply and sum; ``bare`` is its first layer, which has no features."""
    tubes = pointops.tube_query(video, **query)
    shapes = (channels, 3), (*video.shape[:3], channels)
    weight, features = inputs = tracked(
        backward, *(torch.randn(shape, device=video.device) for shape in shapes)
    )

    def compose(way: Take) -> Tensor:
        rows, _, offsets = _slots(video, tubes, way)
        if bare:
            return (offsets.sum(-2) @ weight.T).transpose(2, 3)
        # Summing over the slots first, in a matrix product, spares two tensors of the full size.
        return (offsets.mT @ way(features.flatten(1, 2), rows) * weight.T).sum(-2).transpose(2, 3)

    def bags() -> Tensor:
        """One weighted sum of features per axis, which never stores the gathered features."""
        rows, _, offsets = _slots(video, tubes)
        bag = partial(embedding_bag, flat_indices(rows, video.shape[1] * video.shape[2]).flatten(0, -2))
        table, scales = features.flatten(0, 2), offsets.movedim(-1, 0).flatten(1, -2).contiguous()
        x, y, z = (bag(table, mode="sum", per_sample_weights=scale) for scale in scales)
        wx, wy, wz = weight.T.contiguous()
        return (x * wx).addcmul_(y, wy).addcmul_(z, wz).unflatten(0, rows.shape[:-1]).transpose(2, 3)

    return Problem(
        lambda ops: ops.tube_aggregate(video, tubes, weight, None if bare else features),
        lambda: (
            ([] if bare else [Contender("torch", bags, "embedding_bag", capturable=True)]) + each_way(compose)
        ),
        inputs=inputs[:1] if bare else inputs,
    )
