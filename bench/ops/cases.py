"""What is measured."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

import pointops

from .data import SCANS, Data, degenerate, sphere

Arguments = dict[str, Any]
Source = Callable[[Data], Tensor]


@dataclass(frozen=True)
class Case:
    group: str
    op: str
    label: str
    make: Callable[[Data], Arguments]
    backward: bool = False
    baseline: str = ""  # The name of the case that this one's time is compared with.
    curve: tuple[str, int] | None = None  # In a sweep: the curve, and the position along it.
    aim: float | None = None  # The speed-up to reach on the CPU, where the case has its own.
    gpu_aim: float | None = None  # Seconds of graph replay on an H100.

    @property
    def name(self) -> str:
        return f"{self.group} {self.op} {self.label}" + (" +backward" if self.backward else "")


def _both(case: Case) -> list[Case]:
    return [case, replace(case, backward=True, gpu_aim=None)]


def _shapes(batch: int, size: int) -> Source:
    return lambda data: data.shapes(batch, size)


def _fps(group: str, label: str, source: Source, k: int, **fields: Any) -> Case:
    return Case(
        group, "fps", f"{label} to {k}", lambda data: {"points": source(data), "k": data.chosen(k)}, **fields
    )


def _search(group: str, op: str, label: str, source: Source, queries: int | None, **options: Any) -> Case:
    """The queries are farthest point samples of the cloud, or with None the cloud itself."""

    def make(data: Data) -> Arguments:
        points = source(data)
        query = (
            points if queries is None else pointops.gather(points, pointops.fps(points, data.chosen(queries)))
        )
        if op == "interpolate":  # It goes from the few to the many.
            query, points = points, query
        neighbors = {"k": data.chosen(options["k"])} if "k" in options else {}
        return {"query": query, "points": points, **options, **neighbors}

    words = [label, "self" if queries is None else f"m={queries}"]
    return Case(group, op, " ".join(words + [f"{name[0]}={value}" for name, value in options.items()]), make)


def _chamfer(group: str, label: str, source: Source, **fields: Any) -> Case:
    """Between a cloud and a noisy, shuffled copy of it, as late in training."""

    def make(data: Data) -> Arguments:
        x = source(data)
        return {"x": x, "y": x[:, torch.randperm(x.shape[1])] + 0.01 * x.std(1).mean() * torch.randn_like(x)}

    return Case(group, "chamfer", label, make, **fields)


def _patchify(group: str, batch: int, size: int, count: int, k: int, **fields: Any) -> Case:
    def make(data: Data) -> Arguments:
        return {"points": data.shapes(batch, size), "count": data.chosen(count), "k": data.chosen(k)}

    return Case(group, "patchify", f"{batch}x{size} to {count}x{k}", make, **fields)


def _on_shapes(group: str, op: str, batch: int, size: int, queries: int | None, **options: Any) -> Case:
    return _search(group, op, f"{batch}x{size}", _shapes(batch, size), queries, **options)


def _papers() -> Iterator[Case]:
    """The shapes of Point-MAE, PointNet++ and PointCMP."""
    yield _fps("paper", "128x1024", _shapes(128, 1024), 64, gpu_aim=30e-6)
    yield _fps("paper", "64x2048", _shapes(64, 2048), 1024)
    yield _fps("paper", "32x8192", _shapes(32, 8192), 1024, gpu_aim=600e-6)
    shapes = partial(_on_shapes, "paper")
    yield from _both(shapes("knn", 128, 1024, 64, k=32))
    yield shapes("knn", 32, 2048, 128, k=32)
    yield shapes("knn", 16, 1024, None, k=16)
    yield shapes("ball_query", 64, 2048, 1024, k=9, radius=0.1)
    yield from _both(shapes("ball_query", 32, 1024, 512, k=32, radius=0.2))
    yield from _both(_patchify("paper", 128, 1024, 64, 32, gpu_aim=80e-6))
    yield _patchify("paper", 32, 2048, 128, 32)
    patches = _chamfer(
        "paper",
        "4864x32",
        lambda data: pointops.patchify(data.shapes(128, 1024), 38, 32).offsets.flatten(0, 1),
    )
    yield from (patches, replace(patches, backward=True, gpu_aim=30e-6))
    yield from _both(_chamfer("paper", "32x2048", _shapes(32, 2048), gpu_aim=100e-6))
    yield from _both(shapes("interpolate", 16, 4096, 1024, channels=128))
    yield from _both(shapes("interpolate", 32, 64, 64, channels=1024))
    for op, narrow in (("gather", 3), ("group", 0)):
        yield from _both(shapes(op, 128, 1024, 64, k=32, channels=narrow))
        yield from _both(shapes(op, 16, 1024, 256, k=32, channels=64))


def _video(group: str, op: str, label: str, shape: tuple[int, int, int], **options: Any) -> Case:
    label = f"{label} {'x'.join(map(str, shape))}" + (
        f" c={options['channels']}" if "channels" in options else ""
    )
    return Case(group, op, label.strip(), lambda data: {"video": data.videos(*shape), **options})


def _videos() -> Iterator[Case]:
    """PointCMP's encoder layers on 32 segments, a whole clip, and P4Transformer's one layer."""
    video = partial(_video, "video")
    first = {"radius": 0.3, "k": 9, "spatial_stride": 2, "kernel": 1}
    strided = {"radius": 0.6, "k": 9, "spatial_stride": 2, "stride": 2, "padding": (1, 0)}
    level = {"radius": 0.6, "k": 9, "spatial_stride": 1, "padding": (1, 1)}
    p4 = strided | {"radius": 0.7, "k": 32, "spatial_stride": 32, "pad_mode": "replicate"}
    yield video("tube_query", "layer 1", (32, 4, 1024), **first)
    yield video("tube_query", "layer 2a", (32, 4, 512), **strided)
    yield video("tube_query", "layer 2b", (32, 2, 256), **level)
    yield video("tube_query", "clip", (2, 16, 2048), **first)
    yield video("tube_query", "P4", (4, 24, 2048), **p4)
    yield video("tube_group", "P4", (4, 24, 2048), channels=0, **p4)
    yield from _both(video("tube_group", "layer 2a", (8, 4, 512), channels=64, **strided))
    yield from _both(video("tube_aggregate", "layer 1", (32, 4, 1024), channels=45, bare=True, **first))
    yield from _both(video("tube_aggregate", "layer 2a", (8, 4, 512), channels=96, **strided))
    yield from _both(
        video("tube_aggregate", "layer 3b", (8, 1, 128), channels=768, **level | {"radius": 1.2})
    )


def _single(group: str, size: int, count: int, k: int) -> Iterator[Case]:
    shapes = partial(_on_shapes, group)
    yield _fps(group, f"1x{size}", _shapes(1, size), count)
    yield shapes("knn", 1, size, count, k=k)
    yield shapes("ball_query", 1, size, count, k=k, radius=0.2)
    yield _patchify(group, 1, size, count, k)
    yield _chamfer(group, f"1x{size}", _shapes(1, size))
    yield from (shapes(op, 1, size, count, k=k, channels=8) for op in ("gather", "group"))
    yield shapes("interpolate", 1, size, count, channels=8)
    tube = {"radius": 0.3, "k": k, "spatial_stride": size // count}
    yield _video(group, "tube_query", "", (1, 3, size), **tube)
    yield from (
        _video(group, op, "", (1, 3, size), channels=8, **tube) for op in ("tube_group", "tube_aggregate")
    )


def _overhead() -> Iterator[Case]:
    """So few points that a call is all the host's work, which is what bounds a backward pass on a GPU."""
    for case in _single("overhead", 16, 4, 4):
        searches = case.op in ("knn", "ball_query", "patchify", "chamfer", "interpolate")
        yield from _both(case) if searches else [case]


def _ragged() -> Iterator[Case]:
    def with_lengths(make: Callable[[Data], Arguments], data: Data) -> Arguments:
        size = data.points(2048)
        return make(data) | {"lengths": torch.randint(size // 8, size + 1, (data.clouds(32),))}

    source, label = _shapes(32, 2048), "32x256..2048"
    for case in (
        _fps("ragged", label, source, 128),
        _search("ragged", "knn", label, source, None, k=16),
        _search("ragged", "ball_query", label, source, None, k=16, radius=0.1),
        _chamfer("ragged", label, source),
    ):
        yield replace(case, make=partial(with_lengths, case.make))


def _scans() -> Iterator[Case]:
    for name, (_, size) in SCANS.items():
        source, samples = partial(Data.scan, name=name), 16_384 if name == "kitti" else size // 8
        yield _fps("scan", name, source, samples, gpu_aim=3e-3 if name == "kitti" else None)
        yield _search("scan", "knn", name, source, None, k=16)
        yield _search("scan", "ball_query", name, source, samples, k=32)
        yield _chamfer("scan", name, source)
        yield _search("scan", "interpolate", name, source, samples, channels=16)
    yield _fps("scan", "torus 131072", lambda data: data.torus(131_072), 16_384)
    yield _search("scan", "knn", "torus 131072", lambda data: data.torus(131_072), None, k=16)


def _on_built(
    group: str, op: str, label: str, source: Source, queries: int | None, aim: float | None, **options: Any
) -> Case:
    """The queries lie near random points of the cloud, in no order. With None they are the cloud itself."""

    def make(data: Data) -> Arguments:
        points = query = source(data)[0]
        if queries is not None:
            query = points[torch.randint(len(points), (data.points(queries),))]
            query += 0.002 * points.std(0).mean() * torch.randn_like(query)
        return {"query": query, "points": points, **options}

    words = [label, "self" if queries is None else f"m={queries}"]
    return Case(
        group, op, " ".join(words + [f"{name[0]}={value}" for name, value in options.items()]), make, aim=aim
    )


def _built() -> Iterator[Case]:
    """A map that is indexed once and then searched, as in ICP and tracking."""

    def building(group: str, label: str, source: Source, aim: float | None) -> Case:
        return Case(group, "index", label, lambda data: {"points": source(data)[0]}, aim=aim)

    yield building("overhead", "1x16", _shapes(1, 16), None)
    yield _on_built("overhead", "index_knn", "1x16", _shapes(1, 16), 4, None, k=4)
    yield _on_built("overhead", "radius_query", "1x16", _shapes(1, 16), 4, None, radius=0.5)
    kitti = partial(Data.scan, name="kitti")
    for label, source in (("kitti", kitti), ("1M", partial(Data.torus, count=10**6))):
        yield building("built", label, source, 3)
        for queries, aim in ((100, 1), (1024, 2), (32_768, 3)):
            yield from (_on_built("built", "index_knn", label, source, queries, aim, k=k) for k in (1, 16))
    for count, radius in ((1024, 0.2), (1024, 0.5), (None, 0.05), (None, 0.2)):
        yield _on_built("built", "radius_query", "kitti", kitti, count, 2, radius=radius)


def _large(group: str, label: str, source: Source, size: int) -> list[Case]:
    return [
        _fps(group, label, source, size // 8),
        _search(group, "knn", label, source, None, k=16),
        _chamfer(group, label, source),
    ]


def _scale() -> Iterator[Case]:
    ordinary = _large("scale", "100k", lambda data: data.torus(100_000), 100_000)
    yield from ordinary
    for small, large in zip(
        ordinary, _large("scale", "1M", lambda data: data.torus(10**6), 10**6), strict=True
    ):
        yield replace(large, baseline=small.name, gpu_aim={"knn": 5e-3, "fps": 15e-3}.get(large.op))
    for kind in ("duplicates", "planar", "clustered"):
        source = partial(lambda kind, data: degenerate(kind, data.points(100_000)), kind)
        for usual, case in zip(ordinary, _large("degenerate", f"100k {kind}", source, 100_000), strict=True):
            yield replace(case, baseline=usual.name)


def _hard() -> Iterator[Case]:
    """Inputs on which a spatial index prunes little."""
    pairs = {
        "distant": lambda data: (data.torus(8192) + 100, data.torus(8192)),
        "collapsed in a sphere": lambda data: (1e-3 * data.normal(1, 8192, 3), sphere(data.points(8192))),
    }

    def arguments(pair: Any, names: list[str], options: Arguments, data: Data) -> Arguments:
        return dict(zip(names, pair(data), strict=True)) | options

    for label, pair in pairs.items():
        yield Case("hard", "chamfer", f"8192 {label}", partial(arguments, pair, ["x", "y"], {}))
        yield Case(
            "hard", "knn", f"8192 {label} k=16", partial(arguments, pair, ["query", "points"], {"k": 16})
        )
    for batch, size, dim in ((8, 1024, 64), (4, 1024, 256), (1, 8192, 8)):
        label, source = f"{batch}x{size} D={dim}", partial(Data.normal, batch=batch, count=size, dim=dim)
        yield _fps("hard", label, source, size // 8)
        yield _search("hard", "knn", label, source, None, k=20)
        yield _chamfer("hard", label, source)


def _features() -> Iterator[Case]:
    """Neighbours in feature space: DGCNN's batch, one large cloud, and retrieval."""
    for batch, size in ((32, 1024), (1, 8192)):
        for dim in (64, 128):
            source = partial(Data.normal, batch=batch, count=size, dim=dim)
            yield _search("features", "knn", f"{batch}x{size} D={dim}", source, None, k=20)

    def apart(queries: int, size: int, dim: int, k: int, data: Data) -> Arguments:
        return {
            "query": data.normal(1, queries, dim),
            "points": data.normal(1, size, dim),
            "k": data.chosen(k),
        }

    for queries, size, dim, k in ((5000, 5000, 32, 1), (2048, 20_000, 128, 10), (2468, 9840, 768, 20)):
        yield Case(
            "features", "knn", f"1x{size} D={dim} m={queries} k={k}", partial(apart, queries, size, dim, k)
        )


def _geometry() -> Iterator[Case]:
    """Thinning one cloud, and its normals."""

    def case(group: str, op: str, label: str, source: Source, **options: Any) -> Case:
        words = [label, *(f"{name}={value}" for name, value in options.items())]
        return Case(group, op, " ".join(words), lambda data: {"points": source(data)[0], **options})

    yield case("overhead", "voxelize", "1x16", _shapes(1, 16), size=0.5)
    yield case("overhead", "estimate_normals", "1x16", _shapes(1, 16), k=8)
    for name, size in (("kitti", 0.1), ("kitti", 0.5), ("nuscenes", 0.1), ("room", 0.05)):
        yield case("geometry", "voxelize", name, partial(Data.scan, name=name), size=size)
    yield case("geometry", "voxelize", "1M", lambda data: data.torus(10**6), size=0.01)
    for name in ("kitti", "room", "bunny"):
        yield case("geometry", "estimate_normals", name, partial(Data.scan, name=name), k=16)


def _sweep() -> Iterator[Case]:
    """About 32,768 points in all, in clouds of growing size; then growing k."""
    for size in (128, 512, 2048, 8192, 32_768):
        batch = 32_768 // size
        label, source, shapes = f"{batch}x{size}", _shapes(batch, size), partial(_on_shapes, "sweep")
        curves = {
            "fps to 32, by N": _fps("sweep", label, source, 32),
            "fps to N/2, by N": _fps("sweep", label, source, size // 2),
            "chamfer, by N": _chamfer("sweep", label, source),
        }
        for word, queries in (("few", 32), ("many", None)):
            curves[f"ball_query, {word} queries, by N"] = shapes("ball_query", batch, size, queries, k=16)
            for k in (1, 16):
                curves[f"knn k={k}, {word} queries, by N"] = shapes("knn", batch, size, queries, k=k)
        yield from (replace(case, curve=(curve, size)) for curve, case in curves.items())
    for k in (2, 4, 8, 17, 33, 65, 128, 256):
        for word, batch, queries in (("few", 16, 32), ("many", 2, None)):
            case = _on_shapes("sweep", "knn", batch, 4096, queries, k=k)
            yield replace(case, curve=(f"knn N=4096, {word} queries, by k", k))


CASES = [
    *_papers(),
    *_videos(),
    *_ragged(),
    *_single("small", 1024, 64, 32),
    *_overhead(),
    *_scans(),
    *_built(),
    *_scale(),
    *_hard(),
    *_features(),
    *_geometry(),
    *_sweep(),
]
