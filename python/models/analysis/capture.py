"""Looking inside a model through hooks that exist only while they are needed."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..backbones.blocks import Attention


@contextmanager
def observing(*models: nn.Module, seed: int = 0) -> Iterator[None]:
    """Evaluation mode, seeded and without gradients. Afterwards all modes and torch's RNG are as before."""
    modes = {module: module.training for model in models for module in model.modules()}
    gpus = {weight.device.index for model in models for weight in model.parameters() if weight.is_cuda}
    try:
        for model in models:
            model.eval()
        with torch.no_grad(), torch.random.fork_rng(list(gpus)):
            for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
                generator.manual_seed(seed)
            yield
    finally:
        for module, training in modes.items():
            module.training = training


@contextmanager
def capture(model: nn.Module, *names: str) -> Iterator[dict[str, Tensor]]:
    """A dict that each forward pass fills with detached copies of the named submodules' outputs.

    Names are those of `model.named_modules()`; `*` stands for any text without a dot. An attention layer
    also offers `NAME.weights`: (B, heads, queries, keys), which its fused kernel never stores. Of a tuple
    the first element is kept, or the one that `NAME:INDEX` asks for.
    """
    sources: dict[str, tuple[nn.Module, Callable[[Tensor], Tensor]]] = {}
    for name, module in model.named_modules():
        sources[name] = module, torch.clone  # the next layer may work in place
        if isinstance(module, Attention):
            sources[f"{name}.weights".lstrip(".")] = module.qkv, partial(_attention_weights, module.heads)
    captured: dict[str, Tensor] = {}

    def keep(name: str, index: str, _module: nn.Module, _inputs: Any, output: Any) -> None:
        tensor = output[int(index or 0)] if isinstance(output, tuple | list) else output
        if not isinstance(tensor, Tensor):
            raise ValueError(f"the layer {name!r} returns {type(tensor).__name__}, not a tensor")
        captured[f"{name}:{index}" if index else name] = sources[name][1](tensor.detach())

    with ExitStack() as hooks:
        for pattern, _, index in (name.partition(":") for name in names):
            for name in _matching(pattern, list(sources)):
                hooks.enter_context(sources[name][0].register_forward_hook(partial(keep, name, index)))
        yield captured


def _matching(pattern: str, names: list[str]) -> list[str]:
    expression = re.compile(re.escape(pattern).replace(r"\*", "[^.]+"))
    if found := [name for name in names if expression.fullmatch(name)]:
        return found
    raise ValueError(f"the model has no layer named {pattern!r}; its named_modules() lists those it has")


def _attention_weights(heads: int, qkv: Tensor) -> Tensor:
    queries, keys, _ = qkv.unflatten(-1, (3, heads, -1)).unbind(2)  # (B, T, heads, C / heads)
    return (torch.einsum("bqhc,bkhc->bhqk", queries, keys) * keys.shape[-1] ** -0.5).softmax(-1)
