"""Bad input raises an error of the right type that names the argument and what came."""

import numpy as np
import pytest
import torch

import pointops
from pointops import _C, reference

NAN = float("nan")


def valid_arguments(op, device, packed):
    def rand(*shape):
        return torch.rand(shape, device=device).flatten(0, 1) if packed else torch.rand(shape, device=device)

    query, points, features = rand(2, 4, 3), rand(2, 10, 3), rand(2, 10, 5)
    idx = torch.zeros_like(query, dtype=torch.int64)
    video, video_features = (torch.rand(2, 4, 10, width, device=device) for width in (3, 5))
    tubes = reference.tube_query(video, 0.5, 3, spatial_stride=2)
    return {
        "fps": {"points": points, "k": 3},
        "knn": {"query": query, "points": points, "k": 3},
        "ball_query": {"query": query, "points": points, "radius": 0.5, "k": 3},
        "radius_query": {"query": query, "points": points, "radius": 0.5},
        "Index": {"points": points},
        "gather": {"values": features, "idx": idx},
        "group": {"points": points, "idx": idx, "centers": query, "features": features},
        "patchify": {"points": points, "num_patches": 3, "patch_size": 4},
        "chamfer_distance": {"x": query, "y": points},
        "interpolate": {"query": query, "points": points, "features": features},
        "tube_query": {"video": video, "radius": 0.5, "k": 3, "spatial_stride": 2},
        "tube_group": {"video": video, "tubes": tubes, "features": video_features},
        "tube_aggregate": {
            "video": video,
            "tubes": tubes,
            "weight": video_features[0, 0, :3].T,
            "features": video_features,
        },
    }[op]


def check(device, op, changes, error, words, packed=False):
    """`changes` replaces arguments: a list becomes a tensor, and a function is applied to the valid value."""
    arguments = valid_arguments(op, device, packed)
    for name, change in changes.items():
        if isinstance(change, list):
            change = torch.tensor(change, device=device)
        arguments[name] = change(arguments[name]) if callable(change) else change
    with pytest.raises(error) as raised:
        getattr(pointops, op)(**arguments)
    for word in words.split():
        assert word in str(raised.value)


def first(tensor):
    return tensor[:1]


def narrower(tensor):
    return tensor[..., :2]


def shorter(tensor):
    return tensor[..., :-1, :]


def filled(value):
    return lambda tensor: torch.full_like(tensor, value)


def in_tubes(field, change):
    return {"tubes": lambda tubes: tubes._replace(**{field: change(getattr(tubes, field))})}


COORDINATES = [
    ("fps", "points"), ("knn", "query"), ("knn", "points"), ("ball_query", "query"), ("ball_query", "points"),
    ("group", "points"), ("group", "centers"), ("patchify", "points"), ("chamfer_distance", "x"),
    ("chamfer_distance", "y"), ("interpolate", "query"), ("interpolate", "points"), ("tube_query", "video"),
    ("tube_group", "video"), ("tube_aggregate", "video"), ("radius_query", "query"),
    ("radius_query", "points"), ("Index", "points"),
]  # fmt: skip


@pytest.mark.parametrize(("op", "name"), COORDINATES)
def test_integer_coordinates(device, op, name):
    check(device, op, {name: torch.Tensor.long}, TypeError, f"{name} int64")


@pytest.mark.parametrize(("op", "name"), COORDINATES)
def test_arrays_instead_of_tensors(device, op, name):
    check(device, op, {name: lambda tensor: tensor.cpu().numpy()}, TypeError, f"{name} ndarray")


@pytest.mark.parametrize(("op", "name"), COORDINATES)
@pytest.mark.parametrize("change", [torch.flatten, lambda tensor: tensor[None, None]], ids=["few", "many"])
def test_wrong_number_of_axes(device, op, name, change):
    check(device, op, {name: change}, ValueError, name)


@pytest.mark.parametrize(
    ("op", "name"),
    [("knn", "query"), ("ball_query", "query"), ("gather", "idx"), ("group", "features"),
     ("chamfer_distance", "y"), ("interpolate", "features"), ("tube_group", "features"),
     ("tube_aggregate", "weight")],
)  # fmt: skip
def test_mixed_devices(device, op, name):
    other = "meta" if device.type == "cpu" else "cpu"
    check(device, op, {name: lambda tensor: tensor.to(other)}, ValueError, f"{name} {other}")


@pytest.mark.parametrize(
    ("op", "changes", "words"),
    [
        ("fps", {"k": 11}, "k 11 10"),
        ("fps", {"k": -1}, "k -1"),
        ("fps", {"points": lambda points: points[..., :0]}, "points"),
        ("fps", {"points": lambda points: points[0], "k": 11}, "k 11 10"),
        ("fps", {"start": [0, 0, 0]}, "start 3"),
        ("fps", {"counts": [1]}, "counts 1"),
        ("fps", {"lengths": [1, 2, 3]}, "lengths 3"),
        ("fps", {"ptr": [0, 10, 20]}, "ptr"),
        ("knn", {"k": 11}, "k 11 10"),
        ("knn", {"k": -2}, "k -2"),
        ("knn", {"query": narrower}, "query 2 3"),
        ("knn", {"query": first}, "query 1 2"),
        ("knn", {"query": lambda query: query[0]}, "query"),
        ("knn", {"query_lengths": [1]}, "query_lengths"),
        ("knn", {"exclude_self": True}, "exclude_self 4 10"),
        ("Index", {"lengths": [1]}, "lengths 1"),
        ("radius_query", {"radius": NAN}, "radius nan"),
        ("radius_query", {"points": pointops.Index, "lengths": [1, 1]}, "Index lengths"),
        ("ball_query", {"radius": -0.5}, "radius -0.5"),
        ("ball_query", {"radius": NAN}, "radius nan"),
        ("ball_query", {"k": -1}, "k -1"),
        ("ball_query", {"order": "random"}, "order random index nearest"),
        ("ball_query", {"pad": "last"}, "pad last none first"),
        ("gather", {"idx": first}, "idx"),
        ("gather", {"values": torch.flatten}, "values"),
        ("gather", {"values": torch.Tensor.long, "fill": NAN}, "fill int64 nan"),
        ("gather", {"values": torch.Tensor.long, "fill": 0.5}, "fill int64 0.5"),
        ("gather", {"values": torch.Tensor.byte, "fill": 300}, "fill uint8 300"),
        ("group", {"centers": shorter}, "centers"),
        ("group", {"centers": narrower}, "centers"),
        ("group", {"features": shorter}, "features 9 10"),
        ("patchify", {"num_patches": 11}, "num_patches 11 10"),
        ("patchify", {"patch_size": 11}, "patch_size 11 10"),
        ("patchify", {"patch_size": -1}, "patch_size -1"),
        ("chamfer_distance", {"y": first}, "y"),
        ("chamfer_distance", {"y": narrower}, "y"),
        ("chamfer_distance", {"x_lengths": [1]}, "x_lengths"),
        ("chamfer_distance", {"reduction": "max"}, "reduction max mean"),
        ("interpolate", {"features": shorter}, "features 9 10"),
        ("interpolate", {"k": -1}, "k -1"),
        ("interpolate", {"k": 2**40}, f"k {2**40}"),
        ("interpolate", {"power": NAN}, "power nan"),
        ("interpolate", {"power": 1e39}, "power 1e+39"),
        ("interpolate", {"eps": -1}, "eps -1"),
        ("tube_query", {"video": narrower}, "video"),
        ("tube_query", {"kernel": 2}, "kernel 2 odd"),
        ("tube_query", {"kernel": 5}, "kernel 5"),
        ("tube_query", {"stride": 2}, "stride 2"),
        ("tube_query", {"stride": 0}, "stride 0"),
        ("tube_query", {"padding": (-1, 0)}, "padding -1"),
        ("tube_query", {"padding": (0, 2**62)}, f"padding {2**62}"),
        ("tube_query", {"padding": (10**9, 10**9)}, "padding kernel taps"),
        ("tube_query", {"kernel": 10**5 + 1, "padding": (10**5, 10**5)}, "padding kernel taps"),
        ("tube_query", {"pad_mode": "zeros"}, "pad_mode zeros empty replicate"),
        ("tube_query", {"spatial_stride": 0}, "spatial_stride 0"),
        ("tube_query", {"spatial_stride": None}, "spatial_stride anchors"),
        ("tube_query", {"radius": -1.0}, "radius -1"),
        ("tube_query", {"lengths": [10, 10]}, "lengths"),
        ("tube_query", {"anchors": [[[[0.0, 0.0, 0.0]]]]}, "anchors"),
        ("tube_group", {"features": shorter}, "features"),
        ("tube_group", in_tubes("anchors", shorter), "anchors"),
        ("tube_group", in_tubes("frames", first), "frames"),
        ("tube_aggregate", {"weight": narrower}, "weight"),
        ("tube_aggregate", {"features": narrower}, "features 2 5"),
        ("tube_aggregate", {"combine": "cat"}, "combine cat mul add"),
        ("tube_aggregate", {"pool": "min"}, "pool min sum mean max"),
    ],
)
def test_bad_shapes_and_options(device, op, changes, words):
    check(device, op, changes, ValueError, words)


@pytest.mark.parametrize(
    ("op", "changes", "words"),
    [
        ("fps", {"lengths": [10, 10]}, "lengths"),
        ("fps", {"ptr": [[0, 20]]}, "ptr"),
        ("knn", {"ptr": [0, 10, 20]}, "ptr"),
        ("knn", {"ptr": [0, 10, 20], "query_ptr": [0, 2, 4, 8]}, "query_ptr"),
        ("chamfer_distance", {"x_ptr": [0, 4, 8]}, "_ptr"),
    ],
)
def test_bad_packed_shapes(device, op, changes, words):
    check(device, op, changes, ValueError, words, packed=True)


@pytest.mark.parametrize(
    ("op", "changes", "words"),
    [
        ("fps", {"lengths": [1.0, 2.0]}, "lengths float32"),
        ("fps", {"start": [1.0, 2.0]}, "start float32"),
        ("gather", {"idx": torch.Tensor.float}, "idx float32"),
        ("group", {"idx": torch.Tensor.bool}, "idx bool"),
        ("interpolate", {"features": torch.Tensor.long}, "features int64"),
        ("interpolate", {"power": torch.ones((), requires_grad=True)}, "power gradient"),
    ],
)
def test_bad_types(device, op, changes, words):
    check(device, op, changes, TypeError, words)


@pytest.mark.parametrize(
    ("op", "changes", "words"),
    [
        ("fps", {"k": 2.5}, "'k' int float"),
        ("fps", {"k": 2**70}, f"'k' {2**70}"),
        ("fps", {"k": [2, 3]}, "'k' Tensor"),
        ("fps", {"lengths": (10, 10)}, "'lengths' Tensor tuple"),
        ("knn", {"k": None}, "'k' NoneType"),
        ("ball_query", {"radius": "1"}, "'radius' float str"),
        ("ball_query", {"order": 1}, "'order' str int"),
        ("gather", {"fill": None}, "'fill' NoneType"),
        ("group", {"features": lambda features: features.cpu().numpy()}, "'features' ndarray"),
        ("chamfer_distance", {"squared": "no"}, "'squared' bool str"),
        ("interpolate", {"eps": None}, "'eps' NoneType"),
        ("tube_query", {"spatial_stride": 2.0}, "'spatial_stride' int float"),
    ],
)
def test_types_that_the_schema_refuses(device, op, changes, words):
    check(device, op, changes, TypeError, words)


@pytest.mark.parametrize("k", [3, np.int32(3), torch.tensor(3)], ids=lambda k: type(k).__name__)
def test_a_kernels_own_error_is_not_blamed_on_an_argument(device, monkeypatch, k):
    def fail(*_):
        raise RuntimeError("out of memory")

    monkeypatch.setattr(_C, "search", fail)
    check(device, "ball_query", {"k": k, "radius": np.float32(1)}, RuntimeError, "memory")


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("op", "changes", "words"),
    [
        ("fps", {"lengths": [10, 11]}, "lengths 11"),
        ("fps", {"lengths": [-1, 10]}, "lengths -1"),
        ("fps", {"start": -1}, "start -1"),
        ("fps", {"start": 10}, "start 10"),
        ("fps", {"start": [0, 10]}, "start 10"),
        ("fps", {"start": [-1, 0]}, "start -1"),
        ("fps", {"start": 5, "lengths": [10, 5]}, "start 5"),
        ("fps", {"counts": [4, 0]}, "counts 4"),
        ("fps", {"counts": [0, -1]}, "counts -1"),
        ("Index", {"lengths": [10, 11]}, "lengths 11"),
        ("radius_query", {"lengths": [10, 11]}, "lengths 11"),
        ("knn", {"lengths": [10, 11]}, "lengths 11"),
        ("knn", {"query_lengths": [5, 4]}, "query_lengths 5"),
        ("ball_query", {"lengths": [2**40, 1]}, f"lengths {2**40}"),
        ("patchify", {"lengths": [10, 11]}, "lengths 11"),
        ("chamfer_distance", {"x_lengths": [5, 4]}, "x_lengths 5"),
        ("chamfer_distance", {"y_lengths": [11, 4]}, "y_lengths 11"),
        ("interpolate", {"lengths": [10, 11]}, "lengths 11"),
        ("tube_query", {"lengths": [[10] * 4, [10, 11, 10, 10]]}, "lengths 11"),
    ],
)
def test_values_out_of_range(device, op, changes, words):
    check(device, op, changes, ValueError, words)


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "ptr", [[1, 10, 20], [0, 10, 19], [0, 10, 21], [0, 25, 20], [0, -1, 20], [1, 1, 1]], ids=str
)
@pytest.mark.parametrize(
    ("op", "name", "others"),
    [
        ("fps", "ptr", {}),
        ("knn", "ptr", {"query_ptr": [0, 4, 8]}),
        ("chamfer_distance", "y_ptr", {"x_ptr": [0, 4, 8]}),
    ],
)
def test_ptr_must_rise_from_zero_to_the_number_of_rows(device, op, name, others, ptr):
    check(device, op, {name: ptr} | others, ValueError, name, packed=True)


@pytest.mark.cpu_only
@pytest.mark.parametrize("index", [-2, 10, 2**32])
@pytest.mark.parametrize("op", ["gather", "group", "tube_group", "tube_aggregate"])
def test_indices_out_of_range(device, op, index):
    changes = in_tubes("idx", filled(index)) if op.startswith("tube") else {"idx": filled(index)}
    check(device, op, changes, IndexError, f"idx {index}")


@pytest.mark.cpu_only
@pytest.mark.parametrize("frame", [-2, 4])
@pytest.mark.parametrize("op", ["tube_group", "tube_aggregate"])
def test_frames_out_of_range(device, op, frame):
    check(device, op, in_tubes("frames", filled(frame)), IndexError, f"frames {frame}")
