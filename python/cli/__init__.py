"""The `pointops` command. Nothing heavy is imported until a command is chosen."""

import argparse
import os
import sys
from collections.abc import Sequence
from types import ModuleType

COMMANDS = {
    "demo": "pretrain, fine-tune and evaluate on generated shapes",
    "inspect": "say what a dataset holds, and which files cannot be read",
    "pretrain": "learn an encoder from clouds without labels",
    "finetune": "train a classifier or fit a probe, on an encoder or from scratch",
    "resume": "continue a run from its last checkpoint",
    "evaluate": "score a classifier on labelled data",
    "predict": "classify the clouds in some files",
    "embed": "save a feature vector for each cloud",
    "explain": "write an HTML report on what a run has learned",
    "import": "turn a Point-MAE or ExpPoint-MAE checkpoint into a run",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return the exit status. POINTOPS_DEBUG=1 shows a failure's traceback."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    if not arguments or arguments[0] in ("-h", "--help"):
        print(_overview())
        return 0 if arguments else 2
    if arguments[0] not in COMMANDS:
        return _fail(f"there is no command {arguments[0]!r}; choose from {', '.join(COMMANDS)}", 2)
    try:
        _import_commands().run(arguments[0], COMMANDS[arguments[0]], arguments[1:])
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except argparse.ArgumentError as error:
        return _fail(f"{error} (see pointops {arguments[0]} --help)", 2)
    except (ValueError, OSError, FloatingPointError) as error:
        if os.environ.get("POINTOPS_DEBUG"):
            raise
        return _fail(str(error))
    return 0


def _import_commands() -> ModuleType:
    try:
        from . import commands
    except ModuleNotFoundError as error:
        raise ValueError(
            f"{error}; the commands need an extra: in the clone, run pip install '.[models]'"
        ) from error
    return commands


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
