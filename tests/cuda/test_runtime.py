"""Streams, graphs, devices, autocast and determinism: what only a real GPU can show."""

import pytest
import torch

import pointops
from tests.cuda.variants import assert_close, moved, settings
from tests.ops.calls import CALLS, DIFFERENTIABLE, FIXED_SIZE, gradients, in_layouts, make_scene
from tests.ops.clouds import assert_identical

pytestmark = pytest.mark.cuda_only

EVERY_CALL = pytest.mark.parametrize(("name", "layout"), in_layouts(CALLS))
NEVER_WAITING = pytest.mark.parametrize(("name", "layout"), in_layouts(FIXED_SIZE))
MODES = pytest.mark.parametrize(("algorithm", "deterministic"), [("scan", False), ("tree", True)])


def step(name, scene):
    """An op's outputs, then its gradients."""
    grads = gradients(pointops, name, scene) if name in DIFFERENTIABLE else ()
    return [*CALLS[name](pointops, scene), *grads]


def two_scenes(device, layout):
    return (make_scene(device, layout, queries=40, points=200) for _ in range(2))


def overwrite(scene, other):
    for tensor, values in zip(scene.floats, other.floats, strict=True):
        tensor.copy_(values)


@MODES
@EVERY_CALL
def test_side_stream(device, name, layout, algorithm, deterministic):
    scene, other = two_scenes(device, layout)
    with settings(algorithm, deterministic):
        expected = step(name, other)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            # A kernel on any other stream would not wait for this, and would read the old scene.
            torch.cuda._sleep(20_000_000)
            overwrite(scene, other)
            actual = step(name, scene)
        torch.cuda.synchronize()
    assert_close(actual, expected)


@MODES
@NEVER_WAITING
def test_graph_replays_on_new_inputs(device, name, layout, algorithm, deterministic):
    """Capture also fails on any synchronisation inside the native module, which torch cannot see."""
    scene, other = two_scenes(device, layout)
    graph = torch.cuda.CUDAGraph()
    with settings(algorithm, deterministic):
        expected = step(name, other)
        with torch.cuda.graph(graph):
            actual = step(name, scene)
    overwrite(scene, other)
    graph.replay()
    graph.replay()
    assert_close(actual, expected)


def test_an_index_keeps_nothing_from_a_graph_that_has_not_run(device):
    query, points = torch.rand(5, 3, device=device, dtype=torch.float64), torch.rand(900, 3, device=device)
    index, expected = pointops.Index(points), pointops.knn(query, points, 2)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        pointops.knn(query, index, 2)
    assert_identical(pointops.knn(query, index, 2), expected)


@MODES
@NEVER_WAITING
def test_no_synchronisation(device, name, layout, algorithm, deterministic):
    scene = make_scene(device, layout)
    with settings(algorithm, deterministic):
        expected = step(name, scene)
        torch.cuda.set_sync_debug_mode("error")
        try:
            actual = step(name, scene)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert_close(actual, expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", CALLS)
def test_autocast_changes_nothing_forward_or_backward(device, name, dtype):
    if dtype is torch.bfloat16 and not torch.cuda.is_bf16_supported():
        pytest.skip("needs a GPU with bfloat16")
    scene = make_scene(device)
    with settings(deterministic=True):
        expected = step(name, scene)
        with torch.autocast("cuda", dtype):
            assert_identical(step(name, scene), expected)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_deterministic_backward_under_contention(device, name):
    scene = make_scene(device, batch=4, queries=20_000, points=300, channels=40)
    with settings(deterministic=True):
        first = gradients(pointops, name, scene)
        for _ in range(5):
            assert_identical(gradients(pointops, name, scene), first)


@pytest.mark.parametrize("name", CALLS)
def test_tensors_on_another_gpu(name):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    scene = make_scene("cuda:0", "padded")
    with torch.cuda.device(0), settings("tree"):
        actual = step(name, moved(scene, "cuda:1"))
        assert torch.cuda.current_device() == 0
    assert_close(moved(actual, "cuda:0"), step(name, scene))


def test_offsets_beyond_32_bits(device):
    if torch.cuda.mem_get_info()[0] < 12 << 30:
        pytest.skip("needs 12 GiB of free GPU memory")
    values = torch.randint(256, (3, 4099), dtype=torch.uint8, device=device)
    idx = torch.arange(1_100_000, device=device) % 3
    assert torch.equal(pointops.gather(values, idx)[-3:], values[idx[-3:]])
