"""Each drop-in adapter beside the native call under it and, if it is installed, the real torch_cluster.

    python -m bench.compat [--device cuda] [--case REGEX]

The native call gets its inputs in its own layout and returns its own, so the ratio is the whole price of
keeping the other library's conventions. On the CPU, times are the least CPU time of one thread. The exit
status is 1 if an adapter costs more than 1.5 times its native call on the large input. Two are exempt, and
marked *: docs/migration.md says why.
"""

import argparse
import importlib.util
import math
import re
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

import pointops
from bench.ops.data import tori
from bench.ops.timing import clock
from pointops.compat import (
    chamfer,
    chamfer_nd,
    knn_cuda,
    pointcept,
    pointnet2_cuda,
    pointnet2_utils,
    pointops_cuda,
    pyg,
    pytorch3d,
    simple_knn,
    torch_cluster,
)

SIZES = {"small": (2, 256, 64), "large": (8, 8192, 1024)}  # clouds, points, queries
K, RADIUS, CHANNELS, CELL = 16, 0.15, 32, 0.05
BOUND = 1.5
SECONDS = 0.25  # for each case and size
CALLS = 4  # in a turn, of which the first refills the caches

Run = Callable[[], Any]


class Case(NamedTuple):
    name: str
    adapter: Run
    native: Run
    original: Run | None = None
    bounded: bool = True


class Inputs:
    """One batch in every layout, and the native calls that several adapters share."""

    def __init__(self, batch: int, size: int, count: int, device: torch.device) -> None:
        self.batch, self.size, self.count = batch, size, count
        points, query = tori(batch, size + count).to(device).split([size, count], 1)
        self.points, self.query = points.contiguous(), query.contiguous()
        self.features = torch.randn(batch, size, CHANNELS, device=device)
        self.channels_first = self.features.mT.contiguous()
        self.x, self.y, self.rows = (each.flatten(0, 1) for each in (self.points, self.query, self.features))
        self.ptr_x, self.ptr_y = (torch.arange(batch + 1, device=device) * each for each in (size, count))
        self.ends, self.new_ends = self.ptr_x[1:].int(), self.ptr_y[1:].int()

        self.fps = partial(pointops.fps, self.points, count)
        self.knn = partial(pointops.knn, self.query, self.points, K)
        self.nearest = partial(pointops.knn, self.query, self.points, 1)
        self.ball = partial(pointops.ball_query, self.query, self.points, RADIUS, K)
        self.knn_graph = partial(pointops.knn, self.points, self.points, K + 1)
        self.ball_graph = partial(pointops.ball_query, self.points, self.points, RADIUS, K + 1)
        self.loss = partial(pointops.chamfer_distance, self.query, self.points)
        self.interpolate = partial(pointops.interpolate, self.query, self.points)
        self.idx = self.knn().idx
        self.gather = partial(pointops.gather, idx=self.idx)

    def empty(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return self.points.new_zeros(shape, dtype=dtype)


def with_backward(run: Callable[[Tensor], Tensor], source: Tensor) -> Run:
    """``run(source)``, then the gradient of ``source``."""
    source = source.clone().requires_grad_()
    seed = torch.randn_like(run(source))
    return lambda: torch.autograd.grad(run(source), source, seed)


def in_turn(*runs: Run) -> Run:
    return lambda: [run() for run in runs]


def pointnet2_cases(s: Inputs) -> Iterator[Case]:
    utils = pointnet2_utils

    def blend(values: Tensor) -> Tensor:
        dist, nearest = utils.three_nn(s.query, s.points)
        weight = 1 / (dist + 1e-8)
        return utils.three_interpolate(values, nearest, weight / weight.sum(2, keepdim=True))

    yield Case("furthest_point_sample", partial(utils.furthest_point_sample, s.points, s.count), s.fps)
    yield Case("ball_query", partial(utils.ball_query, RADIUS, K, s.points, s.query), s.ball)
    # These copy little, so reading the whole cloud, which channels-first features force, outweighs the copy.
    picks = s.fps()
    yield Case(
        "gather_operation",
        partial(utils.gather_operation, s.channels_first, picks.int()),
        partial(pointops.gather, s.features, picks),
        bounded=False,
    )
    yield Case(
        "grouping_operation of xyz",
        partial(utils.grouping_operation, s.points.mT.contiguous(), s.idx.int()),
        partial(s.gather, s.points),
        bounded=False,
    )
    layers: dict[str, tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]] = {
        "grouping_operation": (partial(utils.grouping_operation, idx=s.idx.int()), s.gather),
        "QueryAndGroup": (
            partial(utils.QueryAndGroup(RADIUS, K), s.points, s.query),
            lambda values: pointops.group(s.points, s.ball(pad="first").idx, s.query, values),
        ),
        "three_nn, three_interpolate": (blend, s.interpolate),
    }
    for name, (theirs, ours) in layers.items():
        yield Case(name, partial(theirs, s.channels_first), partial(ours, s.features))
        yield Case(
            f"{name}, with backward", with_backward(theirs, s.channels_first), with_backward(ours, s.features)
        )


def pointnet2_cuda_cases(s: Inputs) -> Iterator[Case]:
    ext, b, c, n, m = pointnet2_cuda, s.batch, CHANNELS, s.size, s.count
    picks, balls, three = (s.empty(b, m, *k, dtype=torch.int32) for k in ((), (K,), (3,)))
    idx, grouped, grad = s.idx.int(), s.empty(b, c, m, K), s.empty(b, c, n)
    group = partial(ext.group_points_wrapper, b, c, n, m, K, s.channels_first, idx, grouped)
    group_grad = partial(ext.group_points_grad_wrapper, b, c, n, m, K, grouped, idx, grad)
    weight, blended = torch.rand_like(s.query), s.empty(b, c, m)
    blend = in_turn(
        partial(ext.three_nn_wrapper, b, m, n, s.query, s.points, s.empty(b, m, 3), three),
        partial(ext.three_interpolate_wrapper, b, c, n, m, s.channels_first, three, weight, blended),
    )
    blend_grad = partial(ext.three_interpolate_grad_wrapper, b, c, m, n, blended, three, weight, grad)
    yield Case(
        "furthest_point_sampling",
        partial(ext.furthest_point_sampling_wrapper, b, n, m, s.points, s.empty(b, n), picks),
        s.fps,
    )
    yield Case(
        "ball_query", partial(ext.ball_query_wrapper, b, n, m, RADIUS, K, s.query, s.points, balls), s.ball
    )
    yield Case("group_points", group, partial(s.gather, s.features))
    yield Case("group_points, with grad", in_turn(group, group_grad), with_backward(s.gather, s.features))
    yield Case("three_nn, three_interpolate", blend, partial(s.interpolate, s.features))
    yield Case(
        "three_nn, three_interpolate, with grad",
        in_turn(blend, blend_grad),
        with_backward(s.interpolate, s.features),
    )


def extension_cases(s: Inputs) -> Iterator[Case]:
    outputs = [
        s.empty(s.batch, n, dtype=dtype) for dtype in (torch.float32, torch.int32) for n in (s.count, s.size)
    ]
    yield Case("knn_cuda KNN", partial(knn_cuda.KNN(K, transpose_mode=True), s.points, s.query), s.knn)
    yield Case(
        "knn_cuda KNN, channels first",
        partial(knn_cuda.KNN(K), s.points.mT.contiguous(), s.query.mT.contiguous()),
        s.knn,
    )
    yield Case("chamfer forward", partial(chamfer.forward, s.query, s.points), s.loss)
    yield Case("chamfer_3D forward", partial(chamfer_nd.forward, s.query, s.points, *outputs), s.loss)
    grads = torch.zeros_like(s.query), torch.zeros_like(s.points)
    yield Case(
        "chamfer_3D forward, backward",
        in_turn(
            partial(chamfer_nd.forward, s.query, s.points, *outputs),
            torch.no_grad()(partial(chamfer_nd.backward, s.query, s.points, *grads, *outputs)),
        ),
        with_backward(partial(pointops.chamfer_distance, s.query), s.points),
    )
    yield Case("simple_knn distCUDA2", partial(simple_knn.distCUDA2, s.x), partial(pointops.knn, s.x, s.x, 4))


def pytorch3d_cases(s: Inputs) -> Iterator[Case]:
    ops = pytorch3d
    yield Case("sample_farthest_points", partial(ops.sample_farthest_points, s.points, K=s.count), s.fps)
    yield Case("knn_points", partial(ops.knn_points, s.query, s.points, K=K), s.knn)
    yield Case("knn_points, norm=1", partial(ops.knn_points, s.query, s.points, norm=1, K=K), s.knn)
    yield Case(
        "knn_points, norm=1, with backward",
        with_backward(lambda points: ops.knn_points(s.query, points, norm=1, K=K).dists, s.points),
        with_backward(lambda points: pointops.knn(s.query, points, K).dist2, s.points),
    )
    yield Case("knn_gather", partial(ops.knn_gather, s.features, s.idx), partial(s.gather, s.features))
    yield Case("masked_gather", partial(ops.masked_gather, s.features, s.idx), partial(s.gather, s.features))
    yield Case("ball_query", partial(ops.ball_query, s.query, s.points, K=K, radius=RADIUS), s.ball)
    yield Case("chamfer_distance", partial(ops.chamfer_distance, s.query, s.points), s.loss)
    yield Case("chamfer_distance, norm=1", partial(ops.chamfer_distance, s.query, s.points, norm=1), s.loss)
    yield Case(
        "estimate_pointcloud_normals",
        partial(ops.estimate_pointcloud_normals, s.points),
        partial(pointops.estimate_normals, s.points, 50),
    )


def pointcept_cases(s: Inputs) -> Iterator[Case]:
    ops = pointcept
    yield Case(
        "farthest_point_sampling", partial(ops.farthest_point_sampling, s.x, s.ends, s.new_ends), s.fps
    )
    yield Case("knn_query", partial(ops.knn_query, K, s.x, s.ends, s.y, s.new_ends), s.knn)
    yield Case(
        "knn_query_and_group",
        partial(ops.knn_query_and_group, s.rows, s.x, s.ends, s.y, s.new_ends, nsample=K, with_xyz=True),
        lambda: pointops.group(s.points, s.knn().idx, s.query, s.features),
    )
    yield Case(
        "interpolation",
        partial(ops.interpolation, s.x, s.y, s.rows, s.ends, s.new_ends),
        partial(s.interpolate, s.features),
    )


def pointops_cuda_cases(s: Inputs) -> Iterator[Case]:
    ext, m, c = pointops_cuda, len(s.y), CHANNELS
    picks, idx, three = (s.empty(m, *k, dtype=torch.int32) for k in ((), (K,), (3,)))
    grouped, pooled, grad = s.empty(m, K, c), s.empty(m, c), torch.zeros_like(s.rows)
    search = partial(ext.knnquery_cuda, m, K, s.x, s.y, s.ends, s.new_ends, idx, s.empty(m, K))
    search()
    group = partial(ext.grouping_forward_cuda, m, K, c, s.rows, idx, grouped)
    blend = in_turn(
        partial(ext.knnquery_cuda, m, 3, s.x, s.y, s.ends, s.new_ends, three, s.empty(m, 3)),
        partial(ext.interpolation_forward_cuda, m, c, 3, s.rows, three, torch.rand_like(s.y), pooled),
    )
    position, weight = torch.randn_like(grouped), torch.rand_like(grouped[..., :4])
    yield Case(
        "furthestsampling",
        partial(
            ext.furthestsampling_cuda, s.batch, s.size, s.x, s.ends, s.new_ends, s.empty(len(s.x)), picks
        ),
        s.fps,
    )
    yield Case("knnquery", search, s.knn)
    yield Case("grouping", group, partial(s.gather, s.features))
    yield Case(
        "grouping, with backward",
        in_turn(group, partial(ext.grouping_backward_cuda, m, K, c, grouped, idx, grad)),
        with_backward(s.gather, s.features),
    )
    yield Case("knnquery, interpolation", blend, partial(s.interpolate, s.features))
    blend_grad = partial(ext.interpolation_backward_cuda, m, c, 3, pooled, three, torch.rand_like(s.y), grad)
    yield Case(
        "knnquery, interpolation, with backward",
        in_turn(blend, blend_grad),
        with_backward(s.interpolate, s.features),
    )
    # These two have no native op, so they stand beside gather and the same arithmetic.
    yield Case(
        "subtraction",
        partial(ext.subtraction_forward_cuda, m, K, c, pooled, s.rows, idx, grouped),
        lambda: s.gather(s.features).view_as(grouped).sub_(pooled[:, None]),
    )
    yield Case(
        "aggregation",
        partial(ext.aggregation_forward_cuda, m, K, c, 4, s.rows, position, weight, idx, pooled),
        lambda: (
            s.gather(s.features)
            .view_as(grouped)
            .add_(position)
            .view(m, K, -1, 4)
            .mul_(weight[:, :, None])
            .sum(1)
        ),
    )


def torch_cluster_cases(s: Inputs) -> Iterator[Case]:
    in_x, in_y = pointcept.offset2batch(s.ends), pointcept.offset2batch(s.new_ends)
    calls: dict[str, tuple[tuple[Any, ...], Run]] = {
        "fps": ((s.x, in_x, s.count / s.size), s.fps),
        "knn": ((s.x, s.y, K, in_x, in_y), s.knn),
        "knn_graph": ((s.x, K, in_x), s.knn_graph),
        "radius": ((s.x, s.y, RADIUS, in_x, in_y, K), s.ball),
        "radius_graph": ((s.x, RADIUS, in_x, False, K), s.ball_graph),
        "nearest": ((s.y, s.x, in_y, in_x), s.nearest),
        "grid_cluster": ((s.x, s.empty(3) + CELL), partial(pointops.voxelize, s.x, CELL)),
    }
    real = importlib.import_module("torch_cluster") if importlib.util.find_spec("torch_cluster") else None
    for name, (arguments, native) in calls.items():
        original = None if real is None else partial(getattr(real, name), *arguments)
        yield Case(name, partial(getattr(torch_cluster, name), *arguments), native, original)


def pyg_cases(s: Inputs) -> Iterator[Case]:
    if importlib.util.find_spec("pyg_lib"):  # The operators would be its own.
        return
    pyg.define_operators()
    ops = torch.ops.pyg
    yield Case("fps", partial(ops.fps, s.x, s.ptr_x, s.count / s.size), s.fps)
    yield Case("knn", partial(ops.knn, s.x, s.y, s.ptr_x, s.ptr_y, K), s.knn)
    yield Case("radius", partial(ops.radius, s.x, s.y, s.ptr_x, s.ptr_y, RADIUS, K), s.ball)
    yield Case("nearest", partial(ops.nearest, s.y, s.x, s.ptr_y, s.ptr_x), s.nearest)


LIBRARIES = {
    "pointnet2_ops ": pointnet2_cases,
    "pointnet2_batch_cuda ": pointnet2_cuda_cases,
    "": extension_cases,
    "pytorch3d ": pytorch3d_cases,
    "Pointcept ": pointcept_cases,
    "pointops_cuda ": pointops_cuda_cases,
    "torch_cluster ": torch_cluster_cases,
    "torch.ops.pyg ": pyg_cases,
}


def cases(inputs: Inputs) -> Iterator[Case]:
    for prefix, make in LIBRARIES.items():
        yield from (case._replace(name=prefix + case.name) for case in make(inputs))


def seconds(run: Run, device: torch.device) -> float:
    if device.type != "cpu":
        return clock(run, device)
    begin = time.thread_time()
    run()
    return time.thread_time() - begin


def measure(case: Case, device: torch.device) -> tuple[float, float]:
    """The adapter's and the native call's least milliseconds, taken in turns."""
    adapter = native = math.inf
    end = time.process_time() + SECONDS
    while adapter == math.inf or time.process_time() < end:
        adapter = min(adapter, *(seconds(case.adapter, device) for _ in range(CALLS)))
        native = min(native, *(seconds(case.native, device) for _ in range(CALLS)))
    return adapter * 1e3, native * 1e3


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--case", default="", help="only the calls whose names match")
    options = parser.parse_args(arguments)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    print(f"Milliseconds on {options.device}, {pointops.build_info()}\n")
    print("| Call | Adapter, small | Native, small | Adapter, large | Native, large | Ratio | Original |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    over = []
    for small, large in zip(*(cases(Inputs(*size, options.device)) for size in SIZES.values()), strict=True):
        if not re.search(options.case, large.name):
            continue
        times = *measure(small, options.device), *measure(large, options.device)
        ratio = times[2] / times[3]
        original = "" if large.original is None else f"{seconds(large.original, options.device) * 1e3:.1f}"
        mark = "" if large.bounded else "*"
        cells = [large.name, *(f"{each:.3f}" for each in times), f"{ratio:.2f}{mark}", original]
        print("|", " | ".join(cells), "|", flush=True)
        if large.bounded and ratio > BOUND:
            over.append(large.name)
    if over:
        print(f"\nOver {BOUND} times the native call: {'; '.join(over)}")
    return 1 if over else 0


if __name__ == "__main__":
    sys.exit(main())
