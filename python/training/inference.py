"""Running a model over a dataset, in float32, with each cloud counted once however many processes help."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..data import AugmentConfig, Clouds, augment
from ..models import Classifier, Encoder
from .engine import Engine, seed_torch

BATCH_SIZE = 32


@torch.no_grad()
def _map(function: Callable[[Tensor], Tensor], dim: int, clouds: Clouds, engine: Engine) -> Tensor:
    """`function` of every cloud, (n, dim) on the CPU. Processes take turns at the batches."""
    starts = range(0, len(clouds), BATCH_SIZE)[engine.rank :: engine.processes]
    batches = [np.arange(start, min(start + BATCH_SIZE, len(clouds))) for start in starts]
    results = torch.zeros(len(clouds), dim, device=engine.device)
    with (
        torch.random.fork_rng([engine.device] if engine.device.type == "cuda" else []),
        engine.progress(total=len(batches), unit="batch", delay=1) as bar,
    ):
        for start, (points, _) in zip(starts, clouds.batches(batches, engine.device), strict=True):
            seed_torch(start)
            results[start : start + BATCH_SIZE] = function(points)
            bar.update()
    results = engine.total(results).cpu()
    check_finite(results, clouds.names.tolist())
    return results


def check_finite(results: Tensor, names: list[str]) -> None:
    broken = (~results.isfinite().all(1)).nonzero()
    if len(broken):
        raise FloatingPointError(f"the model's output for {names[int(broken[0])]} is not finite")


def features(encoder: Encoder, clouds: Clouds, engine: Engine) -> Tensor:
    return _map(encoder.to(engine.device).eval(), encoder.dim, clouds, engine)


def logits(model: Classifier, clouds: Clouds, engine: Engine, votes: int = 1) -> Tensor:
    """With several votes, the mean over so many seeded draws of the points, each scaled and shifted."""
    model.to(engine.device).eval()

    def vote(raw: Tensor) -> Tensor:
        draws = (augment(model.encoder.preprocess(raw, random=True), AugmentConfig()) for _ in range(votes))
        return torch.stack([model.classify(points) for points in draws]).mean(0)

    return _map(model if votes == 1 else vote, len(model.classes), clouds, engine)


def accuracy(model: Classifier, clouds: Clouds, engine: Engine) -> float:
    """For clouds whose labels are numbered as the model's classes are."""
    return float(np.mean(logits(model, clouds, engine).argmax(1).numpy() == clouds.labels))
