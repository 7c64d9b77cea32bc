"""Batches of samples, padded with NaN and read ahead."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor


class Batched(ABC):
    """What datasets of clouds and of clips share."""

    labels: np.ndarray | None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def batch(self, indices: np.ndarray, seed: int | None = None) -> Tensor:
        """The samples' points, padded with NaN."""

    def batches(
        self, batches: Iterable[np.ndarray], device: torch.device, seed: int | None = None
    ) -> Iterator[tuple[Tensor, Tensor | None]]:
        """Points and labels on `device` for each array of indices."""
        return self._read_ahead(lambda indices: self.batch(indices, seed), batches, device)

    def _read_ahead(
        self, load: Callable[[np.ndarray], Tensor], batches: Iterable[np.ndarray], device: torch.device
    ) -> Iterator[tuple[Tensor, Tensor | None]]:
        """`load(indices)` and the labels, on `device`. A thread reads one batch ahead."""

        def read(indices: np.ndarray) -> tuple[Tensor, Tensor | None]:
            labels = None if self.labels is None else stage(torch.from_numpy(self.labels[indices]))
            return stage(load(indices)), labels

        def stage(tensor: Tensor) -> Tensor:
            if device.type != "cuda":
                return tensor
            with torch.cuda.device(device):  # pinning uses the thread's current GPU
                return tensor.pin_memory()

        def send(points: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
            labels = None if labels is None else labels.to(device, non_blocking=True)
            return points.to(device, non_blocking=True), labels

        with ThreadPoolExecutor(1) as reader:
            ahead = None
            for indices in batches:
                ready, ahead = ahead, reader.submit(read, indices)
                if ready is not None:
                    yield send(*ready.result())
            if ahead is not None:
                yield send(*ahead.result())


def pad(clouds: Sequence[np.ndarray]) -> Tensor:
    """Clouds (N_i, 3) -> (B, max N_i, 3), padded with NaN."""
    dtype = np.float32 if all(cloud.dtype == np.float32 for cloud in clouds) else np.float64
    batch = np.empty((len(clouds), max(1, *map(len, clouds)), 3), dtype)
    for row, cloud in zip(batch, clouds, strict=True):
        row[: len(cloud)] = cloud
        row[len(cloud) :] = np.nan
    return torch.from_numpy(batch)
