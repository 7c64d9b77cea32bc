"""Replaying kernels as a CUDA graph. Launched one by one, they keep a fast GPU mostly idle."""

import gc
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from ..data import Batch
from ..data.batch import NO_LABEL
from ..models import Task

GRAPH_DEVICE = "cuda"
EAGER_CALLS = 2  # in which libraries choose their kernels, and torch.compile compiles
Result = TypeVar("Result")


def not_capturable(task: Task) -> list[str]:
    """The names of the task's and the backbone's class, unless they themselves say `capturable = True`.

    Trying a capture would not tell: one that has frozen a Python counter succeeds, and trains wrongly.
    """
    kinds = type(task), type(task.encoder.backbone)
    return [kind.__name__ for kind in kinds if not vars(kind).get("capturable")]


def padded(raw: Batch) -> Batch:
    """With absent points up to a power of two, so that ragged data comes in few shapes."""
    size = raw.points.shape[-2]
    extra = (1 << (size - 1).bit_length()) - size
    if not extra:
        return raw
    return Batch(
        F.pad(raw.points, (0, 0, 0, extra), value=torch.nan),
        {name: F.pad(values, (0, 0, 0, extra)) for name, values in raw.channels.items()},
        raw.labels,
        None if raw.point_labels is None else F.pad(raw.point_labels, (0, extra), value=NO_LABEL),
    )


class Replay(Generic[Result]):
    """Stands in for a function of batches, with a graph for each shape that they come in.

    A call may overwrite the tensors that an earlier one returned. Whatever else the function reads must
    change only in place.
    """

    def __init__(self, function: Callable[..., Result]) -> None:
        self._function = function
        self._graphs: dict[Hashable, _Graph[Result]] = {}

    def __call__(self, *batches: Batch) -> Result:
        tensors = _tensors(batches)
        shapes = tuple(None if tensor is None else (tensor.shape, tensor.dtype) for tensor in tensors)
        if shapes not in self._graphs:
            self._graphs[shapes] = _Graph(self._function, [batch.map(torch.clone) for batch in batches])
        graph = self._graphs[shapes]
        for fixed, new in zip(_tensors(graph.inputs), tensors, strict=True):
            if fixed is not None and new is not None:
                fixed.copy_(new)
        return graph.run()


class _Graph(Generic[Result]):
    """torch's recipe: warm up on a side stream, capture, replay. The warm-up calls are real ones."""

    def __init__(self, function: Callable[..., Result], inputs: list[Batch]) -> None:
        self._function, self.inputs, self._calls = function, inputs, 0
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def run(self) -> Result:
        self._calls += 1
        if self._calls <= EAGER_CALLS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                result = self._function(*self.inputs)
            torch.cuda.current_stream().wait_stream(self._stream)
            return result
        if self._calls == EAGER_CALLS + 1:
            gc.collect()  # an earlier run's graphs must not be destroyed in the middle of a capture
            # The thread that reads ahead pins memory meanwhile, which the default mode forbids.
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._result = self._function(*self.inputs)
        self._graph.replay()  # it draws from the generator's present seed and offset, as eager calls do
        return self._result


def _tensors(batches: Sequence[Batch]) -> list[Tensor | None]:
    return [
        tensor
        for batch in batches
        for tensor in (batch.points, *batch.channels.values(), batch.labels, batch.point_labels)
    ]
