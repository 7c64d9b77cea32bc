"""Each drop-in adapter beside the native call under it and, if it is installed, the real torch_cluster.

    python -m bench.compat [--device cuda]

The native call gets its inputs in its own layout and returns its own, so the ratio is the whole price of
keeping the other library's conventions.
"""

import argparse
import importlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

import pointops
from bench.ops.data import tori
from bench.ops.timing import interleave, trial
from pointops.compat import chamfer, knn_cuda, pointcept, pointnet2_utils, pytorch3d, torch_cluster

SIZES = {"small": (2, 256, 64), "large": (8, 8192, 1024)}  # clouds, points, queries
K, RADIUS, CHANNELS = 16, 0.15, 32

Run = Callable[[], Any]


class Case(NamedTuple):
    name: str
    adapter: Run
    native: Run
    original: Run | None = None


def with_backward(run: Callable[[Tensor], Tensor], source: Tensor) -> Run:
    """``run(source)``, then the gradient of ``source``."""
    source = source.clone().requires_grad_()
    seed = torch.randn_like(run(source))
    return lambda: torch.autograd.grad(run(source), source, seed)


def cases(batch: int, size: int, count: int, device: torch.device) -> Iterator[Case]:
    points, query = tori(batch, size + count).to(device).split([size, count], 1)
    points, query = points.contiguous(), query.contiguous()
    features = torch.randn(batch, size, CHANNELS, device=device)
    fps = partial(pointops.fps, points, count)
    knn = partial(pointops.knn, query, points, K)
    ball = partial(pointops.ball_query, query, points, RADIUS, K)
    loss = partial(pointops.chamfer_distance, query, points)
    interpolate = partial(pointops.interpolate, query, points, features)
    idx = knn().idx
    gather = partial(pointops.gather, features, idx)

    utils, channels_first = pointnet2_utils, features.mT.contiguous()

    def blend(values: Tensor) -> Tensor:
        dist, nearest = utils.three_nn(query, points)
        weight = 1 / (dist + 1e-8)
        return utils.three_interpolate(values, nearest, weight / weight.sum(2, keepdim=True))

    yield Case("pointnet2 furthest_point_sample", partial(utils.furthest_point_sample, points, count), fps)
    yield Case("pointnet2 ball_query", partial(utils.ball_query, RADIUS, K, points, query), ball)
    layers: dict[str, tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]] = {
        "grouping_operation": (
            partial(utils.grouping_operation, idx=idx.int()),
            partial(pointops.gather, idx=idx),
        ),
        "QueryAndGroup": (
            partial(utils.QueryAndGroup(RADIUS, K), points, query),
            lambda values: pointops.group(points, ball(pad="first").idx, query, values),
        ),
        "three_nn, three_interpolate": (blend, partial(pointops.interpolate, query, points)),
    }
    for name, (theirs, ours) in layers.items():
        yield Case(f"pointnet2 {name}", partial(theirs, channels_first), partial(ours, features))
        yield Case(
            f"pointnet2 {name}, with backward",
            with_backward(theirs, channels_first),
            with_backward(ours, features),
        )
    yield Case("knn_cuda KNN", partial(knn_cuda.KNN(K, transpose_mode=True), points, query), knn)
    yield Case("chamfer forward", partial(chamfer.forward, query, points), loss)

    yield Case(
        "pytorch3d sample_farthest_points", partial(pytorch3d.sample_farthest_points, points, K=count), fps
    )
    yield Case("pytorch3d knn_points", partial(pytorch3d.knn_points, query, points, K=K), knn)
    yield Case("pytorch3d knn_points, norm=1", partial(pytorch3d.knn_points, query, points, norm=1, K=K), knn)
    yield Case("pytorch3d knn_gather", partial(pytorch3d.knn_gather, features, idx), gather)
    yield Case("pytorch3d ball_query", partial(pytorch3d.ball_query, query, points, K=K, radius=RADIUS), ball)
    yield Case("pytorch3d chamfer_distance", partial(pytorch3d.chamfer_distance, query, points), loss)

    x, y, feat = (tensor.flatten(0, 1) for tensor in (points, query, features))
    clouds = torch.arange(batch, device=device)
    in_x, in_y = clouds.repeat_interleave(size), clouds.repeat_interleave(count)
    ends, new_ends = pointcept.batch2offset(in_x), pointcept.batch2offset(in_y)
    yield Case(
        "Pointcept farthest_point_sampling",
        partial(pointcept.farthest_point_sampling, x, ends, new_ends),
        fps,
    )
    yield Case("Pointcept knn_query", partial(pointcept.knn_query, K, x, ends, y, new_ends), knn)
    yield Case(
        "Pointcept knn_query_and_group",
        partial(pointcept.knn_query_and_group, feat, x, ends, y, new_ends, nsample=K, with_xyz=True),
        lambda: pointops.group(points, knn().idx, query, features),
    )
    yield Case(
        "Pointcept interpolation", partial(pointcept.interpolation, x, y, feat, ends, new_ends), interpolate
    )

    real = None
    with suppress(ImportError):
        real = importlib.import_module("torch_cluster")
    calls: dict[str, tuple[tuple[Any, ...], Run]] = {
        "fps": ((x, in_x, count / size), fps),
        "knn": ((x, y, K, in_x, in_y), knn),
        "knn_graph": ((x, K, in_x), partial(pointops.knn, points, points, K + 1)),
        "radius": ((x, y, RADIUS, in_x, in_y, K), ball),
        "radius_graph": (
            (x, RADIUS, in_x, False, K),
            partial(pointops.ball_query, points, points, RADIUS, K + 1),
        ),
        "nearest": ((y, x, in_y, in_x), partial(pointops.knn, query, points, 1)),
    }
    for name, (arguments, native) in calls.items():
        original = None if real is None else partial(getattr(real, name), *arguments)
        yield Case(
            f"torch_cluster {name}", partial(getattr(torch_cluster, name), *arguments), native, original
        )


def measure(case: Case, device: torch.device) -> str:
    runs = [run for run in (case.adapter, case.native, case.original) if run is not None]
    adapter, native, *original = interleave(runs, [trial(run, device)[0] for run in runs], device, 3)
    return " | ".join(
        [f"{adapter * 1e3:.3f}", f"{native * 1e3:.3f}", *([f"{t * 1e3:.3f}" for t in original] or [""])]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", type=torch.device, default="cpu")
    device = parser.parse_args().device
    torch.manual_seed(0)
    print(f"Milliseconds on {device}, {torch.get_num_threads()} threads, {pointops.build_info()}\n")
    print("| Call |", *(f"Adapter, {size} | Native, {size} | Original, {size} |" for size in SIZES))
    print("|---|" + "--:|" * 3 * len(SIZES))
    for row in zip(*(cases(*size, device) for size in SIZES.values()), strict=True):
        print(f"| {row[0].name} |", *(f"{measure(case, device)} |" for case in row), flush=True)


if __name__ == "__main__":
    main()
