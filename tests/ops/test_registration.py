"""Every `torch.ops.pointops` op passes opcheck, and is as safe to call as the function that wraps it."""

from functools import cache

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import pointops
from pointops.compat._columns import blend
from pointops.compat._manhattan import manhattan_knn
from tests.ops.calls import CALLS, loss, make_scene
from tests.ops.clouds import assert_identical

REGISTERED = sorted(name for name in torch._C._dispatch_get_all_op_names() if name.startswith("pointops::"))
BAD_INPUT = (ValueError, TypeError, IndexError)


class Recorder(TorchDispatchMode):
    """Keeps the arguments of each op's first call."""

    def __init__(self):
        super().__init__()
        self.calls, self.backward = {}, False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "pointops":
            kept = [arg.detach() if self.backward and torch.is_tensor(arg) else arg for arg in args]
            self.calls.setdefault(op.name(), (op, kept, kwargs or {}))
        return op(*args, **kwargs or {})


def adapter_calls(device):
    """The ops that only the adapters use, which take padded batches alone."""
    s = make_scene(device, "padded", batch=3, short=3).tracked()
    idx, distances = manhattan_knn(s.x, s.y, 3, lengths=s.y_sizes, query_lengths=s.x_sizes)
    return [distances, blend(s.features.mT, idx, s.x)]


@cache
def recorded_calls(device, layout):
    torch.manual_seed(0)
    scene = make_scene(
        device, layout, batch=3, short=3
    ).tracked()  # No missing centre: opcheck takes NaN for a mismatch.
    with Recorder() as recorder:
        outputs = [out for call in CALLS.values() for out in call(pointops, scene)]
        outputs += adapter_calls(device)
        recorder.backward = True
        loss(outputs).backward()
    return recorder.calls


def variations(call, change):
    """The op's outcome, as a function of how one tensor argument is stored, for each such argument."""
    op, args, kwargs = call
    args = [arg.detach() if torch.is_tensor(arg) else arg for arg in args]
    for position, arg in enumerate(args):
        if torch.is_tensor(arg) and arg.ndim:
            for changed in change(arg):
                yield [outcome(op, [*args[:position], one, *args[position + 1 :]], kwargs) for one in changed]


def outcome(op, args, kwargs):
    try:
        return op(*args, **kwargs)
    except BAD_INPUT:
        return None


def test_every_op_is_reached(device):
    assert sorted(recorded_calls(device, "padded")) == REGISTERED
    assert len(REGISTERED) >= 5


@pytest.mark.compile
@pytest.mark.parametrize("name", REGISTERED)
def test_opcheck(device, name, layout):
    op, args, kwargs = recorded_calls(device, layout)[name]
    args = [
        arg.detach().clone().requires_grad_(arg.requires_grad) if torch.is_tensor(arg) else arg
        for arg in args
    ]
    assert set(torch.library.opcheck(op, args, kwargs).values()) == {"SUCCESS"}


@pytest.mark.parametrize("name", REGISTERED)
def test_raw_ops_honour_strides(device, name, layout):
    def strided(tensor):
        yield tensor, torch.stack([tensor, tensor + 1], -1)[..., 0]

    for dense, spread in variations(recorded_calls(device, layout)[name], strided):
        assert dense is not None
        torch.testing.assert_close(spread, dense, equal_nan=True)


@pytest.mark.cpu_only
@pytest.mark.parametrize("name", REGISTERED)
def test_raw_ops_never_read_past_a_tensor_that_is_too_small(device, name, layout):
    def shortened(tensor):
        for axis in range(tensor.ndim):
            short = tensor.narrow(axis, 0, max(tensor.shape[axis] - 1, 0))
            tails = [tensor.new_full([tensor.numel()], value) for value in (0, 1)]
            yield [torch.cat([short.flatten(), tail])[: short.numel()].view(short.shape) for tail in tails]

    for before_zeros, before_ones in variations(recorded_calls(device, layout)[name], shortened):
        assert_identical(before_zeros, before_ones)


@pytest.mark.cpu_only
@pytest.mark.parametrize("name", REGISTERED)
def test_raw_ops_refuse_wild_indices(device, name, layout):
    def wild(tensor):
        if tensor.dtype in (torch.int32, torch.int64):
            yield [torch.full_like(tensor, value) for value in (2**30, -(2**30))]

    for outcomes in variations(recorded_calls(device, layout)[name], wild):
        assert outcomes == [None, None]


def test_build_info():
    assert {"cuda", "isa", "openmp", "version"} <= pointops.build_info().keys()
