"""Runs and data, opened once, with the results that several figures share."""

import os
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
from ..data.scenes import Columns
from ..models import Classifier, Encoder, PointTransformer, Segmenter
from ..models.analysis import layer_tokens
from ..training import inference
from ..training.devices import Devices
from ..training.options import Accelerator
from ..training.text import counted, label
from .excerpts import Excerpts, excerpts
from .labelling import Labelling, label_scans
from .runs import ShownRun, open_runs

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]
EXAMPLES = 6
LIMIT = 2500


class NotApplicable(ValueError):
    """An exhibit needs something that the run or the data does not have."""


class Material:
    """What the figures are made of: a run, the runs it is compared with, and the data.

    Attributes:
        clouds: The samples that are explained, shuffled, so that the first few are a fair draw.
            Scenes are cut down to `Excerpts`.
        available: How many samples they were drawn from.
        held_out: Whether the data also has a training part.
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
        others = [compare] if isinstance(compare, str | os.PathLike) else compare
        self.runs = open_runs([run, *others], self.devices)
        self.run = self.runs[0]
        self.scenes = any(isinstance(run.task.encoder.cutting, Columns) for run in self.runs)
        self._limit = limit
        clouds, self._rest = self._open(data, data_options)
        is_split = clouds.splits[0] in ("test", "val") and self._catalogue.has_split("train")
        self.held_out = is_split or self._rest is not None
        self.available, self.available_points = len(clouds), int(clouds.sizes.sum())
        self.clouds = self._draw(clouds, limit)
        from_depth = clouds.store.records["from_depth"].any()  # images count rows downwards
        self.up = up or ("-y" if from_depth else clouds.up or str(clouds.axes[0]) or "z")
        self.examples = self._choose_examples()
        self._answers: dict[ShownRun, tuple[Tensor, Tensor]] = {}
        self._labellings: dict[ShownRun, Labelling] = {}

    def _open(self, data: Data, options: dict[str, Any]) -> tuple[Clouds, Clouds | None]:
        """The held-out part and the rest. Files need not have the field that a segmenter learned from."""
        self._catalogue = self.run.catalogue(data, options)
        try:
            return self.run.held_out(self._catalogue)
        except ValueError as error:
            config = self._catalogue.config
            if not config.point_labels or "point_labels" not in config.inherited:
                raise
            self._catalogue = self.run.catalogue(data, options, point_labels=False)
            parts = self.run.held_out(self._catalogue)
            cause = " ".join(line.strip() for line in str(error).splitlines()[:2])
            self.devices.say(f"showing predictions alone, as the points' labels cannot be read: {cause}")
            return parts

    def _draw(self, clouds: Clouds, most: int) -> Clouds:
        """Up to `most` samples in a seeded order. If only some have labels, they are drawn from those."""
        if isinstance(self.run.task, Segmenter):
            clouds = clouds.subset(np.flatnonzero(clouds.point_counts()[1].any(1))) or clouds
        clouds = clouds.labelled() or replace(clouds, labels=None, classes=None)
        clouds = clouds.subset(np.random.default_rng(0).permutation(len(clouds))[:most])
        return excerpts(clouds, scenes=True) if self.scenes else clouds

    @cached_property
    def training(self) -> Clouds | None:
        """Samples of the data's training part, if `clouds` is a held-out part."""
        if not self.held_out:
            return None
        return self._draw(self._rest or self.run.open(self._catalogue, "train"), 4 * self._limit)

    @cached_property
    def scans(self) -> Excerpts:
        """The first of `clouds`, as many as segmenters are scored on."""
        return excerpts(self.clouds, self.scenes)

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
            per_point = self.clouds.has_point_labels
            raise NotApplicable(
                "the samples have no class of their own" if per_point else "the data has no labels"
            )
        return self.clouds.labels

    def batches(
        self, run: ShownRun, clouds: Clouds, most: int | None = None
    ) -> Iterator[tuple[Batch, np.ndarray]]:
        """Up to `most` raw inputs in even batches, with their samples' positions.

        Those are one input of each of the first samples or, since scenes are few and large, many crops.
        """
        inputs = run.task.encoder.cutting.inputs(clouds)
        chosen = np.random.default_rng(0).permutation(len(inputs)) if self.scenes else inputs.middles()
        chosen = chosen[:most]
        for batch in np.array_split(chosen, -(-len(chosen) // inference.BATCH_SIZE)):
            yield inputs.batch(batch, 0 if self.scenes else None).to(self.devices.device), inputs.owner[batch]

    def input_count(self, most: int) -> int:
        """How many inputs `batches` gives of `clouds` for the first run."""
        inputs = self.run.task.encoder.cutting.inputs(self.clouds) if self.scenes else self.clouds
        return min(most, len(inputs))

    def amount(self, most: int) -> str:
        """The same in words."""
        return counted(self.input_count(most), "crop" if self.scenes else "sample")

    def inputs(self, run: ShownRun, clouds: Clouds, indices: Sequence[int] | np.ndarray) -> Batch:
        """One raw input of each of those samples: a cloud itself, a video's middle clip, or a crop."""
        encoder = run.task.encoder
        inputs = encoder.cutting.inputs(clouds.subset(np.asarray(indices)))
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

    def layered(self) -> list[ShownRun]:
        """The runs whose layers can be recorded, which those of another package's backbone may not be."""
        runs, cause = [], ""
        for run in self.runs:
            points = self.points(run, self.clouds, [0, 0])
            try:
                layer_tokens(run.task.encoder, points)
            except ValueError as error:
                cause = str(error)
            else:
                runs.append(run)
        if not runs:
            raise NotApplicable(cause)
        return runs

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

    def segmenters(self) -> dict[ShownRun, Labelling]:
        """What each segmenter makes of `scans`."""
        for run in self.runs:
            if isinstance(run.task, Segmenter) and run not in self._labellings:
                self._labellings[run] = label_scans(run.task, self.scans, self.devices)
        if not self._labellings:
            raise NotApplicable("no run labels points")
        return self._labellings

    def point_scores(self, run: ShownRun) -> dict[str, Any] | None:
        return self.segmenters()[run].scores if isinstance(run.task, Segmenter) else None

    def point_class(self, code: int) -> str:
        """A point label, with its name if the data has one."""
        name = (self.clouds.point_classes or {}).get(code)
        return label(f"{code} {name}", 20) if name else f"class {code}"


def file_of(clouds: Clouds, index: int) -> str:
    return label(Path(clouds.names[index]).name)


def class_of(clouds: Clouds, index: int) -> str | None:
    return None if clouds.labels is None or clouds.classes is None else clouds.classes[clouds.labels[index]]


def title_of(clouds: Clouds, index: int) -> str:
    return label(class_of(clouds, index) or file_of(clouds, index))
