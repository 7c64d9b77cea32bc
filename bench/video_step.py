"""The full-size PSTNet training step beside its literal formulation, with our kernels under both.

    python -m bench.video_step [--accelerator cuda --batch_size 24]

The two take turns in one process. Memory is the peak of torch's allocations during a step, beyond the
weights and the optimiser's state. On a GPU, PointCMP's whole step follows, with and without CUDA graphs.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from pointops.cli.tuning import keep_freed_memory
from pointops.data import Batch
from pointops.models import PSTNet, PSTNetConfig
from torch import Tensor

from bench import toy
from bench.ops.timing import clock
from bench.plain_pstnet import plain_pstnet
from bench.train_step import WARM_UP, our_step

# Per clip: what the encoder takes when PointCMP pretrains it, and when it is fine-tuned.
SHAPES = {"4 segments of 4 x 1024": (4, 4, 1024), "16 x 2048": (1, 16, 2048)}


def drifting_surfaces(count: int, frames: int, points: int) -> Tensor:
    """Ellipsoids of about a person's size in MSRAction-3D's units."""
    surface = torch.nn.functional.normalize(torch.randn(count, frames, points, 3), dim=-1)
    return surface * torch.tensor([0.3, 0.8, 0.15]) + 0.02 * torch.randn(count, frames, 1, 3).cumsum(1)


def peak_bytes(step: Callable[[], None], device: torch.device) -> int:
    if device.type == "cuda":
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        step()
        return torch.cuda.max_memory_allocated() - before
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        step()
    assert profile.kineto_results is not None
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return int(
        torch.tensor([event.nbytes() for event in events if event.name() == "[memory]"]).cumsum(0).max()
    )


def time_pointcmp(device: torch.device, batch_size: int, rounds: int, small: bool) -> None:
    options = (toy.VIDEOS | toy.POINTCMP if small else {}) | {"accelerator": device.type}
    raw = Batch(300 * drifting_surfaces(batch_size, 16, 4096)).to(device)  # the preset divides by 300
    print("\n| `pointcmp-msr` pretraining | Clips/s |\n|---|---|")
    for name, graphs in (("eager", False), ("CUDA graphs (the default)", True)):
        step = partial(our_step("pointcmp-msr", options | {"cuda_graphs": graphs}), raw)
        clock(step, device, WARM_UP)
        seconds = statistics.median(clock(step, device, 1 if small else 10) for _ in range(rounds))
        print(f"| {name} | {batch_size / seconds:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--accelerator", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--batch_size", type=int, default=4, help="clips")
    parser.add_argument("--rounds", type=int, default=3, help="the median round is reported")
    parser.add_argument("--toy", action="store_true", help=toy.HELP)
    args = parser.parse_args()
    device = torch.device(args.accelerator)
    keep_freed_memory()  # as the command line does
    torch.manual_seed(0)
    network = PSTNet(PSTNetConfig(**toy.PSTNET) if args.toy else PSTNetConfig()).to(device)
    optimizer = torch.optim.Adam(network.parameters(), 3e-4, fused=True)

    def step(forward: Callable[[Tensor], tuple[Any, ...]], clips: Tensor) -> None:
        forward(clips)[1].mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    threads = torch.get_num_threads()
    print(f"torch {torch.__version__}, {device}, {threads} threads, batch {args.batch_size}, fp32\n")
    print(
        "| Clip | Literal, ms | pointops, ms | Speed-up | Literal, MB | pointops, MB |\n" + "|---" * 6 + "|"
    )
    for name, (parts, frames, points) in SHAPES.items():
        clips = drifting_surfaces(args.batch_size * parts, frames, 64 if args.toy else points).to(device)
        steps = [partial(step, forward, clips) for forward in (partial(plain_pstnet, network), network)]
        rounds = [[clock(each, device) for each in steps] for _ in range(args.rounds + 1)][1:]
        literal, ours = (1000 * statistics.median(times) for times in zip(*rounds, strict=True))
        memory = " | ".join(f"{peak_bytes(each, device) / 1e6:.0f}" for each in steps)
        print(f"| {name} | {literal:.0f} | {ours:.0f} | {literal / ours:.1f}x | {memory} |")
    if device.type == "cuda" or args.toy:
        time_pointcmp(device, args.batch_size, args.rounds, args.toy)


if __name__ == "__main__":
    main()
