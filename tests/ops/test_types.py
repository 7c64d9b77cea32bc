"""Types, autocast, strides and empty batches."""

import pytest
import torch

import pointops
from pointops import reference
from tests.ops.calls import CALLS, DIFFERENTIABLE, gradients, make_scene
from tests.ops.clouds import assert_identical

HALVES = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
DISTANCES = ("knn", "ball_query", "radius_query", "chamfer")


@HALVES
@pytest.mark.parametrize("name", CALLS)
def test_half_inputs_are_computed_in_float32(ops, device, name, dtype):
    scene = make_scene(device, dtype=dtype)
    wide = CALLS[name](ops, scene.map(torch.Tensor.float))
    if name.startswith(DISTANCES):
        assert_identical(CALLS[name](ops, scene), wide)
    else:
        assert_identical(
            CALLS[name](ops, scene), [out.to(dtype) if out.is_floating_point() else out for out in wide]
        )


@HALVES
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_half_gradients(device, name, dtype):
    scene = make_scene(device, dtype=dtype)
    wide = gradients(pointops, name, scene.map(torch.Tensor.float))
    for grad, expected in zip(gradients(pointops, name, scene), wide, strict=True):
        assert grad.dtype == dtype
        assert (grad - expected).abs().max() <= 0.03 * expected.abs().max()


@pytest.mark.parametrize("name", ["knn", "ball_query", "chamfer"])
@pytest.mark.parametrize("field", ["x", "y"])
def test_one_float64_cloud_makes_the_search_float64(ops, device, name, field):
    scene = make_scene(device)
    mixed = scene._replace(**{field: getattr(scene, field).double()})
    assert_identical(CALLS[name](ops, mixed), CALLS[name](ops, scene.map(torch.Tensor.double)))


@pytest.mark.parametrize("name", ["group", "interpolate", "tube_group", "tube_aggregate-mul-sum"])
@pytest.mark.parametrize(
    ("coordinates", "features"),
    [(torch.float32, torch.bfloat16), (torch.float64, torch.float32), (torch.float32, torch.float64)],
)
def test_features_keep_their_type(device, name, coordinates, features):
    scene = make_scene(device, dtype=coordinates)
    scene = scene._replace(
        features=scene.features.to(features), video_features=scene.video_features.to(features)
    )
    (out,), (expected,) = (CALLS[name](ops, scene) for ops in (pointops, reference))
    assert out.dtype == features
    torch.testing.assert_close(
        out.float(), expected.float(), rtol=1e-2 if features == torch.bfloat16 else 1e-5, atol=1e-5
    )
    assert [grad.dtype for grad in gradients(pointops, name, scene)] == [
        tensor.dtype for tensor in scene.floats
    ]


def test_without_features_tube_aggregate_has_the_weights_type(ops, device):
    scene = make_scene(device)
    assert (
        CALLS["tube_aggregate-bare-mean"](ops, scene._replace(weight=scene.weight.half()))[0].dtype
        == torch.float16
    )


@pytest.mark.parametrize("name", CALLS)
def test_autocast_changes_nothing(ops, device, name):
    scene = make_scene(device)
    with torch.autocast(device.type, torch.bfloat16):
        outputs = CALLS[name](ops, scene)
    assert_identical(outputs, CALLS[name](ops, scene))


VIEWS = {
    "transposed": lambda tensor: tensor.mT.contiguous().mT,
    "sliced": lambda tensor: torch.cat([tensor + 1, tensor], -1)[..., tensor.shape[-1] :],
    "stepped": lambda tensor: tensor.repeat_interleave(2, -1)[..., ::2],
    "unaligned": lambda tensor: torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view(tensor.shape),
    "expanded": lambda tensor: tensor[:1].expand(tensor.shape),
    "lazily negated": torch._neg_view,
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("name", CALLS)
def test_any_strides(device, name, view):
    scene = make_scene(device, "padded", channels=8).map(VIEWS[view])
    dense = scene.map(lambda tensor: tensor.resolve_neg().clone(memory_format=torch.contiguous_format))
    scene = scene._replace(x_sizes=VIEWS["stepped"](scene.x_sizes), y_sizes=VIEWS["stepped"](scene.y_sizes))
    assert_identical(CALLS[name](pointops, scene), CALLS[name](pointops, dense))


def test_strided_indices(device):
    scene = make_scene(device)
    idx = torch.randint(-1, 13, (2, 4, 7), device=device).mT
    assert_identical(pointops.gather(scene.y, idx), reference.gather(scene.y, idx))
    assert_identical(pointops.group(scene.y, idx, scene.x), reference.group(scene.y, idx, scene.x))


@pytest.mark.parametrize("name", CALLS)
def test_int32_lengths_and_ptr(device, name, layout):
    scene = make_scene(device, layout)
    narrow = scene._replace(x_sizes=scene.x_sizes.int(), y_sizes=scene.y_sizes.int())
    assert_identical(CALLS[name](pointops, narrow), CALLS[name](pointops, scene))


@pytest.mark.parametrize("empty", ["batch", "queries", "channels"])
@pytest.mark.parametrize("name", CALLS)
def test_empty_inputs(device, name, empty):
    scene = make_scene(device, **{empty: 0})
    torch.testing.assert_close(CALLS[name](pointops, scene), CALLS[name](reference, scene), equal_nan=True)
    if name in DIFFERENTIABLE:
        torch.testing.assert_close(
            gradients(pointops, name, scene), gradients(reference, name, scene), rtol=1e-4, atol=1e-4
        )


@pytest.mark.parametrize("name", CALLS)
def test_the_default_dtype_is_ignored(ops, device, name):
    scene = make_scene(device)
    expected = CALLS[name](ops, scene)
    torch.set_default_dtype(torch.float64)
    try:
        assert_identical(CALLS[name](ops, scene), expected)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("name", CALLS)
def test_inputs_are_left_alone(device, name, algorithm):
    scene = make_scene(device, "padded")
    copies = [tensor.clone() for tensor in scene]
    CALLS[name](pointops, scene)
    assert_identical(list(scene), copies)
