"""Names from users' files, lists and counts, made fit to print."""

from collections.abc import Sequence


def label(name: object, longest: int = 28) -> str:
    """One printable line of at most `longest` characters; a longer name loses its middle."""
    text = "".join(character if character.isprintable() else "\ufffd" for character in str(name))
    if len(text) <= longest:
        return text
    return f"{text[: (longest - 1) // 2]}…{text[-(longest // 2) :]}"


def listed(items: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"
