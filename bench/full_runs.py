"""The full-size runs, side by side on one device, in pieces. Repeat the command until all are finished.

    python -m bench.full_runs REPORT --minutes 4

POINTOPS_DATA names the folder that holds modelnet40/ and msr_action3d/. The exit status is 0 when all runs
are finished, 3 if there is more to do, and 1 if one failed.
"""

import argparse
import json
import multiprocessing
import os
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pointops.data.atomic import new_folder, write_atomically
from pointops.data.synthetic.motions import write_motions
from pointops.data.synthetic.shapes import write_shapes
from pointops.training import evaluate, finetune, pretrain, resume
from pointops.training.run import Run

from bench import toy

UNFINISHED = 3
TOY_MSR = toy.VIDEOS | {"data_options.scale": 300}  # generated motions, at the size that the preset expects


class Job(NamedTuple):
    name: str
    command: Callable[..., Path]
    options: dict[str, Any]
    toy: dict[str, Any]


# For each dataset: a pretraining, then the runs that start from it.
JOBS = {
    "modelnet40": [
        Job("mae", pretrain, {"preset": "shapenet"}, toy.CLOUDS),
        Job("mae-tuned", finetune, {"preset": "modelnet40", "control": True}, toy.CLOUDS),
    ],
    "msr_action3d": [
        Job("pointcmp", pretrain, {"preset": "pointcmp-msr"}, TOY_MSR | toy.POINTCMP),
        Job("pointcmp-linear", finetune, {"preset": "pointcmp-msr", "linear": True}, TOY_MSR),
        Job("pointcmp-tuned", finetune, {"preset": "pointcmp-msr"}, TOY_MSR),
    ],
}


def advance(job: Job, data: Path, encoder: Path, args: argparse.Namespace, minutes: float) -> bool:
    """Train for so long, and report what there is. True once the run and its control are finished."""
    run, where = Run(args.runs / job.name), {"accelerator": args.accelerator, "time_limit": minutes}
    if not run.path.exists():
        options = job.options | where
        if args.toy:
            options |= job.toy | {"epochs": 2, "batch_size": 4}
        if job.command is finetune:
            options["encoder"] = encoder
        job.command(data, run.path, **options)
    elif run.has_work_left:
        resume(run.path, data=data, **where)

    for name, each in ((job.name, run), (f"{job.name}-control", run.control)):
        if not each.path.exists():
            continue
        shutil.copy(each.path / "metrics.jsonl", args.report / f"{name}.jsonl")
        scores = args.runs / f"{name}-test.json"
        if each.finished and job.command is finetune and not scores.exists():
            results = evaluate(each.path, data, accelerator=args.accelerator)
            write_atomically(scores, json.dumps(results, indent=2).encode())
    return not run.has_work_left


def work_on(data: Path, args: argparse.Namespace, deadline: float) -> None:
    """One dataset's process."""
    with open(args.report / f"{data.name}.log", "a") as log:
        os.dup2(log.fileno(), sys.stderr.fileno())
    torch.set_num_threads(max(1, torch.get_num_threads() // len(JOBS)))
    jobs = JOBS[data.name]
    for job in jobs:
        minutes = max(0, deadline - time.monotonic()) / 60
        if not advance(job, data, args.runs / jobs[0].name, args, minutes):
            sys.exit(UNFINISHED)


def toy_data(folder: Path) -> Path:
    if not folder.exists():
        with new_folder(folder) as new:
            write_shapes(new / "modelnet40", train=1, test=1)
            write_motions(new / "msr_action3d", train=1, test=1)
    return folder


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("report", type=Path, help="receives each run's log, epochs and test scores")
    parser.add_argument("--runs", type=Path, help="where the runs are kept; by default REPORT/runs")
    parser.add_argument("--minutes", type=float, default=4, help="after which this piece saves and stops")
    parser.add_argument("--accelerator", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument("--toy", action="store_true", help=toy.HELP)
    args = parser.parse_args()
    deadline = time.monotonic() + 60 * args.minutes
    args.runs = (args.runs or args.report / "runs") / ("toy" if args.toy else "full")
    folder = toy_data(args.runs / "data") if args.toy else Path(os.environ.get("POINTOPS_DATA", ""))
    if missing := [name for name in JOBS if not (folder / name).is_dir()]:
        parser.error(f"set POINTOPS_DATA to a folder that holds {' and '.join(missing)}")
    args.report.mkdir(parents=True, exist_ok=True)

    fork = multiprocessing.get_context("fork")  # safe, since this process has not touched the GPU
    workers = {name: fork.Process(target=work_on, args=(folder / name, args, deadline)) for name in JOBS}
    for worker in workers.values():
        worker.start()
    states = set()
    for name, worker in workers.items():
        worker.join()
        states.add(state := worker.exitcode if worker.exitcode in (0, UNFINISHED) else 1)
        words = {0: "finished", UNFINISHED: "unfinished", 1: "FAILED"}
        print(f"{name}: {words[state]}, see {args.report / name}.log")
    for scores in sorted(args.runs.glob("*-test.json")):
        shutil.copy(scores, args.report)
        print(f"{scores.stem}: {json.loads(scores.read_bytes())['accuracy']:.2%}")
    return 1 if 1 in states else max(states)


if __name__ == "__main__":
    sys.exit(main())
