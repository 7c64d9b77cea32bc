"""The entry point of the `pointops` command.

It lies outside the package, whose import loads torch, so that the overview appears at once.
"""

import gc
import importlib
import sys

from .overview import answer


def main() -> int:
    if sys.argv[1:] and (text := answer(sys.argv[1:])):
        print(text)
        return 0
    gc.disable()  # until the command is loaded: see pointops/cli/tuning.py
    return importlib.import_module("pointops.cli").main(own_process=True)
