"""Files are parsed once into memory-mapped chunks, so a dataset need not fit in memory."""

import hashlib
import os
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ..config import DataConfig
from ..files import listing
from ..formats.samples import Sample
from ..layouts.sources import Source
from . import chunks, pruning
from .chunks import Index
from .rows import Rows, read_frames

VERSION = 5  # names the chunks' folder: raise it when what is read or generated changes
CHUNK_BYTES, CHUNK_SOURCES = 2**23, 512  # on average, whichever comes first
PARALLEL_SECONDS = 5  # less work than this is done about as soon without workers, which must import torch
TRIAL_BYTES = 2**27  # a larger chunk is not worth waiting for to learn the pace
FILE_COST = 2**12  # opening a file takes as long as parsing this many bytes
MAX_WORKERS = 16


class Part(NamedTuple):
    """One split of a dataset."""

    dataset: str | os.PathLike[str]
    sources: list[Source]
    config: DataConfig


class Plan(NamedTuple):
    chunk: Path
    sources: list[Source]
    config: DataConfig
    cost: int


class Store:
    """The parsed samples of some sources, in their order."""

    def __init__(
        self,
        sources: list[Source],
        index: Index,
        homes: Sequence[Path | np.ndarray],
        lease: pruning.Lease | None = None,
    ) -> None:
        """`homes` has, for each sample, its chunk or that chunk's bytes."""
        self.sources, self.index, self.records, self._homes = sources, index, index.records, homes
        self._lease = lease
        widths = np.unique(self.records["channels"])
        if len(widths) > 1:
            raise ValueError(f"the channels {', '.join(index.widths)} have not the same width in every file")

    def rows(self, i: int, frames: Sequence[int] = (0,)) -> list[Rows]:
        """Views of sample `i`'s frames on disk. Choose among their rows, then decode their points."""
        home = self._homes[i]
        return read_frames(chunks.mapped(home) if isinstance(home, Path) else home, self.records[i], frames)


def store_files(parts: Sequence[Part], video: bool) -> Store:
    """Each part is cached on its own, so a split is found again whatever it is opened with."""
    planned = [list(_plan(part, video)) for part in parts]
    claims = [_claim(part, own, video) for part, own in zip(parts, planned, strict=True)]
    plans = list(chain.from_iterable(planned))
    with _naming_the_cache():
        lease = pruning.Lease(chunk_folder(), claims)
        found = [chunks.read_index(plan.chunk) for plan in plans]
        _build([plan for plan, index in zip(plans, found, strict=True) if not index], video)
    indices, homes = [], []
    for plan, index in zip(plans, found, strict=True):
        if not (index := index or chunks.read_index(plan.chunk)):
            raise OSError(f"{plan.chunk} vanished from the cache while it was being built")
        indices.append(index)
        homes += [plan.chunk] * len(index.records)
    return Store([source for plan in plans for source in plan.sources], chunks.join(indices), homes, lease)


def store_briefly(sources: list[Source], samples: Iterable[Iterable[Sample]]) -> Store:
    """Each source's samples go to a file without a name, which ends with the store."""
    with _naming_the_cache():
        chunk_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=chunk_folder().parent) as out:
        index = chunks.write_sources(out, sources, samples)
        out.flush()
        data = np.asarray(np.memmap(out, np.uint8, "r")) if out.tell() else np.zeros(0, np.uint8)
    return Store(sources, index, [data] * len(index.records))


@contextmanager
def _naming_the_cache() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(
            f"cannot build the cache in {chunk_folder().parent} (POINTOPS_CACHE moves it): {error}"
        ) from error


def chunk_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pointops"
    return Path(os.environ.get("POINTOPS_CACHE") or default).absolute() / f"chunks-{VERSION}"


def _claim(part: Part, plans: list[Plan], video: bool) -> pruning.Claim:
    config = part.config
    dataset, table = os.path.abspath(part.dataset), config.labels and os.path.abspath(config.labels)
    key = ascii((dataset, part.sources[0].split, table, config.variant, video, config.parsing()))
    name = hashlib.sha256(key.encode()).hexdigest()[:32]
    return pruning.Claim(name, dataset, [plan.chunk.name for plan in plans])


def _plan(part: Part, video: bool) -> Iterator[Plan]:
    """Cut the sources into chunks, each named after its files as they are now.

    Whether a chunk ends after a source depends on that source alone, so adding, removing or changing
    a file leaves the other chunks valid.
    """
    _, sources, config = part
    folder, empty = chunk_folder(), hashlib.sha256(ascii((video, config.parsing())).encode())
    digest, start, cost = empty.copy(), 0, 0
    progress = tqdm(sources, "checking files", unit="file", delay=2, leave=False, disable=None)
    for end, source in enumerate(progress, 1):
        stamps = _stamps(source.path, video)
        if label_file := config.point_labels and source.label_file:
            stamps += _stamps(label_file.path, video=False)
        digest.update(ascii((source.path, source.span, label_file, stamps)).encode())
        size = sum(stamp[1] + FILE_COST for stamp in stamps)
        cost += size
        lot = int.from_bytes(hashlib.sha256(os.fsencode(source.path)).digest()[:4], "little") / 2**32
        if lot < max(size / CHUNK_BYTES, 1 / CHUNK_SOURCES) or end == len(sources):
            yield Plan(folder / digest.hexdigest()[:32], sources[start:end], config, cost)
            digest, start, cost = empty.copy(), end, 0


def _stamps(path: str, video: bool) -> list[tuple[str, int, int, int]]:
    stamps = []
    for name in listing(path)[1] if video and os.path.isdir(path) else [""]:
        try:
            status = os.stat(f"{path}/{name}" if name else path)
            stamps.append((name, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        except OSError:  # parsing will report it
            stamps.append((name, 0, 0, 0))
    return stamps


def _build(plans: list[Plan], video: bool) -> None:
    total = sum(len(plan.sources) for plan in plans)
    with tqdm(
        total=total, desc="reading", unit="video" if video else "file", delay=2, leave=False, disable=None
    ) as bar:
        start, done, left = time.monotonic(), 0, sum(plan.cost for plan in plans)
        for i, plan in enumerate(plans):
            slow = done and (time.monotonic() - start) * left / done > PARALLEL_SECONDS
            if slow or plan.cost > TRIAL_BYTES:
                for count in _build_in_workers(plans[i:], video):
                    bar.update(count)
                return
            bar.update(chunks.build(plan.chunk, plan.sources, plan.config, video))
            done, left = done + plan.cost, left - plan.cost


def _build_in_workers(plans: list[Plan], video: bool) -> Iterator[int]:
    from joblib import Parallel, cpu_count, delayed

    workers = min(cpu_count(), MAX_WORKERS, len(plans))
    pool = Parallel(workers, return_as="generator_unordered", batch_size=1, idle_worker_timeout=2)
    return pool(delayed(chunks.build)(plan.chunk, plan.sources, plan.config, video) for plan in plans)
