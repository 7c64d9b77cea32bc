"""A dataset: clouds with names and, perhaps, labels."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .cache import Store


@dataclass(frozen=True)
class Clouds:
    stores: list[Store]
    where: np.ndarray  # (n, 2): which store, and which of its clouds
    names: np.ndarray
    ids: np.ndarray  # hashes of the points: equal for equal clouds, wherever they are stored
    labels: np.ndarray | None = None  # indices into `classes`
    classes: list[str] | None = None

    @classmethod
    def join(cls, stores: list[Store], classes: list[str] | None = None) -> "Clouds":
        where = np.array([(s, i) for s, store in enumerate(stores) for i in range(len(store.ids))])
        names, ids, labels = (
            np.concatenate([getattr(store, field) for store in stores])
            for field in ("names", "ids", "labels")
        )
        return cls(stores, where, names, ids, labels if classes else None, classes)

    def __len__(self) -> int:
        return len(self.where)

    def subset(self, indices: np.ndarray) -> "Clouds":
        labels = None if self.labels is None else self.labels[indices]
        return Clouds(
            self.stores, self.where[indices], self.names[indices], self.ids[indices], labels, self.classes
        )

    def batch(self, indices: np.ndarray) -> Tensor:
        return pad([self.stores[store].points(i) for store, i in self.where[indices].tolist()])

    def batches(
        self, batches: Iterable[np.ndarray], device: torch.device
    ) -> Iterator[tuple[Tensor, Tensor | None]]:
        """Points and labels on `device` for each array of indices. A thread reads one batch ahead."""

        def read(indices: np.ndarray) -> tuple[Tensor, Tensor | None]:
            labels = None if self.labels is None else stage(torch.from_numpy(self.labels[indices]))
            return stage(self.batch(indices)), labels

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
    batch = np.empty((len(clouds), max(map(len, clouds)), 3), dtype)
    for row, cloud in zip(batch, clouds, strict=True):
        row[: len(cloud)] = cloud
        row[len(cloud) :] = np.nan
    return torch.from_numpy(batch)
