"""The ops that search clouds."""

from collections.abc import Iterator
from dataclasses import replace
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
from ..peers.sampling import samplers, torch_fps_options
from ..peers.searching import CDIST_MODES, Found, Search, cdist_modes, pairs_per_block
from ..timing import fastest
from .problem import Problem, tracked


def _dist2(query: Tensor, points: Tensor, found: Found) -> Tensor:
    """The peer's own distances, unless it has none or they need a gradient."""
    if found.dist2 is not None and not points.requires_grad:
        return found.dist2
    return (take(points, found.idx.clamp(min=0)) - query[:, :, None]).square().sum(-1)


def after_sampling(sampler: Contender, points: Tensor, searcher: Contender, step: Any) -> Contender:
    """Runs ``step(centres, found)``. The searcher was given the centres beforehand, in the form it likes."""
    return Contender(
        f"{sampler.name} + {searcher.name}",
        lambda: step(take(points, sampler.solve()), searcher.solve()),
        "; ".join(filter(None, [sampler.setting, searcher.setting])),
        capturable=sampler.capturable and searcher.capturable,
    )


def fps(
    environment: Environment, backward: bool, points: Tensor, k: int, lengths: Tensor | None = None
) -> Problem:
    clouds = Clouds(points, lengths)
    return Problem(
        lambda ops: ops.fps(points, k, lengths=lengths),
        lambda: samplers(environment, clouds, k),
        len(clouds.packed) * k,
        lambda idx: agreement.covers(clouds, take(points, idx)),
    )


def knn(
    environment: Environment,
    backward: bool,
    query: Tensor,
    points: Tensor,
    k: int,
    lengths: Tensor | None = None,
) -> Problem:
    """``lengths`` applies to both clouds."""
    queries, clouds = Clouds(query, lengths), Clouds(points, lengths)
    if backward:
        query, points = tracked(backward, query, points)
    searchers = Search(environment, queries, clouds, k).contenders
    problem = Problem(
        lambda ops: ops.knn(query, points, k, lengths=lengths, query_lengths=lengths),
        searchers,
        len(queries.packed) * clouds.size,
        lambda found: agreement.nearest(queries, clouds, found.idx),
    )
    return _with_distances(problem, query, points) if backward else problem


def ball_query(
    environment: Environment,
    backward: bool,
    query: Tensor,
    points: Tensor,
    k: int,
    radius: float | None = None,
    lengths: Tensor | None = None,
) -> Problem:
    """The default radius fills half of the balls, and is widened so that no point lies exactly on one."""
    queries, clouds = Clouds(query, lengths), Clouds(points, lengths)
    reach = radius or 1.001 * pointops.knn(query, points, k).dist2[..., -1].median().sqrt().item()
    query, points = tracked(backward, query, points)
    problem = Problem(
        lambda ops: ops.ball_query(query, points, reach, k, lengths=lengths, query_lengths=lengths),
        Search(environment, queries, clouds, k, reach).contenders,
        len(queries.packed) * clouds.size,
        lambda found: agreement.in_ball(queries, clouds, reach, found.idx),
    )
    return _with_distances(problem, query, points) if backward else problem


def _with_distances(problem: Problem, query: Tensor, points: Tensor) -> Problem:
    """Has the rivals work out differentiable distances from their indices."""

    def step(found: Found) -> Found:
        return Found(found.idx, torch.where(found.idx < 0, torch.inf, _dist2(query, points, found)))

    return replace(
        problem, rivals=lambda: (rival.then(step) for rival in problem.rivals()), inputs=(query, points)
    )


def patchify(environment: Environment, backward: bool, points: Tensor, count: int, k: int) -> Problem:
    clouds = Clouds(points)
    (points,) = tracked(backward, points)

    def patches(centers: Tensor, found: Found) -> tuple[Tensor, Tensor]:
        return centers, take(points, found.idx) - centers[:, :, None]

    def rivals() -> Iterator[Contender]:
        for sampler in fastest(samplers(environment, clouds, count), environment.device):
            centers = Clouds(take(points, sampler.solve()))
            for searcher in Search(environment, centers, clouds, k).contenders():
                yield after_sampling(sampler, points, searcher, patches)
        if torch_fps := environment.modules.get("torch_fps"):
            fused = partial(torch_fps.farthest_point_sampling_with_knn, **torch_fps_options(clouds))
            both = Contender(
                "torch-fps", partial(fused, clouds.points, clouds.mask, count, k), "fused", capturable=True
            )
            yield both.then(lambda idx: patches(take(points, idx[0]), Found(idx[1])))

    def agrees(result: tuple[Tensor, Tensor]) -> bool:
        centers, offsets = result
        ours = pointops.knn(centers, clouds.points, k).dist2
        return agreement.covers(clouds, centers) and agreement.close(
            offsets.square().sum(-1).sort().values, ours
        )

    return Problem(
        lambda ops: ops.patchify(points, count, k)[:2],
        rivals,
        2 * len(clouds.packed) * count,
        agrees,
        (points,),
    )


def chamfer(
    environment: Environment, backward: bool, x: Tensor, y: Tensor, lengths: Tensor | None = None
) -> Problem:
    """For clouds of equal sizes."""
    x, y = tracked(backward, x, y)
    xs, ys = Clouds(x, lengths), Clouds(y, lengths)
    weights = xs.mask / (xs.counts[:, None] * xs.batch)

    def total(*directions: Found) -> Tensor:
        return ((_dist2(x, y, directions[0]) + _dist2(y, x, directions[1]))[..., 0] * weights).sum()

    def halves(found: Found) -> Tensor:
        return total(
            *map(Found, found.idx.chunk(2), (None, None) if found.dist2 is None else found.dist2.chunk(2))
        )

    def one_matrix(blocks: list[tuple[Tensor, Tensor]], mode: str) -> Tensor:
        matrices = (torch.cdist(*block, compute_mode=CDIST_MODES[mode]) for block in blocks)
        if not backward:
            return torch.cat([m.amin(2).square() + m.amin(1).square() for m in matrices]).mean()
        nearest = zip(*((m.min(2).indices, m.min(1).indices) for m in matrices), strict=True)
        return total(*(Found(torch.cat(idx)[..., None]) for idx in nearest))

    def rivals() -> Iterator[Contender]:
        # Both directions as one batch, so that even one pair's trees are built side by side.
        twice = None if lengths is None else lengths.repeat(2)
        search = Search(environment, Clouds(torch.cat([x, y]), twice), Clouds(torch.cat([y, x]), twice), 1)
        yield from (searcher.then(halves) for searcher in search.contenders())
        if "cupy_knn" in environment.modules and xs.batch == 1:  # It takes one cloud at a time.
            ways = (Search(environment, *pair, 1).contenders() for pair in ((xs, ys), (ys, xs)))
            for there, back in zip(*ways, strict=True):
                yield there.then(partial(lambda back, found: total(found, back.solve()), back))
        if lengths is None and pairs <= environment.max_pairs and xs.size <= 8192:
            blocks = list(zip(xs.points.split(step), ys.points.split(step), strict=True))
            for mode in cdist_modes(pairs):
                yield Contender(
                    "torch.cdist", partial(one_matrix, blocks, mode), f"{mode}, one matrix", capturable=True
                )
        if (
            (peer := environment.modules.get("chamferdist"))
            and lengths is None
            and pairs <= environment.max_pairs
        ):
            run = partial(peer.ChamferDistance(), x, y, bidirectional=True, point_reduction="mean")
            yield Contender("chamferdist", run, "its own loss", capturable=True)

    pairs, step = len(xs.packed) * xs.size, max(pairs_per_block(x.device) // xs.size**2, 1)
    return Problem(
        lambda ops: ops.chamfer_distance(x, y, x_lengths=lengths, y_lengths=lengths),
        rivals,
        pairs,
        inputs=(x, y),
    )


def interpolate(
    environment: Environment, backward: bool, query: Tensor, points: Tensor, channels: int
) -> Problem:
    features = torch.randn(*points.shape[:2], channels, device=points.device)
    query, points, features = inputs = tracked(backward, query, points, features)

    def blend(found: Found) -> Tensor:
        weights = 1 / (_dist2(query, points, found).clamp(min=1e-30).sqrt() + 1e-8)
        weights = (weights / weights.sum(-1, keepdim=True)).flatten(0, 1)
        rows = flat_indices(found.idx, points.shape[1]).flatten(0, 1)
        out = embedding_bag(rows, features.flatten(0, 1), mode="sum", per_sample_weights=weights)
        return out.unflatten(0, query.shape[:2])

    return Problem(
        lambda ops: ops.interpolate(query, points, features),
        lambda: (
            rival.then(blend) for rival in Search(environment, Clouds(query), Clouds(points), 3).contenders()
        ),
        query.shape[:2].numel() * points.shape[1],
        inputs=inputs,
    )
