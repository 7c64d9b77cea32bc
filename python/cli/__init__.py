"""The `pointops` command. Nothing heavy is imported until a command is chosen."""

import argparse
import os
import sys
from collections.abc import Sequence
from difflib import get_close_matches

from _pointops_launcher.overview import COMMANDS, answer

from .._platform import BROKEN_PIPE_STATUS, print_any_character


def main(argv: Sequence[str] | None = None, *, own_process: bool = False) -> int:
    """Run a command and return the exit status. POINTOPS_DEBUG=1 shows a failure's traceback.

    Only with `own_process` are the allocator, the garbage collector and the output's encoding set.
    """
    if own_process:
        print_any_character()
    try:
        try:
            return _run(list(sys.argv[1:] if argv is None else argv), own_process)
        finally:
            sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`; Python flushes once more when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE_STATUS


def _run(arguments: list[str], own_process: bool) -> int:
    if text := answer(arguments):
        print(text)
        return 0 if arguments else 2
    name, *options = arguments
    if name not in COMMANDS:
        close = get_close_matches(name, COMMANDS, 1)
        advice = f"did you mean {close[0]}?" if close else f"choose from {', '.join(COMMANDS)}"
        return _fail(f"there is no command {name!r}; {advice}", 2)
    try:
        from .running import run

        run(name, options, own_process)
    except KeyboardInterrupt:
        print("pointops: interrupted", file=sys.stderr)
        return 130
    except argparse.ArgumentError as error:
        return _fail(f"{_one_line(error)} (see pointops {name} --help)", 2)
    except (ValueError, OSError, FloatingPointError, ModuleNotFoundError) as error:
        if isinstance(error, BrokenPipeError) or os.environ.get("POINTOPS_DEBUG"):
            raise
        if isinstance(error, ModuleNotFoundError) and error.name:  # one of ours names its extra itself
            return _fail(f"{error}; the commands need an extra: in the clone, run pip install '.[models]'")
        lists_files = type(error).__name__ == "BadFile"  # by name: its module may be what failed to import
        return _fail(str(error) if lists_files else _one_line(error))
    return 0


def _one_line(error: Exception) -> str:
    return " ".join(line.strip() for line in str(error).splitlines())


def _fail(message: str, status: int = 1) -> int:
    print("pointops: error:", message, file=sys.stderr)
    return status
