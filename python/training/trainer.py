"""Carrying a run out from its checkpoint. A new run is written at step 0, so it takes the same path."""

import copy
import os
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..data import Clouds, DataConfig, Inputs
from ..data.identity import is_among, union
from ..data.opening import Catalogue, Data, paths_of
from ..models import Task
from ..models.description import Description
from ..models.saving import build, task_of
from .batch_norm import measure_statistics
from .devices import Devices
from .inference import BATCH_SIZE, validation_scores
from .loop import Loop
from .options import DeviceOptions, as_stated, loop_options, validate
from .run import Progress, Run, Samples
from .source import Source
from .summary import summary
from .text import counted
from .trained import Trained, moved_table

PROBE_STATISTICS_INPUTS = 2048


def open_training(catalogue: Catalogue, kind: type[Task], with_val: bool) -> Clouds:
    return kind.usable(
        catalogue.open("train", "val") if with_val else catalogue.open("train"), catalogue.name
    )


def create_run(
    run: Run, description: Description, samples: Samples, source: Source | None, devices: Devices
) -> None:
    """Write the run's folder with its initial weights."""
    loop_options(description.options).precision_on(devices.device)  # refuses what the device cannot do
    devices.seed(description.options["seed"])
    task = task_of(description).build(description)
    if source:
        source.start(task)
        if not source.finished:
            devices.say(f"warning: the training of {source.run} has not finished")
        if seen := is_among(samples.ids[samples.validation], source.samples.seen).sum():
            noun = task.encoder.backbone.takes
            devices.say(
                f"warning: the encoder has seen {seen} of the {len(samples.validation)} validation {noun}"
            )
    devices.wait()  # every process has found the path free
    if devices.rank == 0:
        run.create(description, samples, task, Progress())
    devices.wait()


def continue_run(run: Run, data: Data | None, changes: Mapping[str, Any]) -> Path:
    """`data` is the run's own, if that has moved or is in memory."""
    description, changes = run.description, as_stated(changes)
    if description.command not in ("pretrain", "finetune"):
        made = "imported" if description.command == "import" else "saved from Python"
        raise ValueError(f"{run} was {made}, so it has no training to resume; pass it as --encoder instead")
    if data is None and not description.data:
        raise ValueError(f"{run} was trained on data in memory: pass it again, as resume(run, data=...)")
    checked = validate(changes, DeviceOptions, {})
    options = description.options | {name: checked[name] for name in changes}
    data = description.data or [] if data is None else data
    config = description.group("data_options", DataConfig)
    if config.labels and (paths := paths_of(data)) and description.data:
        config.labels = moved_table(config.labels, description.data[0], paths[0]) or config.labels

    devices = Devices(options["accelerator"])
    with devices.borrowed():
        catalogue = Catalogue(data, config, description.video)
        clouds = open_training(catalogue, task_of(description), description.measured.val_split)
        clouds = task_of(description).renumbered(clouds, description)
        _check_unchanged(run, clouds, catalogue.name)
        Trainer(catalogue, replace(clouds, up=description.measured.up), options, devices).carry_out(run)
    return run.path


def _check_unchanged(run: Run, clouds: Clouds, name: str) -> None:
    samples, now = run.samples, copy.deepcopy(run.description)
    same = np.array_equal(clouds.identities["exact"], samples.ids["exact"])
    if same and len(samples.labels) and clouds.labels is not None:
        same = np.array_equal(clouds.labels, samples.labels)
    if same:
        task_of(now).survey(now, clouds, clouds.subset(samples.train))
    if not same or (now.classes, now.measured) != (run.description.classes, run.description.measured):
        raise ValueError(f"{name} is no longer the data that {run} started on")


@dataclass
class Trainer:
    catalogue: Catalogue
    clouds: Clouds  # the samples that the run's `Samples` counts
    options: dict[str, Any]
    devices: Devices

    def carry_out(self, run: Run) -> None:
        """Do what is left of a run and of its control, unless the time limit comes first."""
        with run.exclusive() if self.devices.rank == 0 else nullcontext():
            if self._train(run, self.options) and self.options.get("control"):
                self._control(run)

    def _train(self, run: Run, options: dict[str, Any]) -> bool:
        task, samples, devices = build(run.description), run.samples, self.devices
        progress, optimizer = run.restore(task)
        devices.wait()  # every process has read the same checkpoint
        if not progress.finished:
            train, validation = self.clouds.subset(samples.train), self.clouds.subset(samples.validation)
            inputs = task.encoder.cutting.inputs(train)
            devices.say(summary(run, task, loop_options(options), train, inputs, len(validation), devices))
            if progress.step:
                devices.say(f"continuing after {counted(progress.step, 'step')}")
            task.to(devices.device)
            if task.steps:
                Loop(run, task, options, devices, inputs, validation).fit(progress, optimizer)
            else:
                self._solve(run, task, inputs, validation, progress)
            devices.wait()
        if progress.finished:
            devices.say(f"{run} is finished")
        return progress.finished

    def _solve(self, run: Run, task: Task, inputs: Inputs, validation: Clouds, progress: Progress) -> None:
        """No weight of the backbone changes, but BatchNorm is measured: random weights have no statistics."""
        encoder, devices = task.encoder, self.devices

        def batches(indices: np.ndarray) -> Any:
            parts = np.array_split(indices, max(1, len(indices) // BATCH_SIZE))
            return inputs.batches(
                devices.progress(iterable=[(part, None) for part in parts], delay=1), devices.device
            )

        devices.seed(self.options["seed"])
        some = np.random.default_rng(0).permutation(len(inputs))[:PROBE_STATISTICS_INPUTS]
        statistics = measure_statistics(
            task, lambda batch: encoder.encode(encoder.preprocess(batch)), batches(some)
        )
        task.eval().load_state_dict(task.state_dict() | statistics)
        task.solve(batches(np.arange(len(inputs))))
        progress.history, progress.finished = [validation_scores(task, validation, devices)], True
        for name, value in progress.history[0].items():
            devices.say(f"{name} {value:.4g}")
        if devices.rank == 0:
            run.save(task, progress)

    def _control(self, run: Run) -> None:
        """The same recipe, seed and samples from random weights, which have nothing worth freezing."""
        changes, samples, devices = (
            {"control": False, "cka": False, "unfreeze_epoch": 0},
            run.samples,
            self.devices,
        )
        if not os.path.lexists(run.control.path):
            description = replace(
                run.description, encoder=None, asked={}, options=run.description.options | changes
            )
            seen = union([samples.ids[samples.train]])
            create_run(
                run.control, description, replace(samples, seen=seen, seen_labelled=seen), None, devices
            )
        if not self._train(run.control, self.options | changes):
            return

        split, held_out = "validation", self.clouds.subset(samples.validation)
        if not len(held_out):
            test = task_of(run.description).usable(self.catalogue.open("test"), self.catalogue.name)
            split, held_out = "test", replace(test, up=self.clouds.up)
        models = [Trained(each.path, devices) for each in (run, run.control)]
        pretrained, scratch = (model.score(held_out) for model in models)
        if devices.rank == 0:
            run.write_comparison({"split": split, "pretrained": pretrained, "control": scratch})
        name = models[0].head.headline
        devices.say(
            f"{name} on {len(held_out)} {split} {held_out.noun}: {pretrained[name]:.1%} with pretraining, "
            f"{scratch[name]:.1%} without ({100 * (pretrained[name] - scratch[name]):+.1f} points)"
        )
