"""Under torch.func an op gives the right answer or raises; it is never silently wrong."""

import pytest
import torch

import pointops
from tests.ops.calls import CALLS, DIFFERENTIABLE, FIXED_SIZE, gradients, loss, make_scene


def as_loss(name, scene):
    return lambda *floats: loss(CALLS[name](pointops, scene.with_floats(*floats)))


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_grad(device, name):
    scene = make_scene(device)
    grads = torch.func.grad(as_loss(name, scene), tuple(range(6)))(*scene.floats)
    torch.testing.assert_close(grads, gradients(pointops, name, scene))


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.parametrize("recorded", [False, True])
def test_vjp(device, name, recorded):
    scene = make_scene(device)
    total, pull_back = torch.func.vjp(as_loss(name, scene), *scene.floats)
    with torch.set_grad_enabled(recorded):
        grads = pull_back(torch.ones_like(total))
    torch.testing.assert_close(grads, gradients(pointops, name, scene))


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("name", FIXED_SIZE)
def test_vmap(device, name):
    scenes = [make_scene(device) for _ in range(2)]
    stacked = map(torch.stack, zip(*(scene.floats for scene in scenes), strict=True))
    outputs = torch.func.vmap(lambda *floats: CALLS[name](pointops, scenes[0].with_floats(*floats)))(*stacked)
    expected = tuple(map(torch.stack, zip(*(CALLS[name](pointops, scene) for scene in scenes), strict=True)))
    torch.testing.assert_close(outputs, expected)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_jvp_raises(device, name):
    scene = make_scene(device)
    with pytest.raises(RuntimeError, match=r"(?i)forward.mode|jvp"):
        torch.func.jvp(as_loss(name, scene), scene.floats, scene.floats)
