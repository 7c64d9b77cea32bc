"""On random floats, results are bitwise the same whatever computes them."""

import os
import subprocess
import sys

import pytest
import torch

import pointops
from pointops import _C, reference
from tests.ops.calls import CALLS, DIFFERENTIABLE, gradients, make_scene
from tests.ops.clouds import assert_identical

SEARCHES = ["fps", "knn", "ball_query", "ball_query-nearest-first", "patchify", "tube_query"]
SEARCHES += ["knn-index", "radius_query"]
TYPES = pytest.mark.parametrize(
    ("dim", "dtype"), [(3, torch.float32), (3, torch.float64), (6, torch.float32)]
)


def busy_scene(device, batch=3, **options):
    """Enough work for several threads, with many queries sharing each neighbour."""
    return make_scene(device, batch=batch, queries=3000, points=700, channels=19, **options)


@TYPES
@pytest.mark.parametrize("name", SEARCHES)
def test_kernels_equal_the_reference_on_the_cpu(device, algorithm, name, dim, dtype):
    scene = make_scene("cpu", dtype=dtype, queries=21, points=90 if name == "tube_query" else 900, dim=dim)
    outputs = CALLS[name](pointops, scene.map(lambda tensor: tensor.to(device)))
    assert_identical([out.cpu() for out in outputs], CALLS[name](reference, scene))


@pytest.mark.large
@TYPES
@pytest.mark.parametrize("name", [*SEARCHES, "chamfer", "interpolate"])
def test_algorithms_agree(device, name, dim, dtype):
    scene = busy_scene(device, dtype=dtype, dim=dim)
    expected = CALLS[name](pointops, scene)
    for algorithm in ("scan", "tree"):
        _C.set_algorithm(algorithm)
        assert_identical(CALLS[name](pointops, scene), expected)


@pytest.mark.cpu_only
@TYPES
@pytest.mark.parametrize(
    "name",
    [
        *SEARCHES,
        "chamfer",
        "interpolate",
        "tube_aggregate-mul-sum",
        "tube_aggregate-add-max",
        "voxelize",
        "estimate_normals",
    ],
)
def test_instruction_sets_agree(device, algorithm, name, dim, dtype):
    scene = make_scene(device, "padded", dtype, queries=101, points=555, channels=19, dim=dim)
    expected, chosen = CALLS[name](pointops, scene), pointops.build_info()["isa"]
    try:
        for isa in _C.isas():
            _C.set_isa(isa)
            assert pointops.build_info()["isa"] == isa
            assert_identical(CALLS[name](pointops, scene), expected)
    finally:
        _C.set_isa(chosen)


@pytest.mark.cpu_only
@pytest.mark.concurrent
def test_the_environment_chooses_the_instruction_set():
    command = [sys.executable, "-c", "import pointops; print(pointops.build_info()['isa'])"]
    environment = os.environ | {"POINTOPS_ISA": "baseline"}
    assert subprocess.check_output(command, env=environment, text=True).strip() == "baseline"


@pytest.mark.cpu_only
@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("name", CALLS)
def test_thread_counts_agree_forward_and_backward(device, name, batch):
    if name == "radius_query":  # its result grows with the product of the sizes
        scene = busy_scene(device, batch).tracked()
    else:  # so large that the lightest kernels share out their work too
        scene = make_scene(device, batch=batch, queries=12_000, points=2800, channels=19).tracked()
    results = []
    for threads in (1, 2, 3):
        torch.set_num_threads(threads)
        outputs = CALLS[name](pointops, scene)
        tracked = [out for out in outputs if out.requires_grad]
        seeds = [out.detach() for out in tracked]
        grads = torch.autograd.grad(tracked, scene.floats, seeds, materialize_grads=True) if tracked else ()
        results.append([*outputs, *grads])
    assert_identical(results[1], results[0])
    assert_identical(results[2], results[0])


@pytest.mark.parametrize("size", ["small", pytest.param("busy", marks=pytest.mark.large)])
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_deterministic_backward_is_right_and_repeats(device, name, size):
    scene = busy_scene(device) if size == "busy" else make_scene(device, "padded", queries=40)
    ordinary = gradients(pointops, name, scene)
    torch.use_deterministic_algorithms(True)
    first = gradients(pointops, name, scene)
    assert_identical(gradients(pointops, name, scene), first)
    torch.testing.assert_close(first, ordinary, rtol=1e-3, atol=1e-2)
