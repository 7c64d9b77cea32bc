"""Building an Index of one cloud, and searching it. Every rival has its own tree built beforehand too."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

import pointops

from .. import agreement
from ..clouds import Clouds
from ..contender import Contender
from ..peers.built import PeerTree, peer_trees
from ..peers.environment import Environment
from .problem import Problem


def _as_near(query: Tensor, points: Tensor, idx: Tensor) -> bool:
    return agreement.nearest(Clouds(query[None]), Clouds(points[None]), idx[None])


def index(environment: Environment, backward: bool, points: Tensor) -> Problem:
    """A tree is judged by what it answers."""
    query = points[:16] + 0.01 * points.std()

    def answer(peer: PeerTree, tree: Any) -> Tensor:
        return peer.nearest(tree, query, 1).solve()

    def rivals() -> Iterator[Contender]:
        for peer in peer_trees(environment):
            yield Contender(
                peer.name, partial(peer.build, peer.convert(points)), peer.setting, partial(answer, peer)
            )

    def agrees(result: Any) -> bool:
        return _as_near(
            query, points, result if isinstance(result, Tensor) else pointops.knn(query, result, 1).idx
        )

    return Problem(lambda ops: ops.Index(points), rivals, agrees=agrees)


def index_knn(environment: Environment, backward: bool, query: Tensor, points: Tensor, k: int) -> Problem:
    built = pointops.Index(points)
    return Problem(
        lambda ops: ops.knn(query, built, k).idx,
        lambda: (
            peer.nearest(peer.build(peer.convert(points)), query, k) for peer in peer_trees(environment)
        ),
        len(query) * len(points),
        partial(_as_near, query, points),
    )


def radius_query(
    environment: Environment, backward: bool, query: Tensor, points: Tensor, radius: float
) -> Problem:
    """The rivals leave their lists unsorted."""
    built = pointops.Index(points)

    def flat(peer: PeerTree, lists: Any) -> Tensor:
        return torch.from_numpy(peer.flatten(lists).astype("int64"))

    def rivals() -> Iterator[Contender]:
        for peer in peer_trees(environment):
            if peer.ball:
                run = partial(peer.ball, peer.build(peer.convert(points)), peer.convert(query), radius)
                yield Contender(peer.name, run, peer.setting, partial(flat, peer))

    def agrees(idx: Tensor) -> bool:
        """Each point lies in as many balls."""
        ours = pointops.radius_query(query, built, radius).idx
        return agreement.close(*(one.bincount(minlength=len(points)).float() for one in (idx, ours)))

    return Problem(
        lambda ops: ops.radius_query(query, built, radius).idx,
        rivals,
        len(query) * len(points),
        agrees,
        capturable=False,
    )
