"""A model that uses every op runs under torch.compile and torch.export."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import pointops
from tests.ops.calls import CALLS, Scene, loss, make_scene

pytestmark = pytest.mark.compile

ONE_PER_OP = [name for name in CALLS if "-" not in name] + [
    "knn-others",
    "knn-index",
    "tube_aggregate-add-max",
]
CLOUD_OPS = [name for name in ONE_PER_OP if not name.startswith("tube")]


class Model(torch.nn.Module):
    def __init__(self, names):
        super().__init__()
        self.names = names

    def forward(self, *inputs):
        return [out for name in self.names for out in CALLS[name](pointops, Scene(*inputs))]


def assert_same_as_eager(traced, model, scene):
    results = []
    for function in (traced, model):
        outputs = function(*scene)
        results.append([*outputs, *torch.autograd.grad(loss(outputs), scene.floats, materialize_grads=True)])
    torch.testing.assert_close(*results, equal_nan=True, rtol=1e-4, atol=1e-4)


def two_sizes(device, layout):
    # No two sizes are equal at first, or tracing would assume that they always are.
    first = make_scene(device, layout, batch=6, queries=11, points=17, channels=9)
    return first.tracked(), make_scene(device, layout, batch=5, queries=19, points=26, channels=9).tracked()


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize(
    ("layout", "names"), [("padded", ONE_PER_OP), ("packed", CLOUD_OPS)], ids=["padded", "packed"]
)
def test_one_graph_serves_every_size(device, layout, names):
    model, backend = Model(names), CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=backend)
    for scene in two_sizes(device, layout):
        assert_same_as_eager(compiled, model, scene)
    assert backend.frame_count == 1


def test_the_default_compiler(device):
    """It checks the strides that the ops' fake versions promised. These calls leave it no C++ to build."""
    model = Model(
        ["fps", "knn", "ball_query", "gather", "group", "patchify", "chamfer-euclidean", "interpolate"]
    )
    scene = make_scene(device)
    torch.testing.assert_close(torch.compile(model, fullgraph=True)(*scene), model(*scene))


def test_export_with_dynamic_sizes(device):
    model, (first, second) = Model(ONE_PER_OP), two_sizes(device, "plain")
    free = torch.export.Dim.DYNAMIC
    shapes = [{0: free, 1: free}] * 3 + [{0: free, 2: free}] * 2 + [None] * 3
    program = torch.export.export(model, tuple(first), dynamic_shapes={"inputs": tuple(shapes)})
    assert any(str(node.target).startswith("pointops.") for node in program.graph.nodes)
    assert_same_as_eager(program.module(), model, second)
