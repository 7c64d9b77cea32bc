"""Runs and data, opened once, with the results that several figures share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor

from ..data import Clips, Clouds, has_split, open_clouds
from ..data.layouts.recognition import PathLike, Split
from ..models import Classifier, Encoder, VideoEncoder
from ..training import inference
from ..training.config import Accelerator
from ..training.evaluation import warn_if_unfinished
from ..training.process import start_process
from ..training.reading import as_inputs, as_list, stored_options
from ..training.run import read_samples
from .runs import Run, open_runs
from .text import label

if TYPE_CHECKING:
    from .exhibit import Exhibit

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]
EXAMPLES = 6
LIMIT = 2500


class NotApplicable(ValueError):
    """An exhibit needs something that the run or the data does not have."""


def read_data(run: Run, data: PathLike, options: dict[str, Any]) -> tuple[Clouds, Clouds | None]:
    """The test and the training split. Without them, what the run has held out and what it has trained on.

    If that leaves one part empty, the result is all of the data and None.
    """
    config, video = stored_options(run.description, data, options), run.description.video

    def read(split: Split) -> Clouds:
        return open_clouds([data], split, config, video=video)

    if has_split(data, "test", config, video=video):
        return read("test"), read("train") if has_split(data, "train", config, video=video) else None
    clouds, samples = read("all"), read_samples(run.path)
    trained = samples.in_training_part(clouds.ids)
    if trained.all() or not trained.any():
        return clouds, None
    return clouds.subset(np.flatnonzero(~trained)), clouds.subset(np.flatnonzero(trained))


def _draw(clouds: Clouds, most: int) -> Clouds:
    """Up to `most` samples in a seeded order. If only some have labels, they are drawn from those."""
    clouds = clouds.labelled() or replace(clouds, labels=None, classes=None)
    return clouds.subset(np.random.default_rng(0).permutation(len(clouds))[:most])


class Study:
    """A run, the runs it is compared with, and the data; the arguments are those of `explain`.

    Attributes:
        clouds: The samples that are explained, shuffled, so that the first few are a fair draw.
        training: Samples of the data's training part, if `clouds` is a held-out part.
        examples: The positions in `clouds` of the samples in the 3D views. Assign to it to choose others.
    """

    def __init__(
        self,
        run: PathLike,
        data: PathLike,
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
        self.data, self.process = Path(data), start_process(accelerator)
        self.runs = open_runs([run, *as_list(compare)])
        self.run = self.runs[0]
        for each in self.runs:
            warn_if_unfinished(each.path, self.process)
            each.task.to(self.process.device)
        clouds, training = read_data(self.run, data, data_options)
        self.available, self.clouds = len(clouds), _draw(clouds, limit)
        self.training = None if training is None else _draw(training, 4 * limit)
        self.up = up or ("-y" if clouds.store.records["pixels"].any() else "z")  # images count rows downwards
        self.examples = self._choose_examples()
        self._answers: dict[Run, tuple[Tensor, Tensor]] = {}

    def exhibit(self, name: str) -> "Exhibit":
        """One figure of the report, with its numbers. Raises `NotApplicable` if it cannot be made."""
        from .sections import make  # loads matplotlib

        return make(name, self)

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

    def inputs(self, run: Run, clouds: Clouds) -> Clouds | Clips:
        """One input of the run for each sample: a cloud itself, or a video's middle clip."""
        if not isinstance(run.task.encoder, VideoEncoder):
            return clouds
        clips = as_inputs(clouds, run.task.encoder.clips)
        assert isinstance(clips, Clips)
        counts = np.bincount(clips.owner)
        middle = counts.cumsum() - (counts + 1) // 2
        return replace(clips, owner=clips.owner[middle], starts=clips.starts[middle], labels=clouds.labels)

    def batches(
        self, run: Run, clouds: Clouds, most: int | None = None
    ) -> Iterator[tuple[Tensor, np.ndarray]]:
        """The first `most` inputs in batches of nearly equal size, on the device, with their positions."""
        inputs, indices = self.inputs(run, clouds), np.arange(len(clouds))[:most]
        for batch in np.array_split(indices, -(-len(indices) // inference.BATCH_SIZE)):
            yield inputs.batch(batch).to(self.process.device), batch

    def points(self, run: Run, clouds: Clouds, indices: Sequence[int] | np.ndarray) -> Tensor:
        """Those samples as the run's network sees them."""
        raw = self.inputs(run, clouds).batch(np.asarray(indices))
        return run.task.encoder.preprocess(raw.to(self.process.device))

    def transformers(self) -> dict[Run, Encoder]:
        encoders = {run: run.task.encoder for run in self.runs if isinstance(run.task.encoder, Encoder)}
        if not encoders:
            raise NotApplicable("the backbone is not a transformer")
        return encoders

    def targets(self, run: Run) -> Tensor:
        """The labels, numbered as the run's classes are."""
        numbers = {name: number for number, name in enumerate(self.classifier(run).classes)}
        names = [(self.clouds.classes or [])[number] for number in self.labels()]
        if unknown := sorted(set(names) - set(numbers)):
            raise NotApplicable(f"{run.name} does not know the data's class {label(unknown[0])}")
        return torch.tensor([numbers[name] for name in names])

    def classifier(self, run: Run) -> Classifier:
        if not isinstance(run.task, Classifier):
            raise NotApplicable(f"{run.name} is not a classifier")
        return run.task

    def answers(self, run: Run) -> tuple[Tensor, Tensor]:
        """The class that the run gives each of `clouds`, and its probability."""
        if run not in self._answers:
            logits = inference.logits(self.classifier(run), self.clouds, self.process)
            self._answers[run] = logits.argmax(1), logits.double().softmax(1).amax(1)
        return self._answers[run]

    def accuracy(self, run: Run) -> float | None:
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
