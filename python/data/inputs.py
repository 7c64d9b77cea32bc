"""The network inputs that are cut from samples: one cloud, a video's clips, a scene's crops."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from .batch import Batch
from .cache.rows import Rows
from .config import DataConfig

Draw = tuple[np.ndarray, int | None]  # the inputs of a batch, and the seed of whatever is random in them
PerInput = Callable[[Batch], Tensor]  # inputs -> (B, C)
PerPoint = Callable[[Batch, Batch], Tensor]  # inputs, and some points of each to answer for -> (B, Q, C)


class Loadable(ABC):
    """Lets a `DataLoader` take what has a `batch`. An item is points (N, 3 + C), or points and their label."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def batch(self, indices: np.ndarray) -> Batch: ...

    def __getitem__(self, index: int) -> Any:
        return self.__getitems__([range(len(self))[index]])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """Padded to one size with NaN, so that the default way of collating them works."""
        batch = self.batch(np.array(indices))
        labels = batch.labels if batch.point_labels is None else batch.point_labels
        return list(batch.joined()) if labels is None else list(zip(batch.joined(), labels, strict=True))


class Samples(Protocol):
    """What cutting needs of a dataset."""

    @property
    def config(self) -> DataConfig: ...

    @property
    def sizes(self) -> np.ndarray: ...

    def __len__(self) -> int: ...

    def rows(self, index: int, frames: Sequence[int] = (0,)) -> list[Rows]: ...

    def plan(self, index: int) -> np.ndarray: ...

    def assemble(self, owners: np.ndarray, parts: Sequence[Rows]) -> Batch: ...


class Inputs(Loadable):
    """What an epoch goes through. Input i is the `number[i]`-th that is cut from the sample `owner[i]`."""

    def __init__(self, counts: np.ndarray, read: Callable[["Inputs", np.ndarray, int | None], Batch]) -> None:
        self.counts, self._read = counts, read
        self.owner = np.repeat(np.arange(len(counts)), counts)
        self.number = np.arange(len(self.owner)) - (np.cumsum(counts) - counts)[self.owner]

    def __len__(self) -> int:
        return len(self.owner)

    def batch(self, indices: np.ndarray, seed: int | None = None) -> Batch:
        """What is random in an input follows from the seed and its index; without a seed, from its number."""
        return self._read(self, np.asarray(indices), seed)

    def random(self, index: int, seed: int | None) -> np.random.Generator:
        return np.random.default_rng((self.number[index],) if seed is None else (seed % 2**64, index, 1))

    def middles(self) -> np.ndarray:
        """The index of each sample's middle input."""
        return self.counts.cumsum() - (self.counts + 1) // 2

    def batches(self, draws: Iterable[Draw], device: torch.device) -> Iterator[Batch]:
        return read_ahead((partial(self.batch, *draw) for draw in draws), device)


class Cutting(ABC):
    """How samples become network inputs: for training from a dataset, and for inference from a batch.

    Every route to an answer goes through `map` or `map_points`, so one model gives one answer.
    """

    noun: str  # what messages call the inputs
    frames = 1  # of each input

    @abstractmethod
    def inputs(self, samples: Any) -> Inputs: ...

    @abstractmethod
    def map(self, function: PerInput, samples: Batch) -> tuple[Tensor, Tensor]:
        """The result for each of a sample's inputs (B, W, C), and its share in the sample's (B, W)."""

    def map_points(self, function: PerPoint, samples: Batch) -> Tensor:
        """A result for every point, (B, N, C)."""
        return function(samples, samples)

    def sizes(self, radius: PerInput, samples: Batch) -> Tensor:
        """(B,): a length that is typical of each sample, and so tells its unit."""
        radii, shares = self.map(radius, samples)
        return (radii[..., 0] * shares).sum(1)


def read_ahead(reads: Iterable[Callable[[], Batch]], device: torch.device) -> Iterator[Batch]:
    """The batches, on `device`. A thread reads one ahead."""

    def stage(read: Callable[[], Batch]) -> Batch:
        if device.type != "cuda":
            return read()
        with torch.cuda.device(device):  # pinning uses the thread's current GPU
            return read().map(lambda tensor: tensor.contiguous().pin_memory())

    with ThreadPoolExecutor(1) as reader:
        ahead = None
        for read in reads:
            ready, ahead = ahead, reader.submit(stage, read)
            if ready is not None:
                yield ready.result().to(device)
        if ahead is not None:
            yield ahead.result().to(device)
