"""Which names mean a split: `train_v2` and `chair_test_01` do, `test_tube` and `valve` do not."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_WORDS = {
    "train": r"train(?:ing)?(?:[-_ +]?val)?",
    "val": r"val(?:id|idate|idation)?|dev(?:elopment)?",
    "test": r"test(?:ing|s)?|h[oe]ld[-_ ]?out",
    "eval": r"eval(?:uation)?",
}
_FILLERS = r"(?:data|sub)?sets?|data|splits?|lists?|files|ids|samples|part|v|version"
_LETTER = r"[^\W\d_]"
_WORD = re.compile(
    rf"(?<!{_LETTER})(?:{'|'.join(f'(?P<{split}>{words})' for split, words in _WORDS.items())})"
    rf"(?:{_FILLERS})?(?!{_LETTER})"
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


class SplitNames(NamedTuple):
    splits: dict[str, str]  # train, val, test or eval, of the names that are splits
    doubtful: list[str]  # names that may be splits or not


def mentions(name: str) -> set[str]:
    """The splits whose words occur in a name. `eval` is val or test: see `settle`."""
    return {str(match.lastgroup) for match in _WORD.finditer(_lower(name))}


def subject(name: str) -> str:
    """What a name says besides its split, numbers and words such as "set": `chair` in `chair_test_v2`."""
    words = re.findall(f"{_LETTER}+", _WORD.sub(" ", _lower(name)))
    return "_".join(word for word in words if not re.fullmatch(_FILLERS, word))


def without_split(name: str) -> str:
    """`Chair2` of `Chair2_test`."""
    return re.sub(_WORD.pattern, "", _CAMEL_HUMP.sub("_", name), flags=re.IGNORECASE).strip("-_ .")


def split_named(name: str) -> str | None:
    """The split of a name that says nothing else, such as `Testing2` or `test-set`."""
    splits = mentions(name)
    return splits.pop() if len(splits) == 1 and not subject(name) else None


def settle(split: str | None, all_splits: Iterable[str | None]) -> str | None:
    """`eval` is the validation split beside a test split, and otherwise the test split."""
    if split != "eval":
        return split
    return "val" if "test" in all_splits else "test"


def compare(names: Iterable[str]) -> SplitNames:
    """Names that say more than a split are told by their neighbours.

    They are splits if a training and a held-out one say the same otherwise, or if one is another's name
    with a held-out word added. They are in doubt if training and held-out words occur without such a pair.
    """
    mentioned = {name: mentions(name) for name in names}
    single = {name: next(iter(splits)) for name, splits in mentioned.items() if len(splits) == 1}
    plain = {name: split for name, split in single.items() if not subject(name)}
    held_out = {subject(name) for name, split in single.items() if split != "train"}
    if not held_out:
        return SplitNames(plain, [])
    trained = {subject(name) for name, split in single.items() if split == "train"}
    if trained & held_out:
        return SplitNames(single, [name for name, splits in mentioned.items() if len(splits) > 1])
    if trained:
        return SplitNames(plain, [name for name, splits in mentioned.items() if splits])
    unmarked = {subject(name) for name, splits in mentioned.items() if not splits}
    return SplitNames(plain | {name: single[name] for name in single if subject(name) in unmarked}, [])


def _lower(name: str) -> str:
    return _CAMEL_HUMP.sub("_", name).lower()
