"""The ops' ONNX translations give in ONNX Runtime what the kernels give."""

import subprocess
import sys

import pytest
import torch
from torch.export import Dim
from torch.testing import assert_close

import pointops
from tests.ops.calls import CALLS, FIXED_SIZE, Scene, in_layouts, make_scene

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")
pytestmark = [pytest.mark.compile, pytest.mark.cpu_only]


class Network(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, inputs):
        return self.function(*inputs)


class Exported:
    """A function that returns tuples of tensors by name. All sizes are dynamic, but those of a last axis."""

    def __init__(self, function, *examples, optimize=False):
        self.function = function
        sizes = [dict.fromkeys(range(max(each.ndim - 1, 1)), Dim.AUTO) for each in examples]
        self.model = torch.onnx.export(
            Network(function).eval(),
            (list(examples),),
            dynamic_shapes=(sizes,),
            dynamo=True,
            optimize=optimize,
            verbose=False,
        ).model_proto
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self.session = onnxruntime.InferenceSession(self.model.SerializeToString(), options)

    def check(self, *inputs, rounded=()):
        """Bit for bit, except for the results whose names begin with one of `rounded`."""
        feeds = {own.name: each.numpy() for own, each in zip(self.session.get_inputs(), inputs, strict=True)}
        outputs = iter(self.session.run(None, feeds))
        for name, expected in self.function(*inputs).items():
            got = [torch.from_numpy(next(outputs)) for _ in expected]
            tolerance = {} if name.startswith(rounded) else {"atol": 0, "rtol": 0}
            assert_close({name: got}, {name: list(expected)}, equal_nan=True, **tolerance)


SUMS = ("chamfer", "interpolate", "estimate_normals", "tube_aggregate")


def tensors(scene):
    return [tensor for tensor in scene if tensor is not None]


def with_ties_and_gaps(scene):
    def spoil(points):
        points = (points * 4).round() / 4
        points[..., 1, 0], points[..., 4, 2], points[..., 5, :] = torch.nan, torch.inf, -torch.inf
        return points

    return scene._replace(x=spoil(scene.x), y=spoil(scene.y), video=spoil(scene.video))


@pytest.mark.parametrize(
    ("layout", "dtype"), [("plain", torch.float32), ("padded", torch.float64), ("packed", torch.float32)]
)
def test_every_fixed_size_op_at_any_size(layout, dtype):
    names = [name for name, own in in_layouts(FIXED_SIZE) if own == layout]

    def calls(*inputs):
        return {name: CALLS[name](pointops, Scene(*inputs)) for name in names}

    exported = Exported(calls, *tensors(make_scene("cpu", layout, dtype, batch=3)))
    onnx.checker.check_model(exported.model)
    assert {opset.domain for opset in exported.model.opset_import} == {""}
    for sizes in ({"batch": 1, "short": 6}, {"batch": 4, "queries": 300, "points": 90, "short": 0}, {}):
        scene = make_scene("cpu", layout, dtype, **sizes)
        exported.check(*tensors(scene), rounded=SUMS)
        exported.check(*tensors(with_ties_and_gaps(scene)), rounded=SUMS)


def test_options_types_and_mixed_layouts():
    def calls(points, video, numbers, lengths):
        cloud, plane = points[0], points[..., :2].half()
        idx = pointops.fps(points, points.shape[1] // 2, start=numbers, counts=numbers.int() + 1)
        centers = pointops.gather(cloud, pointops.fps(cloud, 3, start=2))
        options = {"padding": (1, 1), "pad_mode": "replicate", "lengths": lengths}
        tubes = pointops.tube_query(video, 0.5, 4, anchors=video[:, :, :3], **options)
        ranks = (points[..., 0] > 0.5).cumsum(1)
        return {
            "fps": (idx,),
            "gather": (
                pointops.gather(points > 0.5, idx, fill=1),
                pointops.gather(ranks[..., None], idx, fill=-7),
            ),
            "one cloud": tuple(pointops.knn(centers, cloud, 2)),
            "half": tuple(pointops.knn(plane, plane, 3)),
            "none": (pointops.fps(points, 0), *pointops.knn(points[:, :0], points, 2)),
            "too many": tuple(pointops.patchify(points, 40, 50, lengths=numbers)),
            "tubes": (tubes.idx, tubes.frames, pointops.tube_group(video, tubes)),
            "estimate_normals": (pointops.estimate_normals(points, 5, lengths=numbers).normals,),
            "searchsorted": (
                torch.searchsorted(ranks, ranks + 1),
                torch.searchsorted(ranks[0], ranks, right=True, out_int32=True),
            ),
        }

    def inputs(batch, size):
        video, lengths = torch.rand(batch, 4, size, 3), torch.randint(size, (batch, 4))
        return torch.rand(batch, size, 3), video, torch.tensor([2, 7, 1, 5][:batch]), lengths

    Exported(calls, *inputs(3, 20)).check(*inputs(4, 32), rounded=SUMS)


def test_large_clouds_are_pruned_to_the_same_result():
    def calls(query, points, lengths):
        return {
            "knn": tuple(pointops.knn(query, points, 9, lengths=lengths)),
            "first": tuple(pointops.ball_query(query, points, 0.1, 5, lengths=lengths)),
            "nearest": tuple(pointops.ball_query(query, points, 0.05, 5, order="nearest", lengths=lengths)),
        }

    exported = Exported(calls, torch.rand(2, 5, 3), torch.rand(2, 20, 3), torch.tensor([20, 3]))
    query, points, lengths = torch.rand(3, 1100, 3) * 1.2, torch.rand(3, 4200, 3), torch.tensor([4200, 4, 0])
    exported.check(query, points, lengths)
    query[:, ::5, 1], points[:, ::3, 0] = torch.inf, torch.nan
    exported.check((query * 16).round() / 16, (points * 16).round() / 16, lengths)


def test_a_network_exports_with_the_defaults_and_fps_is_not_unrolled():
    def network(count):
        def patches(points):
            centers = pointops.gather(points, pointops.fps(points, count))
            return {
                "pooled": (pointops.group(points, pointops.knn(centers, points, 4).idx, centers).amax(2),)
            }

        return Exported(patches, torch.rand(2, 600, 3), optimize=True)

    few, many = network(8), network(512)
    assert many.model.ByteSize() < 1.5 * few.model.ByteSize()
    many.check(torch.rand(1, 700, 3))


@pytest.mark.parametrize("name", sorted(CALLS.keys() - FIXED_SIZE))
def test_an_op_whose_size_depends_on_the_data_says_so(name):
    with pytest.raises(torch.onnx.OnnxExporterError, match=f"pointops.{name} cannot be exported to ONNX"):
        Exported(lambda *inputs: CALLS[name](pointops, Scene(*inputs)), *tensors(make_scene("cpu")))


def test_the_translations_are_found_when_the_exporter_was_loaded_first():
    script = """
import onnxscript.function_libs.torch_lib.ops, pointops
from onnxscript.function_libs.torch_lib.registration import default_registry
assert "pointops::fps" in default_registry
"""
    subprocess.run([sys.executable, "-c", script], check=True)
