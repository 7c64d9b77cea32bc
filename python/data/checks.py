"""Declaring the range of an option, and checking it."""

import math
from dataclasses import field, fields
from typing import Any, TypeVar

T = TypeVar("T")
# The metadata of an option that gives weights their shape or meaning, so that a later run cannot change it.
STRUCTURAL = {"structural": True}


def bounded(default: T, low: float, high: float = math.inf, *, structural: bool = False) -> T:
    """A dataclass field that `check_bounds` holds to None or a finite number in [low, high]."""
    return field(default=default, metadata={"bounds": (low, high), "structural": structural})


def check_bounds(config: Any, group: str = "") -> None:
    for option in fields(config):
        value = getattr(config, option.name)
        if "bounds" in option.metadata and value is not None:
            low, high = option.metadata["bounds"]
            if not (low <= value <= high and math.isfinite(value)):
                expected = f"at least {low}" if high == math.inf else f"between {low} and {high}"
                name = f"{group}.{option.name}" if group else option.name
                raise ValueError(f"{name} must be {expected}, got {value}")


def plain(config: Any) -> dict[str, Any]:
    """A config's options, as they are stored."""
    return {option.name: getattr(config, option.name) for option in fields(config) if option.init}
