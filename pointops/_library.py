"""Registers ops with torch, and calls them by the cheapest route that is correct."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ._native import launch
from ._schema import check_types
from ._shortcut import shortcut

# Three private names of torch remain below. The costs beside them are those of the public way, measured on a
# kNN of 16 points, which takes 10 µs, or 14 µs with a gradient.
_LIBRARY = torch.library.Library("pointops", "DEF")


def _register(schema: str, run: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a function that calls the op through the dispatcher."""
    name = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    for key in ("CPU", "CUDA"):
        _LIBRARY.impl(name, partial(run, launch), key)
    torch.library.register_fake(
        f"pointops::{name}", partial(run, lambda *kernel, **fields: None), lib=_LIBRARY
    )
    op = getattr(torch.ops.pointops, name).default

    def call(*args: Any) -> Any:
        try:
            return op(*args)
        except RuntimeError:
            check_types(schema, args)
            raise

    return call


def _with_shortcut(schema: str, run: Callable[..., Any], dispatch: Callable[..., Any]) -> Callable[..., Any]:
    pass_on = shortcut(schema)

    def call(*args: Any) -> Any:
        passed = pass_on(args)
        if passed is None:
            return dispatch(*args)
        try:
            return run(launch, *passed)
        except (ValueError, OverflowError, RuntimeError):
            check_types(schema, args)  # the dispatcher would have refused an int of over 64 bits
            raise

    return call


def define(schema: str, run: Callable[..., Any]) -> Callable[..., Any]:
    """Defines an op that has no gradient, and returns a function that calls it.

    ``run(launch, *arguments)`` checks, allocates and launches. Given a ``launch`` that does nothing, it is
    also the op's fake implementation, so the two cannot disagree.
    """
    return _with_shortcut(schema, run, _register(schema, run))


def _any_requires_grad(args: tuple[Any, ...]) -> bool:
    for arg in args:  # noqa: SIM110, since any() with a generator is slower
        if arg is not None and getattr(arg, "requires_grad", False):
            return True
    return False


def define_differentiable(
    schema: str,
    run: Callable[..., Any],
    save: Callable[[Any, tuple[Any, ...], Any], None],
    differentiate: Callable[..., tuple[Tensor | None, ...]],
) -> Callable[..., Any]:
    """Defines an op with a gradient, and returns a function that calls it.

    ``save(ctx, inputs, output)`` keeps what ``differentiate(ctx, *grads)`` needs. That returns the gradients
    of the leading inputs; the rest get none. The gradient of an unused output is None.
    """
    op = _register(schema, run)
    name = schema.partition("(")[0]

    def below_autograd(*args: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():  # register_autograd: 2 µs, or 11 µs with a gradient
            return op(*args)

    compute = _with_shortcut(schema, run, below_autograd)

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.set_materialize_grads(False)
        save(ctx, inputs, output)

    def forward(ctx: Any, *args: Any) -> Any:
        output = compute(*args)
        setup_context(ctx, args, output)
        return output

    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        needed = ctx.needs_input_grad
        result: list[Tensor | None] = [None] * len(needed)
        if grads[0] is not None or any(grad is not None for grad in grads):  # the first test is far cheaper
            for position, grad in enumerate(differentiate(ctx, *grads)):
                if needed[position]:
                    result[position] = grad
        return tuple(result)

    def jvp(ctx: Any, *tangents: Any) -> None:
        raise NotImplementedError(f"pointops.{name} has no forward-mode derivative; use reverse mode")

    def function(**methods: Callable[..., Any]) -> Any:
        members = {key: staticmethod(method) for key, method in methods.items()}
        made: Any = type(name, (torch.autograd.Function,), {**members, "generate_vmap_rule": True})
        return made.apply

    # torch.func needs the form with setup_context, which is slower to call.
    record = function(forward=forward, backward=backward, jvp=jvp)
    transform = function(forward=below_autograd, setup_context=setup_context, backward=backward, jvp=jvp)
    _LIBRARY.impl(name, record, "Autograd")

    def call(*args: Any) -> Any:
        if torch.compiler.is_compiling():
            return op(*args)
        if torch._C._are_functorch_transforms_active():  # always taking this route: 7 µs
            return transform(*args)
        forward_mode = forward_ad._current_level >= 0  # unpack_dual on each tensor: 0.7 µs
        if forward_mode or (torch.is_grad_enabled() and _any_requires_grad(args)):
            return op(*args) if torch.jit.is_tracing() else record(*args)
        return compute(*args)

    return call


def define_backward(schema: str, run: Callable[..., Any]) -> Callable[..., Any]:
    """Defines a backward op whose own gradient raises, so that a second derivative is never wrong."""
    name = schema.partition("_backward(")[0]

    def refuse(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        raise NotImplementedError(f"pointops.{name} has no second derivative; pointops.reference has one")

    return define_differentiable(schema, run, lambda ctx, inputs, output: None, refuse)


def needs_reference(**tensors: Any) -> bool:
    """Checks that the arguments are tensors, and says whether they are on a device without kernels."""
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} must be a torch.Tensor, got {type(tensor).__name__}")
    # ROCm's tensors call themselves CUDA's.
    return not (tensor.is_cpu or (tensor.is_cuda and not torch.version.hip) or tensor.is_meta)


def on_meta(value: Any) -> Any:
    if isinstance(value, (tuple, list)):
        return tuple(map(on_meta, value))
    return value.to("meta") if isinstance(value, Tensor) else value


def run_reference(op: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Runs an op's plain-torch twin, after a pass on the meta device has checked the arguments."""
    from . import reference

    op(**{name: on_meta(value) for name, value in arguments.items()})
    return getattr(reference, op.__name__)(**arguments)
