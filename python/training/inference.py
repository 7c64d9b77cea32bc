"""Running a model over a dataset, in float32, with each sample counted once however many processes help."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data import AugmentConfig, Batch, Clouds
from ..data.inputs import read_ahead
from ..models import Encoder, Head, Task
from ..models.tasks.classification import finite
from .devices import Devices

BATCH_SIZE = 32
BATCH_POINTS = 2**21


def per_sample(function: Callable[[Batch], Iterable[Any]], clouds: Clouds, devices: Devices) -> list[Any]:
    """What `function` gives for each sample of a batch, for all samples. Processes take turns at the batches."""
    batches = list(_similar_sizes(clouds.padded_sizes))[devices.rank :: devices.processes]
    results: dict[int, Any] = {}
    with (
        devices.borrowed(),
        torch.no_grad(),
        devices.progress(total=sum(map(len, batches)), desc="inference", unit="sample", delay=1) as bar,
    ):
        reads = (partial(clouds.batch, indices) for indices in batches)
        for indices, batch in zip(batches, read_ahead(reads, devices.device), strict=True):
            devices.seed(int(indices[0]))
            try:
                results.update(zip(indices.tolist(), function(batch), strict=True))
            except FloatingPointError as error:
                others = f" or one of the {len(indices) - 1} beside it" if len(indices) > 1 else ""
                raise FloatingPointError(f"{error}, for {clouds.names[indices[0]]}{others}") from error
            bar.update(len(indices))
        return devices.merged(results)


def _similar_sizes(sizes: np.ndarray) -> Iterator[np.ndarray]:
    """Batches that need little padding."""
    order, start = np.argsort(-sizes, kind="stable"), 0
    while start < len(order):
        count = int(np.clip(BATCH_POINTS // sizes[order[start]], 1, BATCH_SIZE))
        yield order[start : start + count]
        start += count


def features(encoder: Encoder, clouds: Clouds, devices: Devices) -> Tensor:
    """(n, dim), on the CPU."""
    encoder.to(devices.device).eval()
    return torch.stack(per_sample(lambda batch: finite(encoder.features(batch)).cpu(), clouds, devices))


def scores(
    head: Head, clouds: Clouds, devices: Devices, votes: int = 1, changes: AugmentConfig | None = None
) -> dict[str, Any]:
    head.to(devices.device).eval()
    clouds = head.aligned(clouds)
    judge = partial(head.judge, votes=votes, changes=(changes or AugmentConfig()).for_votes())
    return head.metrics(per_sample(judge, clouds, devices), clouds)


def validation_scores(task: Task, validation: Clouds, devices: Devices) -> dict[str, float]:
    """What is logged of them. Pretraining only keeps its validation split out."""
    head: Any = task
    if task.role != "head" or not len(validation):
        return {}
    results = scores(head, validation, devices)
    return {f"validation_{name}": results[name] for name in head.logged if name in results}
