"""The one table of names, for backbones and tasks. Other packages add to it."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import entry_points
from typing import Any, TypeVar, overload

ENTRY_POINTS = "pointops.models"
Kind = TypeVar("Kind", bound=type)
_TABLE: dict[str, Any] = {}


@overload
def register(name: str) -> Callable[[Kind], Kind]: ...
@overload
def register(name: str, kind: Kind) -> Kind: ...
def register(name: str, kind: Any = None) -> Any:
    """Make a subclass of `Backbone`, `Method` or `Head` known under a name. It also works as a decorator.

    An installed package can instead list the class as an entry point in the group `pointops.models`.
    """
    if kind is None:
        return lambda kind: register(name, kind)
    if not isinstance(kind, type) or not hasattr(kind, "role"):
        raise TypeError(f"{name!r} must be a subclass of Backbone, Method or Head, got {kind!r}")
    earlier = _TABLE.get(name, kind)  # a notebook may run the same definition again
    if (earlier.__module__, earlier.__qualname__) != (kind.__module__, kind.__qualname__):
        raise ValueError(f"the name {name!r} is taken by {earlier.__module__}.{earlier.__qualname__}")
    _TABLE[name] = kind
    return kind


def registered(*roles: str) -> dict[str, Any]:
    """The classes that have one of these roles: backbone, method or head."""
    _load_entry_points()
    return {name: kind for name, kind in _TABLE.items() if kind.role in roles}


def lookup(name: str, *roles: str) -> Any:
    """The name comes from a user or a run, so it only ever chooses among what is already known."""
    if name not in _TABLE or _TABLE[name].role not in roles:
        if name not in (known := registered(*roles)):
            raise ValueError(
                f"there is no {' or '.join(roles)} {name!r}; choose from {', '.join(known)}, "
                "or first import the code that registers it"
            )
    return _TABLE[name]


def name_of(kind: type) -> str | None:
    return next((name for name, known in _TABLE.items() if known is kind), None)


@cache
def _load_entry_points() -> None:
    for entry in entry_points(group=ENTRY_POINTS):
        register(entry.name, entry.load())
