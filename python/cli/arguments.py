"""A command's arguments: made from the dataclasses of options, parsed, and shown as help."""

import argparse
import types
from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields
from difflib import get_close_matches
from textwrap import fill
from typing import Any, Literal, NamedTuple, NoReturn, Union, get_args, get_origin, get_type_hints

import docstring_parser

from ..training.options import SHORT_NAMES

WIDTH, INDENT = 80, 26
PLACEHOLDERS = {int: "N", float: "X", str: "TEXT"}
TRUTH = {"true": True, "yes": True, "false": False, "no": False}


class Argument(NamedTuple):
    name: str
    help: str
    value: str = ""  # what stands for its value in the help
    default: Any = None  # only shown: a default that was passed on would override the preset
    positional: bool = False
    required: bool = False
    many: bool = False
    switch: bool = False  # true if it stands alone
    usual: bool = True
    convert: Callable[[str], Any] = str

    @property
    def shown_name(self) -> str:
        short = self.name.removeprefix("data_options.")
        return short if short in SHORT_NAMES else self.name

    @property
    def flags(self) -> list[str]:
        names = {self.name, self.shown_name}
        return sorted({f"--{spelling}" for name in names for spelling in (name, name.replace("_", "-"))})


def options_of(top: type | None, groups: Mapping[str, type]) -> list[Argument]:
    """Their values stay text here. The function that takes them gives them their types."""
    kinds = ({"": top} if top else {}) | {f"{name}.": kind for name, kind in groups.items()}
    arguments = []
    for prefix, kind in kinds.items():
        documented = (
            docstring_parser.parse(base.__doc__ or "", docstring_parser.Style.GOOGLE)
            for base in reversed(kind.__mro__)
        )
        texts = {entry.arg_name: entry.description or "" for doc in documented for entry in doc.params}
        hints = get_type_hints(kind)
        for option in (option for option in fields(kind) if option.init):
            value = _placeholder(hints[option.name])
            default = option.default if option.default_factory is MISSING else option.default_factory()
            text = " ".join(texts.get(option.name, "").split())
            arguments.append(
                Argument(prefix + option.name, text, value, default, switch=not value, usual=False)
            )
    return arguments


def parse(words: list[str], arguments: list[Argument]) -> dict[str, Any]:
    """Only what was typed."""
    parser = _Parser(add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    for each in arguments:
        count = "+" if each.many else None
        if each.positional:
            parser.add_argument(each.name, nargs=count, metavar=each.name.upper())
        else:
            convert = _truth if each.switch else each.convert
            parser.add_argument(
                *each.flags,
                dest=each.name,
                nargs=count,
                type=convert,
                required=each.required,
                default=argparse.SUPPRESS,
            )
    flags = {flag: each for each in arguments if not each.positional for flag in each.flags}
    completed = []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word.startswith("--") and word != "--" and (flag := word.partition("=")[0]) not in flags:
            names = {each.shown_name.rpartition(".")[2]: each for each in flags.values()}
            names |= {each.shown_name: each for each in flags.values()}
            close = get_close_matches(flag[2:].replace("-", "_"), names, 1)
            parser.error(
                f"there is no option {flag}"
                + (f"; did you mean --{names[close[0]].shown_name}?" if close else "")
            )
        if completed and completed[-1] in flags and word in ("-x", "-y", "-z"):
            completed[-1] += f"={word}"
        else:
            alone = word in flags and flags[word].switch and following.lower() not in TRUTH
            completed.append(f"{word}=true" if alone else word)
    return vars(parser.parse_args(completed))


def help_text(
    command: str, summary: str, example: str, arguments: list[Argument], usual: list[str] | None
) -> str:
    """With the command's own arguments and the `usual` options; or with all, if that is None."""
    shown = [each for each in arguments if usual is None or each.usual or each.shown_name in usual]
    shown.sort(key=lambda each: usual.index(each.shown_name) if usual and each.shown_name in usual else -1)
    needed = [_signature(each) for each in arguments if each.positional or each.required]
    lines = [
        f"usage: pointops {' '.join([command, *needed])} [OPTIONS]",
        "",
        f"{summary[0].upper()}{summary[1:]}.",
    ]
    lines += ["", "example:", f"  pointops {example}", ""]
    for each in shown:
        text, signature = each.help, f"  {_signature(each)}"
        if each.default not in (None, False, []) or each.default == 0 and not each.switch:  # noqa: RUF021
            text += f" Default: {_shown_value(each.default)}."
        if len(signature) > INDENT - 2:
            lines.append(signature)
            signature = ""
        lines.append(
            fill(
                text or "-",
                WIDTH,
                initial_indent=signature.ljust(INDENT),
                subsequent_indent=" " * INDENT,
                break_on_hyphens=False,
            )
        )
    if len(shown) < len(arguments):
        lines += ["", f"pointops {command} --help-all lists all {len(arguments)} options."]
    return "\n".join(lines)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise argparse.ArgumentError(None, message)


def _truth(text: str) -> bool:
    if text.lower() not in TRUTH:
        raise argparse.ArgumentTypeError(f"expected true or false, got {text!r}")
    return TRUTH[text.lower()]


def _placeholder(hint: Any) -> str:
    """Empty for a switch."""
    origin, members = get_origin(hint), get_args(hint)
    if origin in (Union, types.UnionType):
        return _placeholder(members[0])
    if origin is Literal:
        return "|".join(map(str, members))
    if origin in (list, tuple):
        return f"[{_placeholder(members[0])},...]"
    return "" if hint is bool else PLACEHOLDERS.get(hint, "VALUE")


def _signature(argument: Argument) -> str:
    words = [argument.name.upper()] if argument.positional else [f"--{argument.shown_name}", argument.value]
    return " ".join(filter(None, [*words, "..." if argument.many else ""]))


def _shown_value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_shown_value, value))}]"
    return f"{value:.4g}" if isinstance(value, float) else str(value).lower()
