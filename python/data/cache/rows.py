"""How one sample lies in the cache: a record in the index, and its rows in a file."""

import hashlib
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

import numpy as np

from ..errors import BadFile
from ..formats.samples import Sample
from ..identity import IDENTITY, anchor_rows, unordered_hash
from ..video.depth import back_project

MAX_COORDINATE = 1e18  # its square must fit float32
PRECISION = 1e-5  # of a cloud's usual spread; where float32 is coarser than that, rows stay in float64
PIXELS, FLOAT32, FLOAT64 = range(3)
ROW_TYPES = {PIXELS: np.dtype("<u2"), FLOAT32: np.dtype("<f4"), FLOAT64: np.dtype("<f8")}

_COUNTS = ("source", "item", "label", "offset", "rows", "frames", "stored", "faces")
# At `offset` lie, for a video, the frames + 1 row numbers at which frames begin; then the points, their
# channels and their labels. `decode` is the camera of pixels, and otherwise begins with the points' origin.
RECORD = np.dtype(
    [(name, "<i8") for name in _COUNTS]
    + [("type", "u1"), ("channels", "<u2"), ("labelled", "?"), ("shifted", "?"), ("from_depth", "?")]
    + [("decode", "<f8", 5), ("identity", IDENTITY)]
)


class Rows(NamedTuple):
    """The points of a cloud or a frame, with all that belongs to them."""

    points: np.ndarray  # (N, 3)
    channels: np.ndarray | None  # (N, C)
    labels: np.ndarray | None  # (N,)

    def take(self, rows: np.ndarray | slice) -> "Rows":
        def part(values: np.ndarray) -> np.ndarray:
            return values[rows] if isinstance(rows, slice) else values.take(rows, 0)

        return Rows(
            part(self.points),
            None if self.channels is None else part(self.channels),
            None if self.labels is None else part(self.labels),
        )


def write_sample(out: BinaryIO, source: int, sample: Sample) -> tuple[object, ...]:
    """Append the sample's rows, and return its record."""
    code, shifted, row_type = np.zeros(5), False, PIXELS
    if sample.camera:
        code[:] = sample.camera
        points = np.ascontiguousarray(sample.points, "<u2")
    else:
        points, origin, precise = _narrow(sample.points)
        if shifted := origin is not None:
            code[:3] = origin
        # Every point of a segmentation must fall into the same crop as when its file is read directly.
        wide = not precise or (sample.point_labels is not None and sample.points.dtype == np.float64)
        row_type = FLOAT64 if wide else FLOAT32
    starts = np.cumsum([0, *sample.counts], dtype="<i8").tobytes() if sample.counts else b""
    digest = hashlib.sha256(points.data)  # runs store these hashes, so they never change
    digest.update(starts + code[:3].tobytes() if shifted else starts)
    exact = int.from_bytes(digest.digest()[:8], "little", signed=True)
    unordered = exact if sample.counts else unordered_hash(sample.points)

    if row_type == FLOAT64:
        points, shifted = np.ascontiguousarray(sample.points, "<f8"), False
    parts, width = [points], 0
    if sample.channels:
        parts.append(np.concatenate(list(sample.channels.values()), 1, dtype="<f4"))
        width = parts[-1].shape[1]
    if labelled := sample.point_labels is not None:
        parts.append(np.asarray(sample.point_labels, "<i4"))
    offset = out.tell()
    out.write(starts)
    for part in parts:
        out.writelines([np.ascontiguousarray(part).data, bytes(-part.nbytes % 8)])
    counts = source, sample.item, sample.label, offset, len(points), len(sample.counts)
    identity = exact, unordered, sample.sketch
    return (
        *counts,
        sample.stored,
        sample.faces,
        row_type,
        width,
        labelled,
        shifted,
        sample.from_depth,
        code,
        identity,
    )


def _narrow(points: np.ndarray) -> tuple[np.ndarray, np.ndarray | None, bool]:
    """The points in float32, the origin that they then count from, and whether that keeps their detail."""
    first, low, high = points[0], *np.array([(axis.min(), axis.max()) for axis in points.T]).T
    if (largest := max(-low.min(), high.max())) > MAX_COORDINATE:
        raise BadFile(f"it has the coordinate {largest:.3g}; the limit is {MAX_COORDINATE:g}")
    reach, origin = np.maximum(high - first, first - low).max(), None
    if np.abs(first).max() > 100 * reach:  # small and georeferenced
        origin, largest = first.astype(np.float64), reach
    precise = True
    if points.dtype == np.float64:  # one point at zero among georeferenced ones defeats any origin
        steps = np.sort(np.abs(np.diff(points[anchor_rows(len(points))], axis=0)).max(1))
        precise = np.spacing(np.float32(largest)) <= PRECISION * steps[len(steps) // 2] or not reach
    return np.ascontiguousarray(points if origin is None else points - origin, "<f4"), origin, precise


def read_frames(data: np.ndarray, record: np.void, frames: Sequence[int]) -> list[Rows]:
    """Views of the given frames in a file's bytes, still encoded; a cloud is one frame."""
    offset, count, length = int(record["offset"]), int(record["rows"]), int(record["frames"])

    def next_array(dtype: np.dtype | str, size: int) -> np.ndarray:
        nonlocal offset
        array = np.frombuffer(data, dtype, size, offset)
        offset += array.nbytes + -array.nbytes % 8
        return array

    starts = next_array("<i8", length + 1) if length else None
    width = int(record["channels"])
    whole = Rows(
        next_array(ROW_TYPES[record["type"]], 3 * count).reshape(count, 3),
        next_array("<f4", width * count).reshape(count, width) if width else None,
        next_array("<i4", count) if record["labelled"] else None,
    )
    return [whole] if starts is None else [whole.take(slice(starts[i], starts[i + 1])) for i in frames]


def decode(points: np.ndarray, record: np.void) -> np.ndarray:
    """float32, or float64 for points far from the origin."""
    if record["type"] == PIXELS:
        return back_project(points, record["decode"].tolist())
    return points + record["decode"][:3] if record["shifted"] else points
