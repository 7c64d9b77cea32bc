"""The cache's unit: a few sources, parsed into one file of points and one index.

The index is written last and atomically, so a chunk either exists whole or not at all.
"""

import hashlib
import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock

from ..config import DataConfig
from ..errors import blame
from ..formats.reading import Sample, read_samples
from ..layouts.sources import Source
from ..video.depth import back_project
from ..video.reading import read_videos

# At `offset` lie, for a video, the frames + 1 row numbers at which frames begin, and then the rows.
# `decode` is the camera of rows that are pixels, and otherwise begins with the rows' origin.
RECORD = np.dtype(
    [
        (name, "<i8")
        for name in ("source", "item", "id", "label", "offset", "rows", "frames", "stored", "faces")
    ]
    + [("pixels", "?"), ("shifted", "?"), ("decode", "<f8", 5)]
)


def read_index(chunk: Path) -> tuple[np.ndarray, list[str]] | None:
    """The records, and for each source the reason why it has none, or "". None unless the chunk is whole."""
    try:
        with open(chunk.with_suffix(".npz"), "rb") as stream, np.lib.npyio.NpzFile(stream) as index:
            whole = index["size"] == chunk.with_suffix(".rows").stat().st_size
            return (index["records"], index["problems"].tolist()) if whole else None
    except (FileNotFoundError, NotADirectoryError, BadZipFile):
        return None


def build(chunk: Path, sources: Sequence[Source], config: DataConfig, video: bool) -> int:
    """Parse the sources, unless another process does so first. Returns their number."""
    with FileLock(chunk.with_suffix(".lock")):
        if read_index(chunk):
            return len(sources)
        chunk.with_suffix(".npz").unlink(missing_ok=True)
        records, problems = [], [""] * len(sources)
        with open(chunk.with_suffix(".rows"), "wb") as out:
            for number, source in enumerate(sources):
                start = out.tell()
                try:
                    records += [_write(out, number, sample) for sample in _read(source, config, video)]
                except ValueError as error:
                    problems[number] = str(error).removeprefix(f"{source.path}: ")
                    out.truncate(out.seek(start))
            size = out.tell()
            _sync(out)
        with open(chunk.with_suffix(".partial"), "wb") as out:
            np.savez(out, records=np.array(records, RECORD), problems=problems, size=size)
            _sync(out)
        chunk.with_suffix(".partial").replace(chunk.with_suffix(".npz"))
    return len(sources)


def read_frames(chunk: Path, record: np.void, frames: Sequence[int]) -> list[np.ndarray]:
    """Rows (N, 3) of the given frames, still encoded; a cloud is one frame."""
    data, offset, length = _mapped(chunk), int(record["offset"]), int(record["frames"])
    starts = np.frombuffer(data, "<i8", length + 1, offset) if length else (0, int(record["rows"]))
    offset += 8 * (length + 1) if length else 0
    rows = np.frombuffer(data, "<u2" if record["pixels"] else "<f4", 3 * starts[-1], offset).reshape(-1, 3)
    return [rows[starts[frame] : starts[frame + 1]] for frame in frames]


def decode(rows: np.ndarray, record: np.void) -> np.ndarray:
    """float32, or float64 for points far from the origin."""
    if record["pixels"]:
        return back_project(rows, record["decode"].tolist())
    return rows + record["decode"][:3] if record["shifted"] else rows


@lru_cache(128)  # each mapping holds a file descriptor
def _mapped(chunk: Path) -> np.ndarray:
    return np.asarray(np.memmap(chunk.with_suffix(".rows"), np.uint8, "r"))


def _read(source: Source, config: DataConfig, video: bool) -> Iterator[Sample]:
    with blame(path := Path(source.path)):
        path.stat()
        yield from read_videos(path, config, source.span) if video else read_samples(path, config)


def _write(out: BinaryIO, number: int, sample: Sample) -> tuple[object, ...]:
    rows, code, shifted = sample.points, np.zeros(5), False
    if sample.camera:
        code[:] = sample.camera
    else:
        first, low, high = rows[0], *np.array([(axis.min(), axis.max()) for axis in rows.T]).T
        if (largest := max(-low.min(), high.max())) > 1e18:  # its square must fit float32
            raise ValueError(f"it has the coordinate {largest:.3g}; the limit is 1e18")
        # float32 cannot hold a small, georeferenced cloud: keep it relative to its first point.
        if shifted := bool(np.abs(first).max() > 100 * np.maximum(high - first, first - low).max()):
            code[:3] = first
            rows = rows - code[:3]
    rows = np.ascontiguousarray(rows, "<u2" if sample.camera else "<f4")
    starts = np.cumsum([0, *sample.counts], dtype="<i8").tobytes() if sample.counts else b""
    digest = hashlib.sha256(rows.data)
    digest.update(starts + code[:3].tobytes() * shifted)
    offset = out.tell()
    out.writelines([starts, rows.data, bytes(-rows.nbytes % 8)])
    identity = int.from_bytes(digest.digest()[:8], "little", signed=True)
    sizes = len(rows), len(sample.counts), sample.stored, sample.faces
    return number, sample.item, identity, sample.label, offset, *sizes, bool(sample.camera), shifted, code


def _sync(out: BinaryIO) -> None:
    out.flush()
    os.fsync(out.fileno())
