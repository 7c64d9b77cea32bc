"""Lines of text, and the rows of numbers that several formats write in them."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import webencodings

from .geometry import NO_FACES

T = TypeVar("T")
BLOCK_BYTES, BLOCK_LINES = 2**20, 2**16
# How programs spell a value that is absent. Those with brackets and "#" come from C on Windows.
MISSING = re.compile(r"|na|#?n/a|null|none|[-+]?(nan(\(\w*\))?|1[.,]#(qnan|snan|ind|inf)0*)", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE | re.ASCII)
_WHOLE = re.compile(r"[-+]?\d{1,18}", re.ASCII)
_COMMENT = re.compile(r"(?<!1\.)#|#(?![A-Z]{3})")


class BadValue(ValueError):
    """A fault within a line, raised where the line's number is not known."""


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
    return filter(None, ((_COMMENT.split(line, 1)[0] if "#" in line else line).strip() for line in lines))


def file_statements(path: Path) -> Iterator[str]:
    return statements(chain.from_iterable(line_blocks(path)))


def read_list(path: Path) -> list[str]:
    """The entries of a file that lists clouds, videos or frames."""
    if not (entries := list(file_statements(path))):
        raise ValueError("it lists nothing")
    return entries


class Block(NamedTuple):
    """Statements that follow each other, and where the file has them."""

    rows: list[str]
    lines: list[str]  # as in the file, with blank ones and comments
    first: int  # the number of the first of those

    @classmethod
    def of(cls, lines: list[str], first: int) -> "Block":
        return cls(list(statements(lines)), lines, first)

    def place(self, row: int) -> str:
        numbers = [number for number, line in enumerate(self.lines, self.first) if any(statements([line]))]
        return f"line {numbers[row]}"


class Lines:
    """Hands out a file's statements, and counts its lines."""

    def __init__(self, lines: Iterable[str], first: int = 1) -> None:
        self._lines, self._number = iter(lines), first

    @classmethod
    def of(cls, path: Path) -> "Lines":
        return cls(chain.from_iterable(line_blocks(path)))

    def block(self, most: int) -> Block | None:
        """From one to `most` statements, or None at the end."""
        while lines := list(islice(self._lines, most)):
            block = Block.of(lines, self._number)
            self._number += len(lines)
            if block.rows:
                return block
        return None

    def statement(self) -> str:
        """The next one, or "" at the end."""
        return block.rows[0] if (block := self.block(1)) else ""

    def take(self, count: int, what: str) -> Iterator[Block]:
        """Exactly `count` statements."""
        taken = 0
        while taken < count:
            if (block := self.block(min(BLOCK_LINES, count - taken))) is None:
                raise ValueError(
                    f"the header claims {count:,} {what}, but {taken:,} follow; is it truncated?"
                )
            taken += len(block.rows)
            yield block


def number_rows(
    block: Block, columns: Sequence[int], width: int, among: list[str] | None = None
) -> np.ndarray:
    """float64 (rows, columns) from the block's rows, or those `among` them. Each must reach to `width`."""
    rows, checked = block.rows if among is None else among, [*columns, width - 1]
    if not rows:
        return np.empty((0, len(columns)))
    try:
        return np.loadtxt(rows, usecols=checked, ndmin=2, comments=None)[:, :-1]
    except ValueError:
        pass

    def read(words: list[str]) -> list[float]:
        if len(words) < width:
            raise BadValue(f"it has {len(words)} values, but {width} are expected; is the file truncated?")
        return [number(words[column]) for column in checked]

    return np.array(each_row(block, read, rows))[:, :-1]


def number_table(blocks: Iterable[Block], columns: Sequence[int], width: int) -> np.ndarray:
    return np.concatenate([np.empty((0, len(columns))), *(number_rows(b, columns, width) for b in blocks)])


def number(word: str) -> float:
    if _NUMBER.fullmatch(word):
        return float(word)
    if MISSING.fullmatch(word):
        return math.nan
    raise BadValue(f"'{word[:40]}' is not a number")


def whole_number(word: str) -> int:
    if not _WHOLE.fullmatch(word):
        raise BadValue(f"'{word[:40]}' is not a whole number")
    return int(word)


def as_declared(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Numbers from text in the type that a header gives them, unless they do not fit it."""
    with np.errstate(invalid="ignore", over="ignore"):
        declared = values.astype(dtype)
    return declared if dtype.kind == "f" or (declared == values).all() else values.copy()


def counted_list(words: list[str], start: int) -> list[str]:
    """The words of a list that has its length at `start`."""
    length = whole_number(words[start]) if start < len(words) else -1
    if not 0 <= length < len(words) - start:
        raise BadValue("a list has fewer values than it claims; is the file truncated?")
    return words[start + 1 : start + 1 + length]


def face_rows(block: Block, skip: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Sizes and corners from rows that hold, after `skip` values, a size and so many corners."""
    with suppress(ValueError):
        sizes = np.loadtxt(block.rows, np.int64, usecols=skip, ndmin=1)
        if 0 < (size := sizes[0]) < len(block.rows[0]) and (sizes == size).all():
            return sizes, np.loadtxt(block.rows, np.int64, usecols=range(skip + 1, skip + 1 + size)).ravel()
    faces = each_row(block, lambda words: counted_list(words, skip))
    corners = list(chain.from_iterable(faces))
    if not "".join(corners).isdecimal() or max(map(len, corners)) > 18:
        each_row(block, lambda words: list(map(whole_number, counted_list(words, skip))))
    return np.array([len(face) for face in faces]), np.array(corners, np.int64)


def join_faces(parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    sizes, corners = zip(NO_FACES, *parts, strict=True)
    return np.concatenate(sizes), np.concatenate(corners)


def each_row(block: Block, read: Callable[[list[str]], T], among: list[str] | None = None) -> list[T]:
    """What `read` makes of the words of each row, or of those `among` them. Its refusals gain their line."""
    results = []
    for row in block.rows if among is None else among:
        try:
            results.append(read(row.split()))
        except BadValue as error:
            raise ValueError(f"{block.place(block.rows.index(row))}: {error}") from None
    return results


def color_in(words: list[str]) -> list[float]:
    """The first three numbers, or no colour if there are fewer."""
    return [number(word) for word in words[:3]] if len(words) >= 3 else [math.nan] * 3


def with_labels(lines: Iterable[str], skip: int, labels: np.ndarray, width: int | None) -> Iterator[str]:
    """The same lines. After `skip` statements each gains a label, behind its first `width` values."""
    remaining = iter(lines)
    for label in chain(repeat(None, skip), map(int, labels)):
        while not (row := next(statements([line := next(remaining)]), "")):
            yield line
        ending = line[len(line.rstrip("\r\n")) :]
        yield line if label is None else f"{' '.join(row.split()[:width])} {label}{ending}"
    yield from remaining
