"""Lines of text, and the rows of numbers that several formats write in them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import webencodings

BLOCK_BYTES, BLOCK_LINES = 2**20, 2**16


def line_blocks(path: Path, errors: str = "replace") -> Iterator[list[str]]:
    """The lines with their ends, a block at a time: UTF-8, or what a byte-order mark says."""
    with open(path, "rb") as stream:
        pieces, _ = webencodings.iter_decode(iter(lambda: stream.read(BLOCK_BYTES), b""), "utf-8", errors)
        rest = ""
        for piece in pieces:
            if "\0" in piece or len(rest) > BLOCK_BYTES:
                raise ValueError("expected lines of text, but it holds binary data or an endless line")
            lines = (rest + piece).splitlines(keepends=True)
            rest = "" if not lines or lines[-1].endswith("\n") else lines.pop()
            yield lines
        yield [rest]


def read_lines(path: Path) -> list[str]:
    """The lines of a small file of names, in which no character may be lost."""
    try:
        return list(chain.from_iterable(line_blocks(path, "strict")))
    except UnicodeDecodeError as error:
        raise ValueError("it is not UTF-8 text; save it as UTF-8") from error


def statements(lines: Iterable[str]) -> Iterator[str]:
    """The lines that hold more than white space and a # comment, without those."""
    return filter(None, (line.partition("#")[0].strip() for line in lines))


def file_statements(path: Path) -> Iterator[str]:
    return statements(chain.from_iterable(line_blocks(path)))


def read_list(path: Path) -> list[str]:
    """The entries of a file that lists clouds, videos or frames."""
    if not (entries := list(file_statements(path))):
        raise ValueError("it lists nothing")
    return entries


def take(lines: Iterator[str], count: int, what: str) -> Iterator[list[str]]:
    """Exactly `count` lines, a block at a time."""
    for start in range(0, count, BLOCK_LINES):
        wanted = min(BLOCK_LINES, count - start)
        if len(block := list(islice(lines, wanted))) < wanted:
            raise ValueError(
                f"the header claims {count:,} {what}, but {start + len(block):,} follow; is it truncated?"
            )
        yield block


def point_rows(blocks: Iterable[list[str]], columns: Sequence[int], width: int) -> np.ndarray:
    """float64 (N, 3) from rows that must reach to `width` numbers."""
    parts = [np.loadtxt(block, usecols=[*columns, width - 1], ndmin=2)[:, :3] for block in blocks if block]
    return np.concatenate([np.empty((0, 3)), *parts])


def face_rows(blocks: Iterable[list[str]], skip: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Sizes and corners from rows that hold, after `skip` values, a size and so many corners."""
    sizes, corners = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for block in blocks:
        sizes.append(np.loadtxt(block, np.int64, usecols=skip, ndmin=1))
        if 0 < (size := sizes[-1][0]) < len(block[0]) and (sizes[-1] == size).all():
            corners.append(np.loadtxt(block, np.int64, usecols=range(skip + 1, skip + 1 + size)).ravel())
            continue
        rows = zip(block, sizes[-1].tolist(), strict=True)
        words = [word for line, size in rows for word in line.split()[skip + 1 : skip + 1 + size]]
        if len(words) != sizes[-1].sum() or sizes[-1].min() < 0:
            raise ValueError("a face lists fewer corners than it claims; is the file truncated?")
        corners.append(np.array(words, np.int64))
    return np.concatenate(sizes), np.concatenate(corners)
