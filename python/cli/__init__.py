"""The `pointops` command. Nothing heavy is imported until a command is chosen."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence

COMMANDS = {
    "demo": "pretrain, fine-tune and evaluate on generated shapes",
    "inspect": "say what a dataset holds, and which files cannot be read",
    "pretrain": "learn an encoder from clouds or videos without labels",
    "finetune": "train a classifier or fit a probe, on an encoder or from scratch",
    "resume": "continue a run from its last checkpoint",
    "evaluate": "score a classifier on labelled data",
    "predict": "classify the clouds or videos in some files",
    "embed": "save a feature vector for each cloud or video",
    "explain": "write an HTML report on what a run has learned",
    "import": "turn a Point-MAE or ExpPoint-MAE checkpoint into a run",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return the exit status. POINTOPS_DEBUG=1 shows a failure's traceback."""
    try:
        try:
            return _run(list(sys.argv[1:] if argv is None else argv))
        finally:
            sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`; Python flushes once more when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE


def _run(arguments: list[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(_overview())
        return 0 if arguments else 2
    name, *options = arguments
    if name not in COMMANDS:
        return _fail(f"there is no command {name!r}; choose from {', '.join(COMMANDS)}", 2)
    try:
        from . import commands

        commands.run(name, COMMANDS[name], options)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except argparse.ArgumentError as error:
        return _fail(f"{error} (see pointops {name} --help)", 2)
    except (ValueError, OSError, FloatingPointError, ModuleNotFoundError) as error:
        if isinstance(error, BrokenPipeError) or os.environ.get("POINTOPS_DEBUG"):
            raise
        if isinstance(error, ModuleNotFoundError):
            return _fail(f"{error}; the commands need an extra: in the clone, run pip install '.[models]'")
        return _fail(str(error))
    return 0


def _overview() -> str:
    return "\n".join(
        [
            "usage: pointops COMMAND ...\n",
            "Self-supervised learning on point clouds.\n",
            *(f"  {name:10}{summary}" for name, summary in COMMANDS.items()),
            "\npointops COMMAND --help lists a command's options.",
        ]
    )


def _fail(message: str, status: int = 1) -> int:
    print("pointops: error:", " ".join(line.strip() for line in message.splitlines()), file=sys.stderr)
    return status
