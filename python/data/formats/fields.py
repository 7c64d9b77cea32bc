"""What a file holds per point besides x, y and z, under names and on scales that all formats share."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .geometry import Geometry

RGB, NORMAL = ("red", "green", "blue"), ("nx", "ny", "nz")
_TRIPLES = {
    "color": (RGB, ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue"), ("rf", "gf", "bf")),
    "normal": (NORMAL, ("normal_x", "normal_y", "normal_z"), ("normalx", "normaly", "normalz")),
}
_SYNONYMS = dict.fromkeys(("colors", "colour", "colours", "rgb", "rgba"), "color")
_SYNONYMS |= {"normals": "normal", "intensities": "intensity"}
_LEICA_RANGE = -2048, 2047  # of intensity in PTS files


class Wanted(NamedTuple):
    """The fields that a parser is to decode."""

    names: tuple[str, ...] = ()
    everything: bool = False

    def columns(self, names: tuple[str, ...]) -> list[int]:
        if self.everything:
            return [column for column, name in enumerate(names) if name]
        return sorted({column for name in self.names for column in find(name, names)})

    def has(self, name: str) -> bool:
        return self.everything or name in map(common_name, self.names)


NOTHING, EVERYTHING = Wanted(), Wanted(everything=True)


def common_name(name: str) -> str:
    """Lower case, without spaces, and without the prefixes that CloudCompare and ROS add."""
    name = "_".join(name.lower().split()).removeprefix("scalar_").removeprefix("field.")
    return _SYNONYMS.get(name, name)


def column_number(name: str) -> int | None:
    """Of "7" or "column7"."""
    return int(match[1]) if (match := re.fullmatch(r"(?:column)?(\d{1,9})", name.lower())) else None


def unused_name(name: str, names: Sequence[str], prefix: str) -> str:
    taken = set(map(common_name, names))
    while common_name(name) in taken:
        name = prefix + name
    return name


def make_room_for_label(names: Sequence[str]) -> list[str]:
    """The same names, except that a field called label becomes original_label."""
    other = unused_name("label", names, "original_")
    return [re.sub("(?i)label", other, name) if common_name(name) == "label" else name for name in names]


@lru_cache(256)
def field_columns(names: tuple[str, ...]) -> dict[str, tuple[int, ...]]:
    """Each field's columns. A name that comes again gives way to the column's number."""
    fields: dict[str, tuple[int, ...]] = {}
    for column, name in enumerate(map(common_name, names)):
        if name:
            fields[f"column{column + 1}" if name in fields or name in ("x", "y", "z") else name] = (column,)
    for name, spellings in _TRIPLES.items():
        for parts in spellings:
            if name not in fields and all(part in fields for part in parts):
                fields[name] = tuple(fields.pop(part)[0] for part in parts)
    return dict(sorted(fields.items(), key=lambda field: field[1]))


def find(name: str, names: tuple[str, ...]) -> tuple[int, ...]:
    """The columns of a field, of one part of it such as red, or with a number; none if the file lacks it."""
    name, common = common_name(name), list(map(common_name, names))
    if name in (fields := field_columns(names)):
        return fields[name]
    for column, other in enumerate(common):
        if other and other.replace("_", "") == name.replace("_", ""):  # PDAL writes ReturnNumber
            return (column,)
    number = column_number(name)
    return (number - 1,) if number and number <= len(names) and names[number - 1] else ()


def stored_values(geometry: Geometry, name: str) -> np.ndarray:
    """(N,) or (N, width), in the file's own type."""
    parts = [geometry.values[column] for column in find(name, geometry.names)]
    if len({part.shape for part in parts}) > 1:
        raise ValueError(f"the parts of '{name}' do not have one value each")
    # Some files declare a part of a colour as a signed byte.
    values = parts[0] if len(parts) == 1 else np.stack([_unsigned(p, name) for p in parts], 1)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    return np.require(values, values.dtype.newbyteorder("="), ["C", "W"])


def field_values(geometry: Geometry, name: str) -> np.ndarray:
    """As stored, except that colour, normal and intensity are float32, the first and last from 0 to 1."""
    values, name = stored_values(geometry, name), common_name(name)
    if values.dtype.kind not in "fiu":
        return values
    if name == "color":
        return unit_color(_unpack(values) if values.ndim == 1 else values[:, :3])
    if name == "intensity":
        return _unit_intensity(values)
    return as_float32(values) if name == "normal" else values


def as_float32(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        return values.astype(np.float32)


def unit_color(values: np.ndarray) -> np.ndarray:
    # Many programs leave 8-bit values in 16-bit fields, so a type wider than a byte says nothing.
    colors = as_float32(values)
    colors /= _full_scale(colors, 1 if values.dtype.kind == "f" else 255)
    return colors.clip(0, 1, colors)


def _unit_intensity(values: np.ndarray) -> np.ndarray:
    intensity, (low, high) = as_float32(values), _LEICA_RANGE
    if values.dtype.kind == "u" and values.itemsize <= 2:
        return intensity / np.float32(np.iinfo(values.dtype).max)
    known = intensity[np.isfinite(intensity)]
    if low <= known.min(initial=0) < 0 and known.max() <= high and (known == known.round()).all():
        return (intensity - low) / np.float32(high - low)
    return intensity / np.float32(_full_scale(known, 1))


def _full_scale(values: np.ndarray, least: int) -> int:
    """The first of 1, 255 and 65,535 that holds the values. Filters leave floats a little above 1."""
    largest = values.max(initial=0, where=np.isfinite(values))
    return least if largest < 1.5 else 255 if largest <= 256 else 65535


def _unsigned(values: np.ndarray, name: str) -> np.ndarray:
    return values.view(np.uint8) if values.dtype == np.int8 and common_name(name) == "color" else values


def _unpack(packed: np.ndarray) -> np.ndarray:
    """PCL's colour: 0xAARRGGBB in an integer, or in the bits of a float32."""
    if packed.dtype == np.float64 and not ((packed == packed.round()) & (abs(packed) < 2**32)).all():
        packed = as_float32(packed)
    bits = packed.view(np.uint32) if packed.dtype == np.float32 else packed.astype(np.int64)
    return np.stack([(bits >> shift).astype(np.uint8) for shift in (16, 8, 0)], 1)
