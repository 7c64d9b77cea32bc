"""The order of a video's frames, from the numbers in their names."""

import os
import re
from decimal import Decimal
from itertools import pairwise

# Of 12.30.15.25, only the last dot may be a decimal point.
_NUMBER = re.compile(r"(\d+(?:\.\d+(?!\.?\d))?)")
MAX_COUNTER_DIGITS = 5  # a video has at most 50,000 frames


def in_order(names: list[str]) -> list[str]:
    """The names must differ in their numbers alone. A dot is a decimal point, or it parts two counters."""
    parts = {name: _NUMBER.split(os.path.splitext(name)[0].lower()) for name in names}
    words = parts[names[0]][::2]
    if odd := [name for name in names if parts[name][::2] != words]:
        raise ValueError(
            f"{names[0]} and {odd[0]} do not look like frames of one video, whose names differ only in their "
            "numbers; if they are separate clouds, do not read them as a video"
        )
    numbers = {name: own[1::2] for name, own in parts.items()}
    decimals = {name: [Decimal(number) for number in own] for name, own in numbers.items()}
    counters = {name: [_counter(number) for number in own] for name, own in numbers.items()}
    as_decimals, as_counters = (
        sorted(names, key=decimals.__getitem__),
        sorted(names, key=counters.__getitem__),
    )
    if as_decimals == as_counters:
        are_decimals: bool | None = True
    else:
        are_decimals = _are_decimals([numbers[name] for name in as_decimals], bare=not any(words))
    if are_decimals is None:
        first, second = next(
            pair for pair in zip(as_decimals, as_counters, strict=True) if pair[0] != pair[1]
        )
        raise ValueError(
            f"{first} comes before {second} if their numbers are decimals, and after it if they are "
            "counters; pad the numbers with zeros to one length"
        )
    ordered = as_decimals if are_decimals else as_counters
    for first, second in pairwise(ordered):
        if decimals[first] == decimals[second] and counters[first] == counters[second]:
            raise ValueError(f"{first} and {second} have the same number, so their order is unknown")
    return ordered


def _counter(number: str) -> list[int]:
    return [int(part) for part in number.split(".")]


def _are_decimals(numbers: list[list[str]], bare: bool) -> bool | None:
    """For numbers of uneven length, in their order as decimals. None if nothing tells."""
    columns = [column for column in zip(*numbers, strict=True) if len(set(map(_digits, column))) > 1]
    fractions = [number.partition(".")[2] for column in columns for number in column]
    # Without padding, no counter is written as 05, and no decimal as .10.
    decimal = any(len(digits) > 1 and digits.startswith("0") for digits in fractions)
    counter = any(len(digits) > 1 and digits.endswith("0") for digits in fractions)
    if decimal or counter:
        return None if decimal and counter else decimal
    steps = {Decimal(b) - Decimal(a) for column in columns for a, b in pairwise(column)}
    regular = len(numbers) > 2 and len(steps) == 1
    return True if bare or regular or max(map(len, fractions), default=0) > MAX_COUNTER_DIGITS else None


def _digits(number: str) -> int:
    return len(number.partition(".")[2])
