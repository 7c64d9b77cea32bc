"""Names the argument that an op's schema refused, which torch reports only as a RuntimeError."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def _is_integer(value: Any) -> bool:
    if isinstance(value, int):
        return -(2**63) <= value < 2**63
    return _is_real(value) and not isinstance(value, float)


def _is_real(value: Any) -> bool:
    if isinstance(value, Tensor):
        return value.numel() == 1
    return hasattr(value, "__float__") and getattr(value, "size", 1) == 1  # NumPy's arrays have a size


def _fits(kind: str, value: Any) -> bool:
    if kind.endswith("?"):
        return value is None or _fits(kind.removesuffix("?"), value)
    if kind.endswith("[]"):
        return isinstance(value, Sequence) and all(_fits(kind.removesuffix("[]"), item) for item in value)
    if kind == "Tensor":
        return isinstance(value, Tensor)
    if kind == "str":
        return isinstance(value, str)
    if isinstance(value, (torch.SymInt, torch.SymFloat, torch.SymBool)):
        return True
    if kind == "Scalar":
        return isinstance(value, (int, float, complex))
    if kind == "bool":
        return value is None or _is_real(value)
    return _is_real(value) if kind == "float" else _is_integer(value)


def parameters(schema: str) -> list[list[str]]:
    """The kind and the name of each."""
    listed = schema.partition("(")[2].partition(")")[0]
    return [parameter.partition("=")[0].split() for parameter in listed.split(", ")]


def check_types(schema: str, args: Sequence[Any]) -> None:
    """Raises TypeError for the first of ``args`` that ``schema``, as given to ``define``, does not take."""
    op = schema.partition("(")[0]
    for (kind, name), value in zip(parameters(schema), args, strict=False):
        if not _fits(kind, value):
            expected = kind.replace("SymInt", "int").replace("Scalar", "float").replace("?", " or None")
            got = f"int {value}" if type(value) is int else type(value).__name__
            raise TypeError(f"pointops.{op} takes {expected} for '{name}', got {got}") from None
