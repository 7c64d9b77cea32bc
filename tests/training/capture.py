"""A stand-in for CUDA's graph capture, on the CPU.

As with the real one, a capture changes no tensor and draws no number, and a replay runs no Python of the
captured code: it repeats the recorded ops, with the recorded constants, on the recorded memory.
It cannot show a missing wait between streams, or what an op does inside its CUDA kernel.
"""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from pointops.training import replay
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
TO_HOST = (Tensor.tolist, Tensor.numpy, Tensor.cpu, Tensor.__array__)
FROM_HOST = (torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor)


class Refused(RuntimeError):
    """On a GPU this would wait for the device, or work on the host."""


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def address(tensor):
    return tensor.untyped_storage().data_ptr()


class HostCalls(TorchFunctionMode):
    """Refuses the traffic with the host that on the CPU is no op at all."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in TO_HOST:
            raise Refused(f"{function.__name__} reads values on the host")
        if function in FROM_HOST:
            raise Refused(f"{function.__name__} copies from the host")
        result = function(*args, **kwargs)
        if isinstance(result, Tensor) and not tensors_in(args, kwargs) and kwargs.get("device") is None:
            raise Refused(f"{function.__name__} without a device makes its tensor on the host")
        return result


class Ops(TorchDispatchMode):
    """Lists the ops that are dispatched, and refuses those that would wait for a GPU."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if torch.Tag.data_dependent_output in op.tags:
            raise Refused(f"{op} reads values on the host")
        if op.overloadpacket in INDEXING:
            if any(index.dtype == torch.bool for index in tensors_in(args[1])):
                raise Refused(f"{op} with a mask has a shape that depends on values")
        elif torch.Tag.dynamic_output_shape in op.tags:
            raise Refused(f"{op} has a shape that depends on values")
        if op is aten.lift_fresh.default and args[0].ndim:
            raise Refused("a list or an array is copied from the host")
        self.seen.append(op)
        return self.run(op, args, kwargs or {})

    def run(self, op, args, kwargs):
        return op(*args, **kwargs)


class Recording(Ops):
    """It has to run the ops to learn their shapes, so it keeps what `undo` needs."""

    def __init__(self):
        super().__init__()
        self.kernels, self.before, self.made, self.numbers = [], {}, {}, set()
        self.random_state = torch.get_rng_state()

    def run(self, op, args, kwargs):
        inputs = {address(tensor): tensor.untyped_storage() for tensor in tensors_in(args, kwargs)}
        for where, storage in inputs.items():
            if where not in self.made and where not in self.before:
                self.before[where] = storage, storage.clone()
        if op is aten.lift_fresh.default:  # the number in `tensor[i] = 1`, which a GPU can only fill in
            self.numbers |= inputs.keys()
        elif op.overloadpacket in (*INDEXING, aten.copy_) and self.numbers & inputs.keys():
            raise Refused(f"{op} copies a number from the host")

        fixed = tree_map_only(Tensor, Tensor.detach, (args, kwargs))  # the same memory, in today's shape
        result = op(*args, **kwargs)
        outputs = {i: out.detach() for i, out in enumerate(tensors_in(result)) if address(out) not in inputs}
        self.made |= {address(out): out.untyped_storage() for out in outputs.values()}
        if outputs or (op._schema.is_mutable and torch.Tag.inplace_view not in op.tags):
            self.kernels.append((op, *fixed, outputs))
        return result

    def undo(self):
        torch.set_rng_state(self.random_state)
        for storage, values in self.before.values():
            storage.copy_(values)
        for storage in self.made.values():
            storage.fill_(255)  # NaN, or -1


class Graph:
    def replay(self):
        with _disable_current_modes(), torch._C.DisableTorchFunction(), torch.no_grad():
            for op, args, kwargs, outputs in self.kernels:
                results = tensors_in(op(*args, **kwargs))
                for i, fixed in outputs.items():
                    if results[i].shape != fixed.shape:
                        raise Refused(f"{op} has a shape that depends on values")
                    fixed.copy_(results[i])


@contextmanager
def capture(graph, stream=None, capture_error_mode="global"):
    recording = Recording()
    with HostCalls(), recording:
        yield
    recording.undo()
    graph.kernels = recording.kernels


def install(monkeypatch):
    """Make training take the CPU for a device that has graphs."""
    stream = SimpleNamespace(wait_stream=lambda other: None)
    monkeypatch.setattr(replay, "GRAPH_DEVICE", "cpu")
    monkeypatch.setattr(replay, "gc", SimpleNamespace(collect=lambda: 0))  # slower than the runs themselves
    monkeypatch.setattr(torch.cuda, "Stream", lambda: stream)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: stream)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", capture)
