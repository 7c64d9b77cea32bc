"""A kernel's arguments cross into the native module by name, and each is checked against its type."""

import pytest
import torch

from pointops._native import launch
from pointops._views import padded_clouds


@pytest.fixture
def fields(device):
    line = torch.tensor([[[0.0], [1.0], [5.0]]], device=device)
    idx = torch.full((1, 2), -7, device=device)
    points = padded_clouds(line, count=1, rows=3, dim=1)
    return {"points": points, "k": 2, "start": 1, "starts": None, "counts": None, "idx": idx}


def run(fields):
    launch("fps", fields["points"]["data"], **fields)


def backwards(fields):
    return dict(reversed(fields.items()))


def test_order_means_nothing(fields):
    run(backwards(fields | {"points": backwards(fields["points"])}))
    assert fields["idx"].tolist() == [[1, 2]]


@pytest.mark.parametrize("nested", [False, True])
def test_a_wrong_name_raises(fields, nested):
    struct, name = (fields["points"], "rows") if nested else (fields, "k")
    struct["size"] = struct[name]
    with pytest.raises(TypeError, match=r"has only \d fields, got .*'size'"):
        run(fields)
    del struct[name]
    with pytest.raises(TypeError, match=f"lacks the field {name}"):
        run(fields)
    assert fields["idx"].tolist() == [[-7, -7]]


@pytest.mark.parametrize(
    ("name", "value"),
    [("k", 2.0), ("k", True), ("k", None), ("k", torch.tensor(2)), ("starts", 1), ("rows", 3.0),
     ("lengths", [3]), ("prefix", None)],
)  # fmt: skip
def test_a_wrong_type_raises(fields, name, value):
    (fields if name in fields else fields["points"])[name] = value
    with pytest.raises(TypeError, match=f"{name} must be .*, got {type(value).__name__}"):
        run(fields)


def test_a_struct_is_never_read_by_position(fields):
    with pytest.raises(TypeError, match="points must be a dict, got tuple"):
        launch("fps", fields["idx"], **fields | {"points": tuple(fields["points"].values())})
