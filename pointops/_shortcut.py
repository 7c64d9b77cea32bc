"""Says when torch's dispatcher would only hand a call back to Python, so that it can be left out.

That saves about 2 µs a call. torch has no public name for anything that is asked here.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._C import (
    DispatchKey,
    DispatchKeySet,
    _are_functorch_transforms_active,
    _dispatch_keys,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch._C._autograd import _profiler_enabled
from torch.compiler import is_compiling

from ._schema import parameters

Arguments = tuple[Any, ...]

# Any other key marks a tensor as sparse, wrapped, lazily negated, on another device, or the like.
_PLAIN_KEYS = (
    DispatchKeySet(DispatchKey.CPU)
    | DispatchKeySet(DispatchKey.CUDA)
    | DispatchKeySet(DispatchKey.AutogradCPU)
    | DispatchKeySet(DispatchKey.AutocastCPU)
    | DispatchKeySet(DispatchKey.AutocastCUDA)
    | DispatchKeySet(DispatchKey.ADInplaceOrView)
)
_OTHER_BITS = ~_PLAIN_KEYS.raw_repr()
# For each kind in a schema, the types that need no conversion but that of an int to a float.
_PLAIN_TYPES = {
    "Tensor": (Tensor, torch.nn.Parameter),
    "SymInt": (int,),
    "SymInt[]": (torch.Size,),
    "int": (int,),
    "float": (float, int),
    "Scalar": (float, int),
    "bool": (bool,),
    "str": (str,),
}


def is_watched() -> bool:
    """Whether a compiler, tracer, transform, mode or profiler expects to see the ops that are called."""
    return bool(
        is_compiling()
        or _len_torch_dispatch_stack()
        or _is_torch_function_mode_enabled()
        or _are_functorch_transforms_active()
        or _is_tracing()
        or _profiler_enabled()
    )


def is_plain(tensor: Tensor) -> bool:
    return not _dispatch_keys(tensor).raw_repr() & _OTHER_BITS


def shortcut(schema: str) -> Callable[[Arguments], Arguments | None]:
    """A function from an op's arguments to those that the dispatcher passes on; None if it is needed."""

    @cache
    def positions(*types: type) -> tuple[list[int], list[int]] | None:
        """Those of the tensors, and of the ints that stand for floats."""
        tensors, integers = [], []
        for position, ((kind, _), given) in enumerate(zip(parameters(schema), types, strict=False)):
            if given is type(None) and kind.endswith("?"):
                continue
            if given not in _PLAIN_TYPES.get(kind.removesuffix("?"), ()):
                return None
            if issubclass(given, Tensor):
                tensors.append(position)
            elif given is int and kind.startswith("float"):
                integers.append(position)
        return tensors, integers

    def pass_on(args: Arguments) -> Arguments | None:
        found = None if is_watched() else positions(*map(type, args))
        if found is None:
            return None
        tensors, integers = found
        for position in tensors:
            if not is_plain(args[position]):
                return None
        for position in integers:
            args = (*args[:position], float(args[position]), *args[position + 1 :])
        return args

    return pass_on
