"""Which columns hold x, y and z, and what the others are called."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

from ..config import DataConfig, option

MAX_COLUMNS = 16  # without names or options; a wider table is unlikely to have a row per point


class Columns(NamedTuple):
    axes: list[int]
    names: tuple[str, ...]  # as in `Geometry`


def without_inherited(config: DataConfig) -> DataConfig:
    """The options for a file that says itself what its columns are."""
    if not config.inherited:
        return config
    config = copy.copy(config)
    for name in {"xyz_columns", "bin_columns", "column_names"}.intersection(config.inherited):
        setattr(config, name, None)
    return config


def places_axes(config: DataConfig) -> bool:
    return bool(config.xyz_columns or config.column_names)


def named_columns(names: Sequence[str]) -> Columns:
    lower = [name.lower() for name in names]
    if any(lower.count(axis) != 1 for axis in "xyz"):
        raise ValueError(f"expected one field each called x, y and z, got {', '.join(names[:20]) or 'none'}")
    return _columns([lower.index(axis) for axis in "xyz"], names)


def table_columns(
    width: int, config: DataConfig, names: Sequence[str] = (), axes: Sequence[int] = (0, 1, 2)
) -> Columns:
    """As the options say, or else with the given names and axes. Unnamed columns go by their numbers."""
    if width < 3:
        raise ValueError(f"expected x, y and z, but there are only {width} columns")
    if width == 3:
        config = without_inherited(config)
    # A run's last columns, such as its labels, may be absent from new files.
    given = (config.column_names or [])[: width if "column_names" in config.inherited else None]
    if len(given) > width:
        raise ValueError(f"{option('column_names')} has {len(given)} names, but there are {width} columns")
    names_are_newer = given and "xyz_columns" in config.inherited and "column_names" not in config.inherited
    if config.xyz_columns and not names_are_newer:
        if max(config.xyz_columns) > width:
            raise ValueError(
                f"{option('xyz_columns')} is {config.xyz_columns}, but there are {width} columns"
            )
        axes = [column - 1 for column in config.xyz_columns]
        if "column_names" in config.inherited and "xyz_columns" not in config.inherited:
            given = []
    elif given:
        if not {"x", "y", "z"} <= {name.lower() for name in given}:
            raise ValueError(f"{option('column_names')} must name x, y and z too, got {given}")
        axes = named_columns(given).axes
    padded = [*given, *names[len(given) :], *[""] * width][:width]
    return _columns(list(axes), [name or f"column{i + 1}" for i, name in enumerate(padded)])


def _columns(axes: list[int], names: Sequence[str]) -> Columns:
    return Columns(axes, tuple("" if i in axes or name == "_" else name for i, name in enumerate(names)))
