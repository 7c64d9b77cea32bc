"""A trained run, and data as that run needs it."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ..data import AugmentConfig, Clouds, DataConfig
from ..data.identity import is_among
from ..data.layouts.recognition import PathLike
from ..data.opening import Catalogue, Data, Split, paths_of
from ..models import Head, Task, load_task
from ..models.description import find_run
from . import inference
from .devices import Devices
from .fitting import UNIT_REMEDY
from .options import as_stated, flatten, reading_options
from .run import Run

OWN_FILES_ONLY = ("labels", "skip_bad", "variant")  # reading options that say nothing about other files


class Trained(Run):
    def __init__(self, path: PathLike, devices: Devices) -> None:
        super().__init__(find_run(path))
        self.devices = devices
        self.task: Task = load_task(path).to(devices.device)
        if not self.finished:
            devices.say(
                f"warning: the training of {self} has not finished; to continue: pointops resume {self}"
            )

    @cached_property
    def head(self) -> Head:
        head: Any = self.task
        if not head.supervised:
            raise ValueError(
                f"{self} is an encoder with no classifier; train one with `finetune --encoder {self}`"
            )
        return head

    def catalogue(self, data: Data, given: Mapping[str, Any], point_labels: bool = True) -> Catalogue:
        return Catalogue(data, self.reading(data, given, point_labels), self.description.video)

    def reading(self, data: Data, given: Mapping[str, Any], point_labels: bool = True) -> DataConfig:
        """The run's reading options under the `given` ones, and the points' labels only if wanted."""
        description, given, paths = self.description, as_stated(given), paths_of(data)
        stored = flatten({"data_options": description.options.get("data_options", {})})
        own = bool(paths) and set(paths) <= set(description.data or [])
        if not own:
            table = stored.get("data_options.labels")
            stored = {
                name: value for name, value in stored.items() if name.split(".")[1] not in OWN_FILES_ONLY
            }
            if table and len(paths) == 1 and description.data and not os.path.exists(description.data[0]):
                stored["data_options.labels"] = moved_table(table, description.data[0], paths[0])
        config = reading_options(stored | given)
        if config.channels != self.task.encoder.channels:
            raise ValueError(f"{self} takes the channels {self.task.encoder.channels}, not {config.channels}")
        if not own:
            config.inherited = tuple(sorted(name.split(".")[1] for name in stored.keys() - given.keys()))
        if (own and "data_options.scale" not in given) or (
            config.scale == 1 and "data_options.scale" in given
        ):
            self.task.encoder.sizes = None  # the unit is known to be right
        if not point_labels and not (config.point_labels or "").startswith("."):  # keeps their files apart
            config.point_labels = None
        return config

    def open(self, catalogue: Catalogue, *splits: Split, cached: bool = True) -> Clouds:
        """The samples, turned to the run's up axis, and refused in another unit if that matters."""
        clouds = replace(catalogue.open(*splits, cached=cached), up=self.description.measured.up)
        if turned := set(clouds.axes.tolist()) - {"", clouds.up} if clouds.up else None:
            self.devices.say(
                f"turning the data from {' and '.join(sorted(turned))} up "
                f"to {clouds.up} up, as {self} was trained"
            )
        encoder = self.task.encoder
        if encoder.sizes:
            sizes = inference.per_sample(encoder.measure, clouds, self.devices)
            encoder.check_unit(torch.stack(sizes), UNIT_REMEDY)
        return clouds

    def held_out(self, catalogue: Catalogue) -> tuple[Clouds, Clouds | None]:
        """The test split, or else the val split, or else what the run has not trained on; in that last case,
        also the rest. If that leaves nothing, it is all of the data."""
        for split in ("test", "val"):
            if catalogue.has_split(split) and (split == "val" or catalogue.labels_test_split):
                if split == "val":
                    self.devices.say(f"{catalogue.name} has no test split to score: taking its val split")
                return self.open(catalogue, split), None
        clouds = self.open(catalogue, "all")
        trained = self.samples.in_training_part(clouds.identities)
        if trained.all() or not trained.any():
            return clouds, None
        self.devices.say(
            f"{catalogue.name} has no test split: "
            f"taking the {(~trained).sum()} of its {len(clouds)} {clouds.noun} that {self} held out"
        )
        return clouds.subset(np.flatnonzero(~trained)), clouds.subset(np.flatnonzero(trained))

    def score(self, clouds: Clouds, votes: int = 1) -> dict[str, Any]:
        trained = is_among(clouds.identities, self.samples.seen_labelled)
        pretrained = is_among(clouds.identities, self.samples.seen) & ~trained
        overlap = {"trained": int(trained.sum()), "pretrained": int(pretrained.sum())}
        if np.any(trained | pretrained):
            self.devices.say(
                f"warning: of these {len(clouds)} {clouds.noun}, {self} was trained on {overlap['trained']} "
                f"with their labels and on {overlap['pretrained']} more without"
            )
        changes = self.description.group("augment", AugmentConfig)
        return inference.scores(self.head, clouds, self.devices, votes, changes) | {
            "votes": votes,
            "overlap": overlap,
        }


def moved_table(table: str, old_data: str, new_data: str) -> str | None:
    """Where a table of labels is, if it has moved along with its data."""
    moved = os.path.normpath(os.path.join(new_data, os.path.relpath(table, old_data)))
    return moved if os.path.isfile(moved) else None
