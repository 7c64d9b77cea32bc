"""Running a model over a dataset, in float32, with each sample counted once however many processes help."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..data import AugmentConfig, Clips, Clouds, augment
from ..models import BaseEncoder, Classifier, VideoEncoder
from .process import Process, seed_torch
from .reading import as_inputs

BATCH_SIZE = 32
VIDEOS_AT_ONCE = 1024


@torch.no_grad()
def _map(function: Callable[[Tensor], Tensor], dim: int, clouds: Clouds | Clips, process: Process) -> Tensor:
    """`function` of every sample, (n, dim) on the CPU. Processes take turns at the batches."""
    starts = range(0, len(clouds), BATCH_SIZE)[process.rank :: process.processes]
    batches = [np.arange(start, min(start + BATCH_SIZE, len(clouds))) for start in starts]
    results = torch.zeros(len(clouds), dim, device=process.device)
    with (
        torch.random.fork_rng([process.device] if process.device.type == "cuda" else []),
        process.progress(total=len(batches), desc="inference", unit="batch", delay=1) as bar,
    ):
        for start, (points, _) in zip(starts, clouds.batches(batches, process.device), strict=True):
            seed_torch(start)
            results[start : start + BATCH_SIZE] = function(points)
            bar.update()
    results = process.total(results).cpu()
    check_finite(results, clouds.names.tolist())
    return results


def check_finite(results: Tensor, names: list[str]) -> None:
    broken = (~results.isfinite().all(1)).nonzero()
    if len(broken):
        raise FloatingPointError(f"the model's output for {names[int(broken[0])]} is not finite")


def _mean_over_clips(
    function: Callable[[Tensor], Tensor], dim: int, videos: Clouds, encoder: VideoEncoder, process: Process
) -> Tensor:
    """A few videos at a time, since a row per clip would not fit in memory for the largest datasets."""
    means = []
    for start in range(0, len(videos), VIDEOS_AT_ONCE):
        clips = as_inputs(
            videos.subset(np.arange(len(videos))[start : start + VIDEOS_AT_ONCE]), encoder.clips
        )
        assert isinstance(clips, Clips)
        rows = _map(function, dim, clips, process).split(np.bincount(clips.owner).tolist())
        means += [of_video.mean(0) for of_video in rows]
    return torch.stack(means)


def features(encoder: BaseEncoder, clouds: Clouds | Clips, process: Process) -> Tensor:
    """One row per sample. A video's is the mean over its clips."""
    encoder.to(process.device).eval()
    if isinstance(encoder, VideoEncoder) and isinstance(clouds, Clouds):
        return _mean_over_clips(encoder, encoder.dim, clouds, encoder, process)
    return _map(encoder, encoder.dim, clouds, process)


def logits(model: Classifier, clouds: Clouds, process: Process, votes: int = 1) -> Tensor:
    """With several votes, the mean over so many seeded draws of the points, each scaled and shifted.

    A video's logits are the logarithm of its clips' mean probabilities.
    """
    model.to(process.device).eval()
    video = isinstance(model.encoder, VideoEncoder)
    changes = AugmentConfig(scale=1.1, shift=0) if video else AugmentConfig()  # as in each paper's training

    def vote(raw: Tensor) -> Tensor:
        draws = (augment(model.encoder.preprocess(raw, random=True), changes) for _ in range(votes))
        return torch.stack([model.classify(points) for points in draws]).mean(0)

    score, dim = model if votes == 1 else vote, len(model.classes)
    if video:
        means = _mean_over_clips(lambda raw: score(raw).softmax(1), dim, clouds, model.encoder, process)
        return means.clamp(min=1e-30).log()
    return _map(score, dim, clouds, process)


def accuracy(model: Classifier, clouds: Clouds, process: Process) -> float:
    """For clouds whose labels are numbered as the model's classes are."""
    return float(np.mean(logits(model, clouds, process).argmax(1).numpy() == clouds.labels))
