"""Replaying a step's kernels as one CUDA graph. Launched one by one, they keep a fast GPU mostly idle."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

Passes = Callable[[list[Tensor], Tensor | None], dict[str, Tensor]]
EAGER_STEPS = 2  # in which libraries choose their kernels, and torch.compile compiles


class Replay:
    """Stands in for `passes(views, labels)`, which sets the model's gradients and returns some outputs.

    Shapes and trained parameters must stay the same. Each call overwrites the last one's outputs.
    """

    def __init__(self, passes: Passes, model: nn.Module) -> None:
        self._passes, self._model, self._calls = passes, model, 0
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def __call__(self, views: list[Tensor], labels: Tensor | None) -> dict[str, Tensor]:
        self._calls += 1
        if self._calls <= EAGER_STEPS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                outputs = self._passes(views, labels)
            torch.cuda.current_stream().wait_stream(self._stream)
            return outputs
        if self._calls == EAGER_STEPS + 1:
            self._record(views, labels)
        for recorded, new in zip(self._inputs, [*views, labels], strict=True):
            if recorded is not None and new is not None:
                recorded.copy_(new)
        self._graph.replay()
        for parameter, gradient in self._gradients:
            parameter.grad = gradient
        return self._outputs

    def _record(self, views: list[Tensor], labels: Tensor | None) -> None:
        views, labels = [view.clone() for view in views], None if labels is None else labels.clone()
        self._inputs = [*views, labels]
        # The thread that reads ahead pins memory meanwhile, which the default mode forbids.
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            self._outputs = self._passes(views, labels)
        self._gradients = [(parameter, parameter.grad) for parameter in self._model.parameters()]
