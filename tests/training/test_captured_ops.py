"""The ops' Python side has no traffic with the host, which on a GPU would wait and could not be captured."""

import pytest

import pointops
from tests.ops.calls import CALLS, DIFFERENTIABLE, FIXED_SIZE, gradients, in_layouts, make_scene
from tests.ops.clouds import assert_identical
from tests.training.capture import Graph, capture


@pytest.mark.parametrize(("name", "layout"), in_layouts(FIXED_SIZE))
def test_a_captured_op_replays_on_new_inputs(name, layout):
    def step(scene):
        grads = gradients(pointops, name, scene) if name in DIFFERENTIABLE else ()
        return [*CALLS[name](pointops, scene), *grads]

    scene, other, graph = make_scene("cpu", layout), make_scene("cpu", layout), Graph()
    with capture(graph):
        actual = step(scene)
    for tensor, values in zip(scene.floats, other.floats, strict=True):
        tensor.copy_(values)
    graph.replay()
    assert_identical(actual, step(other))
