"""The cache's unit: a few sources, parsed into one file of rows and one index.

The index is written last and atomically, so a chunk either exists whole or not at all.
"""

import copy
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock
from tqdm import trange

from ..._platform import rename
from ..config import DataConfig
from ..errors import BadFile, blame
from ..formats.geometry import Geometry
from ..formats.reading import Item, item_sample, read_samples
from ..formats.samples import Sample
from ..layouts.sources import Source
from ..synthetic.generated import is_generated, named_shapes
from ..video.reading import read_videos
from .rows import RECORD, write_sample


@dataclass
class Index:
    """What is known of some sources' samples without reading their rows."""

    records: np.ndarray = field(default_factory=lambda: np.zeros(0, RECORD))
    problems: list[str] = field(default_factory=list)  # for each source, why it could not be read, or ""
    tally: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), np.int64))  # sample, label, points
    fields: Counter[str] = field(default_factory=Counter)  # how many samples offer each channel
    widths: dict[str, int] = field(default_factory=dict)  # of the channels that were read


def write_sources(out: BinaryIO, sources: Sequence[Source], contents: Iterable[Iterable[Sample]]) -> Index:
    """Append each source's samples. Of a source that turns out to be a bad file, nothing stays."""
    records: list[tuple[object, ...]] = []
    index, tally = Index(), [Index().tally]
    for number, samples in enumerate(contents):
        start, first, tallied, fields = out.tell(), len(records), len(tally), Counter[str]()
        try:
            for sample in samples:
                if sample.point_labels is not None:
                    codes, counts = np.unique(sample.point_labels, return_counts=True)
                    tally.append(np.stack([np.full(len(codes), len(records)), codes, counts], 1))
                records.append(write_sample(out, number, sample))
                fields.update(sample.fields)
                index.widths = {name: values.shape[1] for name, values in sample.channels.items()}
        except BadFile as error:
            index.problems.append(str(error).removeprefix(f"{sources[number].path}: "))
            out.truncate(out.seek(start))
            del records[first:], tally[tallied:]
        else:
            index.problems.append("")
            index.fields.update(fields)
    index.records, index.tally = np.array(records, RECORD), np.concatenate(tally)
    return index


def join(indices: Sequence[Index]) -> Index:
    joined, samples = Index(), 0
    for index in indices:
        index.records["source"] += len(joined.problems)
        index.tally[:, 0] += samples
        samples += len(index.records)
        joined.problems += index.problems
        joined.fields.update(index.fields)
        joined.widths |= index.widths
    joined.records = np.concatenate([index.records for index in indices])
    joined.tally = np.concatenate([index.tally for index in indices])
    return joined


def read_index(chunk: Path) -> Index | None:
    """None unless the chunk is whole."""
    try:
        with open(chunk.with_suffix(".npz"), "rb") as stream, np.lib.npyio.NpzFile(stream) as arrays:
            notes = json.loads(arrays["notes"].tobytes())
            if notes["size"] != chunk.with_suffix(".rows").stat().st_size:
                return None
            fields = Counter(notes["fields"])
            return Index(arrays["records"], notes["problems"], arrays["tally"], fields, notes["widths"])
    except (FileNotFoundError, NotADirectoryError, BadZipFile):
        return None


def build(chunk: Path, sources: Sequence[Source], config: DataConfig, video: bool) -> int:
    """Parse the sources, unless another process does so first. Returns their number."""
    with FileLock(chunk.with_suffix(".lock")):
        if read_index(chunk):
            return len(sources)
        chunk.with_suffix(".npz").unlink(missing_ok=True)
        mapped.cache_clear()  # Windows cannot rewrite a mapped file
        with open(chunk.with_suffix(".rows"), "wb") as out:
            index = write_sources(out, sources, (read_source(source, config, video) for source in sources))
            size = out.tell()
            _sync(out)
        notes = {"size": size, "problems": index.problems, "fields": index.fields, "widths": index.widths}
        with open(chunk.with_suffix(".partial"), "wb") as out:
            text = np.frombuffer(json.dumps(notes).encode(), np.uint8)
            np.savez(out, records=index.records, tally=index.tally, notes=text)
            _sync(out)
        rename(chunk.with_suffix(".partial"), chunk.with_suffix(".npz"))
    return len(sources)


@lru_cache(128)  # each mapping holds a file descriptor
def mapped(chunk: Path) -> np.ndarray:
    return np.asarray(np.memmap(chunk.with_suffix(".rows"), np.uint8, "r"))


def read_source(source: Source, config: DataConfig, video: bool) -> Iterator[Sample]:
    if source.label_file is None and (config.point_labels or "").startswith("."):  # as in a hidden test set
        config = copy.copy(config)
        config.point_labels = None
    with blame(path := Path(source.path)):
        if is_generated(source.path):
            yield from _generate(source.path, config)
            return
        path.stat()
        if video:
            yield from read_videos(path, config, source.span)
        else:
            yield from read_samples(path, config, source.label_file if config.point_labels else None)


def _generate(name: str, config: DataConfig) -> Iterator[Sample]:
    shapes = named_shapes(name)
    for index in trange(len(shapes), desc="generating", unit="shape", delay=2, leave=False, disable=None):
        yield item_sample(Path(name), Item(Geometry(shapes[index]), index), config, 0)


def _sync(out: BinaryIO) -> None:
    out.flush()
    os.fsync(out.fileno())
