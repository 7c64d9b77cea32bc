"""The entry point of the `pointops` command. It lies outside the package, whose import loads torch."""

import gc
import importlib.util
import sys


def main() -> int:
    gc.disable()  # until the command is loaded: see `pointops.cli.commands.run`
    spec = importlib.util.find_spec("pointops")
    if spec and sys.argv[1:] in ([], ["-h"], ["--help"]):
        # The overview needs no op, so the package stands in as a bare folder.
        sys.modules["pointops"] = importlib.util.module_from_spec(spec)
    return importlib.import_module("pointops.cli").main()
