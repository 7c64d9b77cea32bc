"""First and second derivatives of every op."""

import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck

import pointops
from pointops import reference
from tests.ops.calls import (
    CALLS,
    DIFFERENTIABLE,
    ONCE_DIFFERENTIABLE,
    finite_outputs,
    gradients,
    in_layouts,
    loss,
    make_scene,
)
from tests.ops.clouds import assert_identical

# Atomic additions on CUDA come in any order.
CHECK = {"fast_mode": True, "nondet_tol": 1e-10}


def as_function(ops, name, scene):
    return lambda *floats: finite_outputs(CALLS[name](ops, scene.with_floats(*floats)))


@pytest.mark.parametrize(("name", "layout"), in_layouts(DIFFERENTIABLE))
def test_gradcheck(ops, device, name, layout):
    scene = make_scene(device, layout, torch.float64).tracked()
    assert gradcheck(as_function(ops, name, scene), scene.floats, **CHECK)


@pytest.mark.parametrize(("name", "layout"), in_layouts(DIFFERENTIABLE))
@pytest.mark.parametrize(("dim", "channels"), [(3, 37), (5, 1)])
def test_float32_gradients_match_the_reference(device, name, layout, dim, channels):
    scene = make_scene(device, layout, queries=35, points=50, channels=channels, dim=dim)
    torch.testing.assert_close(
        gradients(pointops, name, scene), gradients(reference, name, scene), rtol=1e-3, atol=1e-3
    )


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_each_input_may_be_the_only_one_that_needs_a_gradient(device, name):
    scene = make_scene(device)
    for position, expected in enumerate(gradients(pointops, name, scene)):
        if expected.any():
            floats = list(scene.floats)
            floats[position] = floats[position].clone().requires_grad_()
            loss(CALLS[name](pointops, scene.with_floats(*floats))).backward()
            torch.testing.assert_close(floats[position].grad, expected)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_an_expanded_output_gradient(device, name):
    scene = make_scene(device).tracked()
    totals = [
        sum(out.sum() for out in CALLS[name](ops, scene) if out.requires_grad)
        for ops in (pointops, reference)
    ]
    grads = [torch.autograd.grad(total, scene.floats, materialize_grads=True) for total in totals]
    torch.testing.assert_close(*grads, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.parametrize("trouble", ["coincident", "holes"])
def test_gradients_are_finite(device, name, trouble):
    scene = make_scene(device)
    if trouble == "coincident":
        scene.x[:, :4], scene.y[:, 4:8], scene.video[:, :, 1:3] = scene.y[:, :4], scene.y[:, :4], 0.5
    else:
        scene.x[0, 0, 1], scene.y[0, 0], scene.y[0, 5, 2], scene.video[0, :, :2] = (
            torch.nan,
            torch.nan,
            torch.inf,
            torch.nan,
        )
        scene.features[0, 0], scene.video_features[0, :, :2] = torch.nan, torch.nan
    grads = gradients(pointops, name, scene)
    assert all(grad.isfinite().all() for grad in grads)
    torch.testing.assert_close(grads, gradients(reference, name, scene), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "layout"), in_layouts([name for name in DIFFERENTIABLE if name not in ONCE_DIFFERENTIABLE])
)
def test_second_derivatives_are_right(device, name, layout):
    scene = make_scene(device, layout, torch.float64).tracked()
    assert gradgradcheck(as_function(pointops, name, scene), scene.floats, **CHECK)


@pytest.mark.parametrize("name", ONCE_DIFFERENTIABLE)
def test_other_second_derivatives_raise(device, name):
    scene = make_scene(device).tracked()
    # The loss is linear in the op's output, so only the saved inputs tie the gradient to the graph.
    grads = torch.autograd.grad(
        loss(CALLS[name](pointops, scene)), scene.floats, create_graph=True, allow_unused=True
    )
    penalty = sum(grad.square().sum() for grad in grads if grad is not None)
    with pytest.raises(RuntimeError, match=r"second|twice"):
        (penalty + sum(tensor.sum() for tensor in scene.floats)).backward()


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_forward_mode_raises(device, name):
    with forward_ad.dual_level():
        scene = make_scene(device).map(lambda tensor: forward_ad.make_dual(tensor, torch.ones_like(tensor)))
        with pytest.raises(RuntimeError, match=r"(?i)forward.mode|jvp"):
            CALLS[name](pointops, scene)


@pytest.mark.parametrize("name", CALLS)
def test_no_graph_is_built_unless_needed(device, name):
    scene = make_scene(device)
    expected = CALLS[name](pointops, scene)
    assert not any(out.requires_grad for out in expected)
    assert_identical(CALLS[name](pointops, scene.tracked()), expected)
    for mode in (torch.no_grad, torch.inference_mode):
        tracked = scene.tracked()
        with mode():
            outputs = CALLS[name](pointops, tracked)
        assert not any(out.requires_grad for out in outputs)
        assert_identical(outputs, expected)


@pytest.mark.parametrize("name", ["knn", "chamfer", "interpolate", "tube_aggregate-mul-sum"])
def test_changing_an_input_before_backward_is_noticed(device, name):
    scene = make_scene(device).tracked().map(torch.clone)
    total = loss(CALLS[name](pointops, scene))
    scene.map(lambda tensor: tensor.add_(1))
    with pytest.raises(RuntimeError, match="inplace"):
        total.backward()
