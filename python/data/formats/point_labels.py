"""A label for every point: from a field of the cloud's file, or from a file beside it."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import blame
from .arrays import load_npy
from .text import BadValue, line_blocks, number

_LARGEST = np.iinfo(np.int32).max


class LabelFile(NamedTuple):
    """A file with one label per point of a cloud."""

    path: str
    offset: int = 0  # is added to each label


def as_labels(values: np.ndarray, name: str, offset: int = 0) -> np.ndarray:
    """int32 of the same shape, with -1 for values that are negative or NaN."""
    if values.dtype.kind not in "fiub":
        raise ValueError(
            f"{name} holds text or the like ({values.dtype}), but point labels are whole numbers"
        )
    present = values >= 0
    if values.dtype.kind == "f" and (broken := present & (values != np.floor(values))).any():
        raise ValueError(f"{name} holds {values[broken][0]:g}, but point labels are whole numbers")
    if (largest := float(values.max(initial=0, where=present)) + offset) > _LARGEST:
        raise ValueError(f"{name} holds the label {largest:.0f}; the limit is {_LARGEST:,}")
    labels = np.full(values.shape, -1, np.int32)
    np.copyto(labels, values, "unsafe", present)
    return np.where(present, np.maximum(labels + offset, -1), labels) if offset else labels


def read_label_file(file: LabelFile, shape: tuple[int, ...]) -> np.ndarray:
    """int32 of the given shape: (points,), or (clouds, points) for a stack."""
    with blame(path := Path(file.path)):
        count = int(np.prod(shape))
        if path.suffix.lower() == ".npy":
            values = load_npy(path)
        elif path.suffix.lower() == ".label":
            values = _read_semantic_kitti(path)
        else:
            values = _read_text(path, count)
        if values.size != count:
            raise ValueError(f"it has {values.size:,} labels for {count:,} points")
        if values.squeeze().ndim > 1 and values.squeeze().shape != shape:
            raise ValueError(f"its labels have shape {values.shape}, but the points have {shape}")
        return as_labels(np.asarray(values).reshape(shape), "it", file.offset)


def _read_semantic_kitti(path: Path) -> np.ndarray:
    """The high 16 bits number the instances."""
    if (size := path.stat().st_size) % 4:
        raise ValueError(f"its {size:,} bytes are not a uint32 per point; is it truncated?")
    return np.fromfile(path, "<u4") & 0xFFFF


def _read_text(path: Path, count: int) -> np.ndarray:
    """An empty line is a point without a label, unless it comes after the last point."""
    parts, done = [np.empty(0)], 0
    for lines in line_blocks(path):
        parts.append(_numbers([line.strip() for line in lines if line], done + 1))
        done += len(parts[-1])
    values = np.concatenate(parts)
    return values[:count] if np.isnan(values[count:]).all() else values


def _numbers(words: list[str], first: int) -> np.ndarray:
    if "_" not in "".join(words):  # Python reads 1_0 as ten
        with suppress(ValueError):
            return np.array(words, np.float64)
    values = []
    for line, word in enumerate(words, first):
        try:
            values.append(number(word))
        except BadValue as error:
            raise ValueError(f"line {line}: {error}; expected one whole number per line") from None
    return np.array(values)
