"""Runs and data, opened once, with the results that several figures share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor

from ..data import Batch, Clouds
from ..data.layouts.recognition import PathLike
from ..data.opening import Data, paths_of
from ..models import Classifier, Encoder, PointTransformer
from ..training import inference
from ..training.devices import Devices
from ..training.options import Accelerator
from .runs import ShownRun, open_runs
from .text import label

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]
EXAMPLES = 6
LIMIT = 2500


class NotApplicable(ValueError):
    """An exhibit needs something that the run or the data does not have."""


def _draw(clouds: Clouds, most: int) -> Clouds:
    """Up to `most` samples in a seeded order. If only some have labels, they are drawn from those."""
    clouds = clouds.labelled() or replace(clouds, labels=None, classes=None)
    return clouds.subset(np.random.default_rng(0).permutation(len(clouds))[:most])


class Material:
    """What the figures are made of: a run, the runs it is compared with, and the data.

    Attributes:
        clouds: The samples that are explained, shuffled, so that the first few are a fair draw.
        training: Samples of the data's training part, if `clouds` is a held-out part.
        examples: The positions in `clouds` of the samples in the 3D views. Assign to it to choose others.
    """

    def __init__(
        self,
        run: PathLike,
        data: Data,
        *,
        compare: PathLike | Sequence[PathLike] = (),
        limit: int = LIMIT,
        up: Axis | None = None,
        accelerator: Accelerator = "auto",
        **data_options: Any,
    ) -> None:
        if limit < 1:
            raise ValueError(f"limit must be at least 1, got {limit}")
        if up not in (None, *get_args(Axis)):
            raise ValueError(f"up must be one of {', '.join(get_args(Axis))}, got {up!r}")
        self.devices = Devices(accelerator)
        self.data_name = ", ".join(Path(path).name for path in paths_of(data)) or "the data"
        self.runs = open_runs([run, *paths_of(compare)], self.devices)
        self.run = self.runs[0]
        catalogue = self.run.catalogue(data, data_options)
        clouds, training = self.run.held_out(catalogue)
        if clouds.splits[0] in ("test", "val") and catalogue.has_split("train"):
            training = self.run.open(catalogue, "train")
        self.available, self.clouds = len(clouds), _draw(clouds, limit)
        self.training = None if training is None else _draw(training, 4 * limit)
        from_depth = clouds.store.records["from_depth"].any()  # images count rows downwards
        self.up = up or ("-y" if from_depth else clouds.up or str(clouds.axes[0]) or "z")
        self.examples = self._choose_examples()
        self._answers: dict[ShownRun, tuple[Tensor, Tensor]] = {}

    def _choose_examples(self) -> np.ndarray:
        """One from each of the largest classes; if those are few, a second from each, and so on."""
        labels = self.clouds.labels
        if labels is None:
            return np.arange(min(EXAMPLES, len(self.clouds)))
        members = [np.flatnonzero(labels == largest) for largest in self.largest_classes[:EXAMPLES]]
        turns = [group[turn] for turn in range(EXAMPLES) for group in members if turn < len(group)]
        return np.array(turns[:EXAMPLES])

    @cached_property
    def largest_classes(self) -> np.ndarray:
        """The labels that occur, the most frequent first."""
        present, counts = np.unique(self.labels(), return_counts=True)
        return present[np.argsort(-counts, kind="stable")]

    def labels(self) -> np.ndarray:
        if self.clouds.labels is None:
            raise NotApplicable("the data has no labels")
        return self.clouds.labels

    def batches(
        self, run: ShownRun, clouds: Clouds, most: int | None = None
    ) -> Iterator[tuple[Batch, np.ndarray]]:
        """One input of each of the first `most` samples, in batches of nearly equal size, with their positions."""
        indices = np.arange(len(clouds))[:most]
        for batch in np.array_split(indices, -(-len(indices) // inference.BATCH_SIZE)):
            yield self.inputs(run, clouds, batch), batch

    def inputs(self, run: ShownRun, clouds: Clouds, indices: Sequence[int] | np.ndarray) -> Batch:
        """One raw input of each of those samples: a cloud itself, a video's middle clip, or a crop."""
        inputs = run.task.encoder.cutting.inputs(clouds.subset(np.asarray(indices)))
        return inputs.batch(inputs.middles()).to(self.devices.device)

    def points(self, run: ShownRun, clouds: Clouds, indices: Sequence[int] | np.ndarray) -> Tensor:
        """Those samples as the run's network sees them, (B, ..., 3 + C)."""
        return run.task.encoder.preprocess(self.inputs(run, clouds, indices))

    def transformers(self) -> dict[ShownRun, Encoder]:
        encoders = {
            run: run.task.encoder
            for run in self.runs
            if isinstance(run.task.encoder.backbone, PointTransformer)
        }
        if not encoders:
            raise NotApplicable("the backbone is not a transformer")
        return encoders

    def targets(self, run: ShownRun) -> Tensor:
        """The labels, numbered as the run's classes are."""
        numbers = {name: number for number, name in enumerate(self.classifier(run).classes)}
        names = [(self.clouds.classes or [])[number] for number in self.labels()]
        if unknown := sorted(set(names) - set(numbers)):
            raise NotApplicable(f"{run.name} does not know the data's class {label(unknown[0])}")
        return torch.tensor([numbers[name] for name in names])

    def classifier(self, run: ShownRun) -> Classifier:
        if not isinstance(run.task, Classifier):
            raise NotApplicable(f"{run.name} is not a classifier")
        return run.task

    def answers(self, run: ShownRun) -> tuple[Tensor, Tensor]:
        """The class that the run gives each of `clouds`, and its probability."""
        if run not in self._answers:
            logits = torch.stack(
                inference.per_sample(self.classifier(run).logits, self.clouds, self.devices)
            ).cpu()
            self._answers[run] = logits.argmax(1), logits.double().softmax(1).amax(1)
        return self._answers[run]

    def accuracy(self, run: ShownRun) -> float | None:
        try:
            return (self.targets(run) == self.answers(run)[0]).double().mean().item()
        except NotApplicable:
            return None


def file_of(clouds: Clouds, index: int) -> str:
    return label(Path(clouds.names[index]).name)


def class_of(clouds: Clouds, index: int) -> str | None:
    return None if clouds.labels is None or clouds.classes is None else clouds.classes[clouds.labels[index]]


def title_of(clouds: Clouds, index: int) -> str:
    return label(class_of(clouds, index) or file_of(clouds, index))
