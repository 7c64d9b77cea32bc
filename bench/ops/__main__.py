"""Times every op beside its reference and each installed peer.

Real data comes from the folder that POINTOPS_DATA names. A case's name is its group, op and sizes: m queries,
k neighbours, radius r, c channels.
"""

import argparse
import os
import re
from importlib.util import find_spec
from pathlib import Path

import torch

from . import report
from .cases import CASES
from .data import Data
from .measure import REFERENCE_GROUPS, measure
from .peers.environment import Environment
from .problems import BUILDERS
from .targets import judge

MAX_PAIRS = {"cpu": 3e8, "cuda": 2e10}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m bench.ops", description=__doc__)
    add = parser.add_argument
    add(
        "--op",
        nargs="+",
        choices=list(BUILDERS),
        default=list(BUILDERS),
        metavar="OP",
        help=", ".join(BUILDERS),
    )
    add("--case", default="", metavar="REGEX", help="only cases whose name matches")
    add("--list", action="store_true", help="print the chosen cases' names and stop")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--threads", type=int, default=torch.get_num_threads(), help="for pointops and its rivals alike")
    add("--quick", action="store_true", help="one round, no large clouds or sweep, and no slow brute force")
    add("--alone", action="store_true", help="time pointops without its rivals")
    add("--algorithms", action="store_true", help="also time pointops' brute force and its spatial index")
    add("--out", type=Path, metavar="DIR", help="where to write ops.md, ops.json, ops.png and sweep.png")
    return parser


def main(arguments: list[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    cases = [case for case in CASES if case.op in options.op and re.search(options.case, case.name)]
    if options.quick:
        cases = [case for case in cases if case.group in REFERENCE_GROUPS]
    if not cases:
        parser.error("no case matches; --list shows them all")
    if options.list:
        print("\n".join(case.name for case in cases))
        return
    on_gpu = options.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error("torch sees no CUDA device")
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)

    max_pairs = MAX_PAIRS[options.device] / (10 if options.quick else 1)
    environment = Environment(torch.device(options.device), options.threads, max_pairs, not options.alone)
    data = Data(Path(folder) if (folder := os.environ.get("POINTOPS_DATA")) else None)
    setup = report.describe_setup(environment, data)
    print("\n".join(f"{name}: {text}" for name, text in setup.items()), end="\n\n")
    rows = []
    for case in cases:
        rows.append(
            measure(case, data, environment, 1 if options.quick else 5, not options.alone, options.algorithms)
        )
        line = report.cells(rows[-1], on_gpu)
        if len(rows) == 1:
            print(" | ".join(line))
        print(" | ".join(line.values()), flush=True)
        if options.out:  # After every case, so that a run that is cut short leaves its results.
            report.write(options.out, setup, rows, judge(rows, options.device), on_gpu)
    print("\n" + report.target_tables(judge(rows, options.device)))
    if options.out and find_spec("matplotlib"):
        from . import plot

        plot.speedups(options.out / "ops.png", rows, setup["hardware"])
        plot.sweeps(options.out / "sweep.png", rows, setup["hardware"])
    elif options.out:
        print("No plots: matplotlib is not installed.")


if __name__ == "__main__":
    main()
