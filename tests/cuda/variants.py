"""Comparisons with the references, at sizes that between them launch every CUDA kernel.

Each case takes a device. tests/emulation runs them too, and checks that they leave no kernel out.
"""

from contextlib import contextmanager
from functools import partial
from itertools import chain, product

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

import pointops
from pointops import _C, reference
from pointops.compat._columns import blend
from pointops.compat._manhattan import brute_force, manhattan_knn
from tests.ops.calls import CALLS, DIFFERENTIABLE, gradients, make_scene
from tests.ops.clouds import Batch, Pair, assert_identical, lattice, with_holes

TYPES = {"float32": torch.float32, "float64": torch.float64}


@contextmanager
def settings(algorithm="auto", deterministic=False):
    _C.set_algorithm(algorithm)
    torch.use_deterministic_algorithms(deterministic)
    try:
        yield
    finally:
        _C.set_algorithm("auto")
        torch.use_deterministic_algorithms(False)


def moved(values, device):
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), values)


def assert_close(actual, expected):
    """For sums, whose order differs from the reference's."""
    for one, other in zip(actual, expected, strict=True):
        tolerance = 1e-4 if one.dtype == torch.float32 else 1e-10
        torch.testing.assert_close(one, other, rtol=tolerance, atol=tolerance, equal_nan=True)


def compare(device, op, *arguments, **options):
    """The kernel on `device` gives the very bits that the reference does on the CPU."""
    actual = getattr(pointops, op)(*moved(arguments, device), **moved(options, device))
    assert_identical(moved(actual, "cpu"), getattr(reference, op)(*arguments, **options))


def compare_gradients(device, call, *inputs):
    results = []
    for ops, where in ((pointops, device), (reference, "cpu")):
        leaves = [tensor.detach().to(where).requires_grad_() for tensor in inputs]
        out = call(ops, where, *leaves)
        seed = torch.arange(out.numel(), dtype=out.dtype).cos().view_as(out).to(where)
        results.append(moved([out, *torch.autograd.grad(out, leaves, seed)], "cpu"))
    assert_close(*results)


def rough(rng, count):
    """Ties, duplicates and holes, among coordinates that round."""
    return with_holes(rng, lattice(rng, count, side=12) / 7)


def every_op(device, rng, name, dtype, algorithm, deterministic):
    scene = make_scene("cpu", "padded", TYPES[dtype], queries=19, points=131, channels=37)
    with settings(algorithm, deterministic):
        outputs = moved(CALLS[name](pointops, moved(scene, device)), "cpu")
        sums = name.startswith(("chamfer", "interpolate", "tube_aggregate", "estimate_normals"))
        (assert_close if sums else assert_identical)(outputs, CALLS[name](reference, scene))
        if name in DIFFERENTIABLE:
            grads = moved(gradients(pointops, name, moved(scene, device)), "cpu")
            assert_close(grads, gradients(reference, name, scene))


def fps(device, rng, sizes, algorithm, dtype="float32"):
    batch = Batch([rough(rng, n) for n in sizes], "packed" if sizes[1:] else "plain", "cpu", TYPES[dtype])
    # The last point is far away, so it is picked early unless a kernel overlooks it.
    batch.points.view(-1, 3)[-1] = 50
    with settings(algorithm):
        compare(device, "fps", batch.points, 300 if algorithm == "auto" else 40, **batch.sizes())


def fps_in_rounds(device, rng, layout, dtype, k):
    """With a small k the rounds run out, and their picks are merged with ones made in turn."""
    clouds = [rough(rng, 2100), rough(rng, 0), rng.random((1025, 3)) ** 4, rough(rng, 33), rough(rng, 1024)]
    batch = Batch([*clouds, np.full((40, 3), np.nan)], layout, "cpu", TYPES[dtype])
    start, counts = torch.tensor([5, 0, 1024, 32, 7, 3]), torch.tensor([k, k, k - 1, k, k // 3, k])
    with settings("tree"):
        compare(device, "fps", batch.points, k, start=start, counts=counts, **batch.sizes())


def fps_of_one_cloud(device, rng, size, k):
    with settings("tree"):
        compare(
            device, "fps", torch.tensor(rng.normal(size=(size, 3)), dtype=torch.float32), k, start=size - 1
        )


def fps_of_all_points(device, rng, algorithm):
    with settings(algorithm):
        compare(
            device, "fps", Batch([with_holes(rng, lattice(rng, 600, side=2))], "plain", "cpu").points, 600
        )


def searches(device, rng, queries, sizes, ks, algorithm="auto", layout="packed", dtype="float32", radius=0.3):
    pair = Pair([rough(rng, n) for n in queries], [rough(rng, n) for n in sizes], layout, "cpu", TYPES[dtype])
    with settings(algorithm):
        for k in ks:
            compare(device, "knn", *pair.tensors, k, **pair.sizes)
            for order in ("index", "nearest"):
                compare(
                    device, "ball_query", *pair.tensors, radius, k, order=order, pad="first", **pair.sizes
                )


def many_queries(device, rng, k):
    """The cloud is longer than shared memory takes at once. Only the first queries have a reference."""
    query, points = (torch.tensor(rough(rng, count), dtype=torch.float32) for count in (16_384, 1101))
    with settings("scan"):
        found = pointops.knn(query.to(device), points.to(device), k)
    assert_identical([part[:2000].cpu() for part in found], reference.knn(query[:2000], points, k))


def own_neighbors(device, rng, sizes, layout, k):
    """A cloud that searches itself does so in packets."""
    batch = Batch([rough(rng, n) for n in sizes], layout, "cpu")
    points, ragged = batch.points, batch.sizes()

    def search(ops, points, ragged):
        both = ragged | {f"query_{name}": value for name, value in ragged.items()}
        balls = (ops.ball_query(points, points, r, k, order="nearest", pad="first", **both) for r in (0, 0.2))
        return [*ops.knn(points, points, k, **both), *chain(*balls)]

    with settings("tree"):
        found = search(pointops, *moved((points, ragged), device))
    assert_identical(moved(found, "cpu"), search(reference, points, ragged))


def packets_of_other_queries(device, rng):
    query, points = (torch.tensor(rng.random((n, 3)), dtype=torch.float32) ** 3 for n in (300_000, 50_000))
    found = pointops.knn(query.to(device), points.to(device), 3)
    assert_identical([part[::300].cpu() for part in found], reference.knn(query[::300], points, 3))


def other_dimensions(device, rng, dim, algorithm):
    query, points = torch.randn(2, 9, dim), torch.randn(2, 700, dim)
    with settings(algorithm):
        compare(device, "knn", query, points, 35)
        compare(device, "ball_query", query, points, dim**0.5, 35)
        compare(device, "fps", points, 20)


def wide_points(device, rng, layout, dtype):
    queries, clouds = (
        [with_holes(rng, lattice(rng, count, dim=5) / 7) for count in counts]
        for counts in ((4, 2, 6), (70, 0, 530))
    )
    pair = Pair(queries, clouds, layout, "cpu", TYPES[dtype])
    compare(device, "knn", *pair.tensors, 35, **pair.sizes)
    compare(device, "fps", pair.batch.points, 20, **pair.batch.sizes())


def millions(device, rng):
    """Four levels of boxes, and more runs in an FPS bucket than a warp has lanes."""
    points = torch.tensor(rng.random((2_200_000, 3)))
    compare(device, "fps", points, 60)
    compare(device, "knn", points[:3], points, 9)


def gather(device, rng, dtype, channels):
    values = torch.tensor(rng.integers(100, size=(2, 30, channels))).to(dtype)
    compare(device, "gather", values, torch.tensor(rng.integers(-1, 30, (2, 70, 3))), fill=7)


def chamfer(device, rng, x_sizes, y_sizes, layout):
    x, y = (Batch([rng.random((n, 3)) for n in sizes], layout, "cpu") for sizes in (x_sizes, y_sizes))
    x.points.view(-1, 3)[0] = torch.nan
    sizes = x.sizes("x_") | y.sizes("y_")

    def call(ops, where, *clouds):
        return ops.chamfer_distance(*clouds, reduction="none", **moved(sizes, where))

    compare_gradients(device, call, x.points, y.points)


def wide_group(device, rng, channels, deterministic):
    idx = torch.tensor(rng.integers(-1, 9, (2, 20, 7)))

    def call(ops, where, points, centers, features):
        return ops.group(points, idx.to(where), centers, features)

    with settings(deterministic=deterministic):
        compare_gradients(device, call, torch.rand(2, 9, 3), torch.rand(2, 20, 3), torch.rand(2, 9, channels))


def channels_first(device, rng, dtype, deterministic):
    idx, weights = torch.tensor(rng.integers(-1, 40, (2, 70, 3))), torch.rand(2, 70, 3, dtype=TYPES[dtype])

    def call(ops, where, features):
        if ops is pointops:
            return blend(features, idx.to(where), weights.to(where))
        return (reference.gather(features.mT, idx) * weights[..., None]).sum(2).mT

    with settings(deterministic=deterministic):
        compare_gradients(device, call, torch.rand(2, 11, 40, dtype=TYPES[dtype]))


def manhattan(device, rng, dtype, algorithm):
    clouds = [torch.tensor(rough(rng, count), dtype=TYPES[dtype])[None] for count in (9, 1100)]
    sizes = {"lengths": None, "query_lengths": None}
    with settings(algorithm):
        found = manhattan_knn(*moved(clouds, device), 35, **sizes)
    assert_identical(moved(found, "cpu"), brute_force(*clouds, 35, **sizes))


def long_lists(device, rng, pool):
    video = torch.rand(1, 3, 90, 3)
    tubes = reference.tube_query(video, 0.7, 70, spatial_stride=4, padding=(1, 1))
    tubes.idx[torch.rand(tubes.idx.shape) < 0.2] = -1

    def call(ops, where, video, weight, features):
        return ops.tube_aggregate(video, moved(tubes, where), weight, features, pool=pool)

    compare_gradients(
        device, call, *(x.double() for x in (video, torch.randn(40, 3), torch.rand(1, 3, 90, 40)))
    )


def tube_channels(device, rng, channels, k, combine, pool, deterministic):
    video = torch.rand(2, 2, 40, 3)
    tubes = reference.tube_query(video, 0.5, k, spatial_stride=2, padding=(1, 1))
    tubes.idx[torch.rand(tubes.idx.shape) < 0.2] = -1

    def call(ops, where, weight, features):
        return ops.tube_aggregate(
            video.to(where), moved(tubes, where), weight, features, combine=combine, pool=pool
        )

    with settings(deterministic=deterministic):
        compare_gradients(device, call, torch.randn(channels, 3), torch.rand(2, 2, 40, channels) / k)


def many_neighbors(device, rng, dtype):
    inputs = (torch.rand(2, count, width, dtype=TYPES[dtype]) for count, width in ((9, 3), (50, 3), (50, 70)))
    compare_gradients(device, lambda ops, where, *tensors: ops.interpolate(*tensors, k=40), *inputs)


def built_index(device, rng, dtype):
    """Three levels of boxes."""
    query, points = (torch.rand(count, 3, dtype=TYPES[dtype]) for count in (6, 33_000))
    index = pointops.Index(points.to(device))
    for op, argument in (("knn", 5), ("radius_query", 0.1)):
        found = getattr(pointops, op)(query.to(device), index, argument)
        assert_identical(moved(found, "cpu"), getattr(reference, op)(query, points, argument))


BOTH = ("scan", "tree")
LAYOUTS = ("padded", "packed")
CASES = [
    *(
        (every_op, (name, dtype, *mode))
        for name, dtype, mode in product(CALLS, TYPES, [("scan", False), ("tree", True)])
    ),
    # Both sides of each size at which the kernel changes.
    *((fps, ([size + more], "scan")) for size in (256, 1024, 4096, 8192) for more in (0, 1)),
    *((fps, ([30, 0, 8193, 8192, 2049], algorithm)) for algorithm in BOTH),
    # Buckets of several runs.
    (fps, ([140_000], "auto")),
    (fps, ([300, 70_000], "auto", "float64")),
    *((fps_in_rounds, case) for case in product(LAYOUTS, TYPES, (30, 1500))),
    # Both sides of the size at which groups get parents.
    *((fps_of_one_cloud, (size, 60)) for size in (32_768, 32_769)),
    *((fps_of_all_points, (algorithm,)) for algorithm in BOTH),
    *((searches, ([9, 0, 5], [1100, 7, 33], [1, 32, 33, 100], algorithm)) for algorithm in BOTH),
    *((other_dimensions, case) for case in product((1, 2, 64), BOTH)),
    *((wide_points, case) for case in product(LAYOUTS, TYPES)),
    *((own_neighbors, ([1100, 0, 7, 33], *case)) for case in product(LAYOUTS, (1, 3, 8, 16, 20))),
    # Three levels of boxes.
    *((searches, ([12], [70_000], [5, 70], "auto", "plain", dtype)) for dtype in TYPES),
    *((built_index, (dtype,)) for dtype in TYPES),
    # Enough queries for a thread each.
    *((many_queries, (k,)) for k in (1, 4)),
    (searches, ([600, 0, 15_700, 257], [21, 5, 9, 0], [1, 3])),
    (searches, ([4100, 4096, 1, 300], [40, 2, 8, 0], [1, 2], "auto", "padded")),
    *((gather, (dtype, channels)) for dtype in (torch.uint8, torch.float16) for channels in (1, 6, 16)),
    (gather, (torch.complex128, 3)),
    (gather, (torch.int64, 3)),
    *((chamfer, ([9, 32, 127, 1, 0, 40], [9, 32, 33, 100, 4, 0], layout)) for layout in LAYOUTS),
    *((chamfer, ([2100, 2049, 5], [7, 40, 4200], layout)) for layout in LAYOUTS),
    *((wide_group, case) for case in product((253, 256, 257, 4200), (False, True))),
    *((channels_first, case) for case in product(TYPES, (False, True))),
    *((manhattan, case) for case in product(TYPES, BOTH)),
    *((long_lists, (pool,)) for pool in ("sum", "mean", "max")),
    # Packs of four channels and single ones, in one tile and in several; lists too long to stage.
    *((tube_channels, (channels, 9, "mul", "sum", False)) for channels in (4, 96, 260, 131)),
    *((tube_channels, (8, 5, *case)) for case in product(("mul", "add"), ("mean", "max"), (False, True))),
    *((tube_channels, (4, k, "mul", "mean", False)) for k in (512, 513)),
    *((many_neighbors, (dtype,)) for dtype in TYPES),
]


def run(function, arguments, device):
    torch.manual_seed(0)
    function(device, np.random.default_rng(0), *arguments)


def by_name(cases):
    return {
        "-".join(map(str, [function.__name__, *arguments])).replace(" ", ""): partial(
            run, function, arguments
        )
        for function, arguments in cases
    }


VARIANTS = by_name(CASES)
LARGE_VARIANTS = by_name(
    # The last has more parents of groups than a warp has lanes.
    [(millions, ()), (packets_of_other_queries, ()), (fps_of_one_cloud, (1_100_000, 24))]
)
