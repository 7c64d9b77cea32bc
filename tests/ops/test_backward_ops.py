"""A first-order backward pass is one op, since on a GPU the host's time for each op is what bounds it."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import pointops
from pointops import reference
from tests.ops.calls import CALLS, in_layouts, loss, make_scene

BACKWARD_OPS = {
    "knn": "search_backward",
    "ball_query": "search_backward",
    "ball_query-nearest-first": "search_backward",
    "gather": "group_backward",
    "group": "group_backward",
    "patchify": "patchify_backward",
    "chamfer": "chamfer_distance_backward",
    "chamfer-euclidean": "chamfer_distance_backward",
    "interpolate": "interpolate_backward",
    "interpolate-power": "interpolate_backward",
}


class OpNames(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op is not torch.ops.aten.detach.default:  # only a mode makes autograd dispatch these
            self.names.append(op.name())
        return op(*args, **kwargs or {})


def backward_pass(outputs, inputs):
    """The ops that it dispatches, and the gradients."""
    seeds = [torch.arange(out.numel(), device=out.device).cos().view_as(out) for out in outputs]
    with OpNames() as seen:
        grads = torch.autograd.grad(outputs, inputs, seeds, allow_unused=True)
    return seen.names, grads


@pytest.mark.parametrize(("name", "layout"), in_layouts(BACKWARD_OPS))
def test_one_op(device, name, layout):
    scene = make_scene(device, layout).tracked()
    outputs = [out for out in CALLS[name](pointops, scene) if out.requires_grad]
    assert backward_pass(outputs, scene.floats)[0] == [f"pointops::{BACKWARD_OPS[name]}"]


@pytest.mark.parametrize("output", ["centers", "offsets"])
@pytest.mark.parametrize("dim", [3, 40])
def test_one_output_of_patchify(device, output, dim):
    torch.set_num_threads(3)  # wide rows of one cloud are shared among threads
    points = torch.rand(300, dim, device=device, requires_grad=True)
    (names, grads), (_, expected) = (
        backward_pass([getattr(ops.patchify(points, 40, 30), output)], points)
        for ops in (pointops, reference)
    )
    assert len(names) == 1
    torch.testing.assert_close(grads, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_each_reduction_of_chamfer(device, reduction):
    clouds = make_scene(device, batch=3).tracked()[:2]
    (names, grads), (_, expected) = (
        backward_pass([ops.chamfer_distance(*clouds, reduction=reduction)], clouds)
        for ops in (pointops, reference)
    )
    assert len(names) == 1
    torch.testing.assert_close(grads, expected)


@pytest.mark.parametrize(("name", "layout"), in_layouts(["knn", "ball_query-nearest-first", "patchify"]))
@pytest.mark.parametrize("dim", [3, 40])
def test_a_recorded_pass_gives_the_same_gradients(device, name, layout, dim):
    torch.set_num_threads(3)
    scene = make_scene(device, layout, queries=200, points=60, dim=dim).map(lambda tensor: tensor / dim)
    scene = scene.tracked()
    total = loss(CALLS[name](pointops, scene))
    plain, recorded = (
        torch.autograd.grad(total, scene[:2], retain_graph=True, create_graph=record, materialize_grads=True)
        for record in (False, True)
    )
    torch.testing.assert_close(plain, recorded, rtol=1e-4, atol=1e-4)


def test_the_gradient_of_a_missing_slot_is_ignored(device):
    query = torch.tensor([[0.0, 0.0]], device=device, requires_grad=True)
    points = torch.tensor([[1.0, 2.0], [9.0, 9.0]], device=device, requires_grad=True)
    pointops.ball_query(query, points, 3, 2).dist2.backward(torch.tensor([[1, torch.nan]], device=device))
    assert query.grad.tolist() == [[-2, -4]]
    assert points.grad.tolist() == [[2, 4], [0, 0]]
