"""A call that leaves out the dispatcher gives what the op gives, and whatever watches ops still sees them."""

from contextlib import nullcontext

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import pointops
from pointops import reference
from pointops._shortcut import is_plain, shortcut
from tests.ops.calls import CALLS, make_scene
from tests.ops.clouds import assert_identical


class Names:
    def __init__(self):
        super().__init__()
        self.names = []

    def note(self, function, types, args=(), kwargs=None):
        self.names.append(str(function))
        return function(*args, **kwargs or {})


class DispatchNames(Names, TorchDispatchMode):
    __torch_dispatch__ = Names.note


class FunctionNames(Names, TorchFunctionMode):
    __torch_function__ = Names.note


@pytest.fixture(params=["tensor", "index"])
def nearest(request, device):
    points = torch.rand(50, 3, device=device)
    searched = pointops.Index(points) if request.param == "index" else points
    return lambda query, k=2: pointops.knn(query, searched, k), points


@pytest.mark.parametrize("name", CALLS)
def test_both_routes_agree(device, name):
    scene = make_scene(device)
    with DispatchNames():
        expected = CALLS[name](pointops, scene)
    assert_identical(CALLS[name](pointops, scene), expected)


@pytest.mark.parametrize("context", [nullcontext, torch.inference_mode])
def test_ordinary_arguments_take_it(device, context):
    with context():
        points = torch.rand(5, 3, device=device)
        passed = shortcut("op(Tensor points, float radius, Tensor? ptr)")((points, 2, None))
    assert passed[0] is points
    assert type(passed[1]) is float


@pytest.mark.parametrize("mode", [DispatchNames, FunctionNames])
def test_modes_see_the_op(nearest, mode):
    search, points = nearest
    with mode() as seen:
        search(points)
    assert "pointops.knn.default" in seen.names


@pytest.mark.cpu_only
def test_the_profiler_sees_the_op(nearest):
    search, points = nearest
    with torch.autograd.profiler.profile() as profile:
        search(points)
    assert "pointops::knn" in [event.name for event in profile.function_events]


def test_a_lazily_negated_tensor_counts_with_its_sign(nearest):
    search, points = nearest
    negated = torch._neg_view(-points)
    assert not is_plain(negated)
    assert_identical(search(negated), reference.knn(points, points, 2))


def test_queries_of_any_stride_type_and_shape(nearest):
    search, points = nearest
    for query in (
        points[::3],
        points.T.contiguous().T,
        points[:0],
        points[None],
        points.half(),
        points.double(),
    ):
        assert_identical(search(query), reference.knn(query, points, 2))


def test_a_query_gets_its_gradient(nearest):
    search, points = nearest
    query = (points[:4] + 0.01).requires_grad_()
    found = search(query, 1)
    found.dist2.sum().backward()
    torch.testing.assert_close(query.grad, 2 * (query.detach() - points[found.idx[:, 0]]))


def test_wrong_calls_raise(nearest):
    search, points = nearest
    for query, k, error, message in (
        (points, 51, ValueError, "at most the number of points"),
        (points, -1, ValueError, "between 0 and"),
        (points, 2**70, TypeError, "takes int for 'k'"),
        (points, 2.0, TypeError, "takes int for 'k'"),
        (points[:, :2], 1, ValueError, "the same D"),
        (points.long(), 1, TypeError, "floating-point"),
    ):
        with pytest.raises(error, match=message):
            search(query, k)
