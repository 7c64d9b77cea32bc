"""Clocks. Every figure is the best time seen, which other load on the machine disturbs least."""

import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import torch

from .contender import Contender

TURN = 0.02  # Seconds. Long enough for the previous contender's threads to stop spinning.
TRIAL = TURN / 4
BUDGET = 0.6  # Seconds after which a case's rounds end early.


def clock(run: Callable[[], Any], device: torch.device, calls: int = 1) -> float:
    """Seconds per call."""
    if device.type == "cuda":
        torch.cuda.synchronize()
    begin = time.perf_counter()
    for _ in range(calls):
        run()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - begin) / calls


def trial(run: Callable[[], Any], device: torch.device, duration: float = TRIAL) -> tuple[float, Any]:
    """A first timing, and the result. Only a slow CPU call goes without a warm-up."""
    results = []
    seconds = clock(lambda: results.append(run()), device)
    if device.type == "cuda" or seconds < 0.05:
        seconds = min(seconds, turn(run, device, seconds, duration))
    return seconds, results[0]


def turn(run: Callable[[], Any], device: torch.device, estimate: float, duration: float = TURN) -> float:
    # On a GPU, calls queue up back to back as they do in training.
    calls = min(math.ceil(1e-3 / estimate), 100) if device.type == "cuda" else 1
    end = time.perf_counter() + duration
    best = clock(run, device, calls)
    while time.perf_counter() < end:
        best = min(best, clock(run, device, calls))
    return best


def interleave(
    runs: list[Callable[[], Any]], estimates: list[float], device: torch.device, rounds: int
) -> list[float]:
    best, end = list(estimates), time.perf_counter() + BUDGET
    for done in range(rounds):
        for i in range(len(runs)):
            i = (i + done) % len(runs)  # Nobody always goes first.
            best[i] = min(best[i], turn(runs[i], device, best[i]))
        if time.perf_counter() > end:
            break
    return best


def fastest(contenders: Iterable[Contender], device: torch.device) -> list[Contender]:
    """The fastest of those that work, if any does."""
    timed = []
    for contender in contenders:
        with suppress(RuntimeError):
            timed.append((trial(contender.solve, device)[0], contender))
    return [min(timed, key=lambda pair: pair[0])[1]] if timed else []


def capture(run: Callable[[], Any]) -> tuple[Callable[[], None], Any]:
    """A CUDA graph's replay function, and the result that it writes. Raises if ``run`` synchronises."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.cuda.stream(stream):
            run()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    # When a capture fails, torch.cuda.graph alone leaves its stream current.
    with torch.cuda.stream(stream), torch.cuda.graph(graph, stream=stream):
        result = run()
    graph.replay()
    return graph.replay, result
