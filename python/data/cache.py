"""Files are parsed once into one memory-mapped array, so a dataset need not fit in memory."""

import hashlib
import os
import shutil
from pathlib import Path

import numpy as np
from filelock import FileLock
from tqdm import tqdm

from .readers import read_clouds

VERSION = 1  # part of every entry's name: raise it when the readers' output changes


class Store:
    """Some files' clouds. Per cloud: `names`, `labels` (-1 for none) and `ids`, a hash of its points."""

    def __init__(self, files: list[Path]) -> None:
        entry = _entry(files)
        with np.load(entry / "index.npz") as index:
            self.names, self.labels, self.ids = index["names"], index["labels"], index["ids"]
            self._ptr, self._origins = index["ptr"], index["origins"]
        self._rows = np.asarray(np.memmap(entry / "points.f32", np.float32, "r")).reshape(-1, 3)
        self._shifted = self._origins.any(1)

    def points(self, i: int) -> np.ndarray:
        """(N, 3): float32, or float64 for a cloud far from the origin."""
        rows = self._rows[self._ptr[i] : self._ptr[i + 1]]
        return rows + self._origins[i] if self._shifted[i] else rows


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pointops"
    return Path(os.environ.get("POINTOPS_CACHE") or default)


def _entry(files: list[Path]) -> Path:
    """The finished cache entry of these files as they are now."""
    stamps = [(str(file), (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files]
    entry = cache_folder() / hashlib.sha256(ascii((VERSION, stamps)).encode()).hexdigest()[:32]
    if not entry.exists():
        entry.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.with_suffix(".lock")):
            if not entry.exists():  # another process may have built it while this one waited
                partial = entry.with_suffix(".partial")
                partial.mkdir(exist_ok=True)
                try:
                    _build(files, partial)
                    partial.rename(entry)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    return entry


def _build(files: list[Path], folder: Path) -> None:
    names, labels, ids, origins, ptr = [], [], [], [], [0]
    with open(folder / "points.f32", "wb") as out:
        for file in tqdm(files, "reading", unit="file", delay=2, leave=False):
            for name, points, label in read_clouds(file):
                # float32 cannot hold a small, georeferenced cloud: keep it relative to its first point.
                far = np.abs(points[0]).max() > 100 * np.abs(points - points[0]).max()
                origin = points[0].astype(np.float64) * far
                rows = (points - origin).astype(np.float32).tobytes()
                out.write(rows)
                digest = hashlib.sha256(rows + origin.tobytes() * int(far)).digest()
                ids.append(int.from_bytes(digest[:8], "little", signed=True))
                names.append(name)
                labels.append(label)
                origins.append(origin)
                ptr.append(ptr[-1] + len(points))
    np.savez(folder / "index.npz", names=names, labels=labels, ids=ids, origins=origins, ptr=ptr)
