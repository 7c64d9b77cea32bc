"""The full-size MAE training step, data and augmentation included, beside ExpPoint-MAE's plain layers.

    python -m bench.train_step [--accelerator cuda --batch_size 128 --steps 100]

All rows read the same memory-mapped clouds of 8192 points, share one process and its allocator settings,
and take turns, so that a change in the machine's load reaches them alike.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from pointops.cli.tuning import keep_freed_memory
from pointops.data import AugmentConfig, Batch, Clouds, augment, open_clouds
from pointops.data.clouds import Whole
from pointops.models.preprocess import Preprocess, PreprocessConfig
from pointops.models.saving import build
from pointops.training.devices import Devices
from pointops.training.options import DeviceOptions, loop_options
from pointops.training.presets import Request
from pointops.training.replay import EAGER_CALLS
from pointops.training.step import Stepper

import pointops
import pointops.reference
from bench import toy
from bench.plain_mae import PlainMAE

Step = Callable[[Batch], object]
BASELINE = "plain layers, our kernels, fp32"
WARM_UP = EAGER_CALLS + 2  # steps on a GPU, which include the capture and a replay


def our_step(preset: str | None, options: dict[str, Any]) -> Step:
    """The step that `pretrain` would take."""
    description = Request("pretrain", preset, options).describe()
    values = description.options
    stepper = Stepper(
        build(description),
        loop_options(values),
        AugmentConfig(**values["augment"]),
        Devices(values["accelerator"]),
    )
    stepper.begin_epoch()
    return lambda raw: stepper.step(raw, 1e-4)


def plain_step(model: PlainMAE, precision: str, device: torch.device, ops: ModuleType) -> Step:
    model, preprocess = model.to(device), Preprocess(PreprocessConfig()).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, weight_decay=0.05)

    def step(raw: Batch) -> None:
        patches = ops.patchify(
            augment(preprocess.prepare(raw, "training")[0], AugmentConfig()).points, 64, 32
        )
        hidden = torch.rand(len(raw), 64, device=device).argsort(1) < 38
        with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16"):
            loss = model(patches.centers, patches.offsets, hidden, ops)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def measure(step: Step, clouds: Clouds, batches: np.ndarray, device: torch.device) -> tuple[float, float]:
    """Clouds per second, and the share of that time spent waiting for a batch."""
    start = asked = time.perf_counter()
    waiting = 0.0
    for raw in Whole().inputs(clouds).batches(((indices, None) for indices in batches), device):
        waiting += time.perf_counter() - asked
        step(raw)
        asked = time.perf_counter()
    if device.type == "cuda":
        torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    return batches.size / seconds, waiting / seconds


def contenders(device: torch.device, small: bool, compiled: bool) -> dict[str, Step]:
    def plain(precision: str, ops: ModuleType) -> Step:
        return plain_step(
            PlainMAE(16, (1, 1), heads=2, hidden=4) if small else PlainMAE(), precision, device, ops
        )

    def ours(**options: Any) -> Step:
        return our_step(None, (toy.CLOUDS if small else {}) | {"accelerator": device.type} | options)

    steps = {
        "plain layers, reference ops, fp32": plain("fp32", pointops.reference),
        BASELINE: plain("fp32", pointops),
        "pointops, fp32": ours(precision="fp32", cuda_graphs=False),
    }
    if (default := DeviceOptions().precision_on(device)) == "bf16":
        steps["plain layers, our kernels, bf16"] = plain("bf16", pointops)
        steps["pointops, bf16"] = ours(cuda_graphs=False)
    if device.type == "cuda" or small:
        steps[f"pointops, {default}, CUDA graphs (the default)"] = ours()
    if compiled:
        steps["pointops, the default with --compile"] = ours(compile=True)
    return steps


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--accelerator", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--batch_size", type=int, default=32)
    parser.add_argument("--steps", type=int, default=2, help="per row and round")
    parser.add_argument("--rounds", type=int, default=3, help="the median round is reported")
    parser.add_argument("--compile", action="store_true", help="add a row with torch.compile")
    parser.add_argument("--toy", action="store_true", help=toy.HELP)
    args = parser.parse_args()
    keep_freed_memory()  # as the command line does
    devices, rng = Devices(args.accelerator), np.random.default_rng(0)

    with tempfile.TemporaryDirectory() as folder:
        os.environ["POINTOPS_CACHE"] = str(Path(folder, "cache"))
        surface = rng.normal(size=(8 if args.toy else 512, 8192, 3)).astype(np.float32)
        np.save(Path(folder, "clouds.npy"), surface / np.linalg.norm(surface, axis=-1, keepdims=True))
        clouds = open_clouds([Path(folder, "clouds.npy")], "train")

        def run(step: Step, count: int) -> tuple[float, float]:
            return measure(
                step, clouds, rng.integers(len(clouds), size=(count, args.batch_size)), devices.device
            )

        steps = contenders(devices.device, args.toy, args.compile)
        for step in steps.values():
            run(step, WARM_UP if devices.device.type == "cuda" else 1)
        rounds = []
        for number in range(1, args.rounds + 1):
            rounds.append({name: run(step, args.steps) for name, step in steps.items()})
            for name, (speed, _) in rounds[-1].items():  # a run that is cut short leaves these
                print(f"round {number}, {name}: {speed:.1f} clouds/s", file=sys.stderr)

    where = (
        torch.cuda.get_device_name() if args.accelerator == "cuda" else f"{torch.get_num_threads()} threads"
    )
    print(f"torch {torch.__version__}, {where}, batch {args.batch_size}\n")
    print("| Formulation | Clouds/s | Speed-up | Waiting for data |\n|---|---|---|---|")
    medians = {name: statistics.median_low(results[name] for results in rounds) for name in steps}
    for name, (speed, waiting) in medians.items():
        print(f"| {name} | {speed:.1f} | {speed / medians[BASELINE][0]:.2f}x | {waiting:.1%} |")


if __name__ == "__main__":
    main()
