"""BatchNorm's statistics, measured for the weights as they are now.

Those that training keeps are a moving average. They trail the weights, and after few steps they are still
partly their initial values, which can cost a model most of its accuracy.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ..data import Batch

NORMS = nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d


@torch.no_grad()
def measure_statistics(
    model: nn.Module, forward: Callable[[Batch], object], batches: Iterable[Batch]
) -> dict[str, Tensor]:
    """The means and variances, by their names in the model's `state_dict`. The model stays as it was.

    All else runs as in evaluation, so that no dropout widens a variance.
    """
    with replaced_buffers(model, {}):
        norms = {
            name: module
            for name, module in model.train().named_modules()
            if isinstance(module, NORMS) and module.training and module.track_running_stats
        }
        momenta = {name: norm.momentum for name, norm in norms.items()}
        model.eval()
        try:
            for norm in norms.values():
                norm.train().reset_running_stats()
                norm.momentum = None  # a plain average over the batches
            for batch in batches:
                forward(batch)
        finally:
            for name, norm in norms.items():
                norm.momentum = momenta[name]
        return {
            f"{name}.{buffer}": norm.get_buffer(buffer).clone()
            for name, norm in norms.items()
            for buffer in ("running_mean", "running_var")
            if norm.num_batches_tracked
        }


@contextmanager
def replaced_buffers(model: nn.Module, values: dict[str, Tensor]) -> Iterator[None]:
    """Afterwards every buffer and every module's mode is as before."""
    buffers = dict(model.named_buffers())
    before = {name: buffer.clone() for name, buffer in buffers.items()}
    modes = {module: module.training for module in model.modules()}
    try:
        for name, value in values.items():
            buffers[name].copy_(value)
        yield
    finally:
        for name, value in before.items():
            buffers[name].copy_(value)
        for module, training in modes.items():
            module.training = training
