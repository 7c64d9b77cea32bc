"""The full-size MAE training step, data and augmentation included, beside ExpPoint-MAE's plain layers.

    python -m bench.train_step [--accelerator cuda --batch_size 128 --steps 100]

All rows read the same memory-mapped clouds of 8192 points, share one process and its allocator settings,
and take turns, so that a change in the machine's load reaches them alike.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from types import ModuleType

import numpy as np
import torch
from pointops.data import Clouds, augment, open_clouds
from pointops.models.preprocess import Preprocess
from pointops.models.saving import Description, build
from pointops.training.config import PretrainConfig
from pointops.training.engine import Engine
from pointops.training.step import Stepper
from torch import Tensor

import pointops
import pointops.reference
from bench.plain_mae import PlainMAE

Step = Callable[[Tensor], object]
BASELINE = "plain layers, our kernels, fp32"
WARM_UP = 3  # steps; CUDA graphs are recorded in the second


def our_step(config: PretrainConfig) -> Step:
    stepper = Stepper(build(Description("pretrain", "mae", asdict(config))), config, Engine(config))
    stepper.begin_epoch()
    return lambda raw: stepper.step(raw, None, 1e-4)


def plain_step(config: PretrainConfig, device: torch.device, ops: ModuleType) -> Step:
    model, preprocess = PlainMAE().to(device), Preprocess(config.preprocess)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, weight_decay=0.05)

    def step(raw: Tensor) -> None:
        patches = ops.patchify(augment(preprocess(raw), config.augment), 64, 32)
        hidden = torch.rand(len(raw), 64, device=device).argsort(1) < 38
        with torch.autocast(device.type, torch.bfloat16, enabled=config.precision == "bf16"):
            loss = model(patches.centers, patches.offsets, hidden, ops)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def measure(step: Step, clouds: Clouds, batches: np.ndarray, device: torch.device) -> tuple[float, float]:
    """Clouds per second, and the share of that time spent waiting for a batch."""
    start = asked = time.perf_counter()
    waiting = 0.0
    for raw, _ in clouds.batches(batches, device):
        waiting += time.perf_counter() - asked
        step(raw)
        asked = time.perf_counter()
    if device.type == "cuda":
        torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    return batches.size / seconds, waiting / seconds


def contenders(config: PretrainConfig, engine: Engine) -> dict[str, Step]:
    fp32 = replace(config, precision="fp32")
    steps = {
        "plain layers, reference ops, fp32": plain_step(fp32, engine.device, pointops.reference),
        BASELINE: plain_step(fp32, engine.device, pointops),
        "pointops, fp32": our_step(fp32),
    }
    if engine.precision == "bf16":
        bf16 = replace(config, precision="bf16")
        steps["plain layers, our kernels, bf16"] = plain_step(bf16, engine.device, pointops)
        steps["pointops, bf16"] = our_step(bf16)
    if engine.device.type == "cuda":
        steps[f"pointops, {engine.precision}, CUDA graphs"] = our_step(replace(config, cuda_graphs=True))
    return steps


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--accelerator", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--batch_size", type=int, default=32)
    parser.add_argument("--steps", type=int, default=2, help="per row and round")
    parser.add_argument("--rounds", type=int, default=3, help="the median round is reported")
    args = parser.parse_args()
    config = PretrainConfig(accelerator=args.accelerator, batch_size=args.batch_size)
    engine, rng = Engine(config), np.random.default_rng(0)

    with tempfile.TemporaryDirectory() as folder:
        os.environ["POINTOPS_CACHE"] = str(Path(folder, "cache"))
        surface = rng.normal(size=(512, 8192, 3)).astype(np.float32)
        np.save(Path(folder, "clouds.npy"), surface / np.linalg.norm(surface, axis=-1, keepdims=True))
        clouds = open_clouds([Path(folder, "clouds.npy")], "train")

        def run(step: Step, count: int) -> tuple[float, float]:
            return measure(
                step, clouds, rng.integers(len(clouds), size=(count, args.batch_size)), engine.device
            )

        steps = contenders(config, engine)
        for step in steps.values():
            run(step, WARM_UP if engine.device.type == "cuda" else 1)
        rounds = [{name: run(step, args.steps) for name, step in steps.items()} for _ in range(args.rounds)]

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
