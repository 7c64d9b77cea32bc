"""Times every op beside its reference and each installed peer.

Real data comes from the folder that POINTOPS_DATA names. A case's name is its group, op and sizes: m queries,
k neighbours, radius r, c channels.
"""

import argparse
import math
import os
import re
import time
from importlib.util import find_spec
from pathlib import Path

import torch

from . import report
from .budget import time_limit
from .cases import CASES
from .data import Data
from .measure import REFERENCE_GROUPS, Method, Row, measure
from .peers.environment import Environment
from .problems import BUILDERS
from .targets import judge

MAX_PAIRS = {"cpu": 3e8, "cuda": 2e10}
SAVE_EVERY = 0.5  # Seconds. Rewriting the reports after each toy case would take longer than the cases.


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
    add("--toy", action="store_true", help="a rehearsal: every case on tiny inputs, with meaningless times")
    add("--budget", type=float, metavar="SECONDS", help="stop after this long, and name the cases not run")
    add("--no-compile", action="store_true", help="leave out the compiled references, which only a GPU meets")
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
    if options.budget is not None and not 0 < options.budget < math.inf:
        parser.error(f"--budget must be a number of seconds above zero, got {options.budget}")
    if options.list:
        print("\n".join(case.name for case in cases))
        return
    on_gpu = options.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error("torch sees no CUDA device")
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)

    max_pairs = MAX_PAIRS[options.device] / (10 if options.quick else 1)
    data = Data(Path(folder) if (folder := os.environ.get("POINTOPS_DATA")) else None, options.toy)
    method = Method(
        rounds=0 if options.toy else 1 if options.quick else 5,
        rivals=not options.alone,
        compiled=on_gpu and not options.no_compile,
        algorithms=options.algorithms,
    )
    rows: list[Row] = []

    def save() -> None:
        if options.out:
            not_run = [case.name for case in cases[len(rows) :]]
            report.write(options.out, setup, rows, judge(rows, options.device), not_run, on_gpu)

    with time_limit(options.budget):
        environment = Environment(torch.device(options.device), options.threads, max_pairs, method.rivals)
        setup = report.describe_setup(environment, data)
        print("\n".join(f"{name}: {text}" for name, text in setup.items()), end="\n\n")
        saved_at = -math.inf
        for case in cases:
            rows.append(measure(case, data, environment, method))
            line = report.cells(rows[-1], on_gpu)
            if len(rows) == 1:
                print(" | ".join(line))
            print(" | ".join(line.values()), flush=True)
            if time.monotonic() - saved_at > SAVE_EVERY:  # So that a run that is killed leaves its results.
                save()
                saved_at = time.monotonic()
    if not rows:
        raise SystemExit(f"No case finished within the budget of {options.budget:g} s.")
    save()
    if len(rows) < len(cases):
        print(f"\nOut of time after {len(rows)} of {len(cases)} cases; next was {cases[len(rows)].name}.")
    print("\n" + report.target_tables(judge(rows, options.device)))
    if options.out and find_spec("matplotlib"):
        from . import plot

        plot.speedups(options.out / "ops.png", rows, setup["hardware"])
        plot.sweeps(options.out / "sweep.png", rows, setup["hardware"])
    elif options.out:
        print("No plots: matplotlib is not installed.")


if __name__ == "__main__":
    main()
