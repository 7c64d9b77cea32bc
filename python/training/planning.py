"""Starting a run: what `pretrain` and `finetune` share."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from ..data import Clouds
from ..data.atomic import refuse_existing
from ..data.identity import is_among, union
from ..data.layouts.recognition import PathLike
from ..data.opening import Catalogue, Data, paths_of
from ..data.splits import stratified
from ..models.description import Description
from ..models.registry import lookup
from ..models.saving import task_of
from .devices import Devices
from .fitting import are_scenes, derive, fit_to_data
from .options import ROLES, as_stated, loop_options, reading_options
from .presets import Request, read_options
from .run import STATE_FILE, Run, Samples
from .source import Source
from .trainer import Trainer, continue_run, create_run, open_training

DEFAULT_VALIDATION = 0.2


def train(
    command: str,
    data: Data,
    out: PathLike,
    encoder: PathLike | nn.Module | None,
    preset: str | None,
    file: PathLike | None,
    flags: Mapping[str, Any],
) -> Path:
    run, paths = Run(out), paths_of(data)
    source = None if encoder is None else Source(encoder)
    request = Request(
        command, preset, read_options(file) | as_stated(flags), source.description if source else None, paths
    )
    asked = {"preset": preset, "encoder": source and source.name, **request.stated}
    if os.path.lexists(run.path):
        _refuse_unless_interrupted(run, command, paths, asked)
        return continue_run(run, data, {})

    devices = Devices(request.stated.get("accelerator", "auto"))
    with devices.borrowed():
        description, catalogue, clouds = _open(request, data, source, devices)
        description.asked, description.encoder = asked, str(source.run.path.absolute()) if source else None
        samples = _choose_samples(description, catalogue, clouds, source)
        training = clouds.subset(samples.train)
        task_of(description).survey(description, clouds, training)
        fit_to_data(description, training, source, devices)
        create_run(run, description, samples, source, devices)
        Trainer(catalogue, clouds, description.options, devices).carry_out(run)
    return run.path


def _refuse_unless_interrupted(run: Run, command: str, paths: list[str], asked: dict[str, Any]) -> None:
    """A scheduler that restarts a job runs the very same command again."""
    if not (run.path / STATE_FILE).exists():
        refuse_existing(run.path)
    try:
        earlier, unfinished = run.description, run.has_work_left
    except ValueError:
        refuse_existing(run.path)
    if not unfinished or (earlier.command, earlier.data, earlier.asked) != (command, paths, asked):
        hint = ", or continue its unfinished run with `pointops resume`" if unfinished else ""
        raise FileExistsError(f"{run} already exists and is left as it is: choose another --out{hint}")


def _open(
    request: Request, data: Data, source: Source | None, devices: Devices
) -> tuple[Description, Catalogue, Clouds]:
    """Options depend on what the data turns out to be, and how it is read depends on options."""

    def reading(point_labels: bool) -> Any:
        values = request.merged(point_labels, scenes=False)
        return reading_options(
            {name: value for name, value in values.items() if name.startswith("data_options.")}
        )

    catalogue = Catalogue(data, reading(False), request.video)
    point_labels = catalogue.has_point_labels
    catalogue.config = reading(point_labels)
    kind = lookup(request.choose(point_labels)[0], ROLES[request.command])
    if kind.supervised and not kind.per_point and request.stated.get("data_options.ignore_labels"):
        raise ValueError("ignore_labels leaves points out of a segmentation, which needs --point_labels")
    stated = request.merged(point_labels, scenes=False)
    takes_val = (
        kind.supervised
        and catalogue.has_split("val")
        and (stated.get("validation") is None or stated.get("train_on_val", False))
    )
    clouds = open_training(catalogue, kind, takes_val)

    scenes = stated.get("scenes.cut")
    if clouds.noun != "clouds" or catalogue.config.crop_points or (kind.supervised and not kind.per_point):
        scenes = request.stated.get("scenes.cut", False)
    elif scenes is None:
        scenes = are_scenes(replace(clouds, up="z"))
    if scenes and clouds.noun != "clouds":
        raise ValueError(f"scenes.cut applies to clouds, not to {clouds.noun}")
    if catalogue.config.crop_points and (scenes or kind.per_point):
        raise ValueError(
            "data_options.crop_points does not apply to scenes or to segmentation; see --scenes.radius"
        )

    description = request.describe(point_labels, bool(scenes))
    derive(description, "scenes.cut", bool(scenes))
    description.measured.val_split = takes_val
    description.measured.up = (
        "z" if scenes else clouds.up and ((source and source.description.measured.up) or clouds.up)
    )
    if clouds.up not in (None, description.measured.up):  # the model will be given more such clouds
        derive(description, "data_options.up", clouds.up)
    _check_source(description, source)
    return description, catalogue, replace(clouds, up=description.measured.up)


def _check_source(description: Description, source: Source | None) -> None:
    options = loop_options(description.options)
    if source:
        source.check_fits(description)
    elif options.control:
        raise ValueError("control compares a pretrained encoder with none, so it needs --encoder")
    elif options.cka:
        raise ValueError("cka compares the backbone with a pretrained one, so it needs --encoder")
    if options.blocks:
        backbone = lookup(description.backbone, "backbone")
        for group in backbone.options:
            description.options[group] = backbone.first_blocks(description.options[group], options.blocks)


def _choose_samples(
    description: Description, catalogue: Catalogue, clouds: Clouds, source: Source | None
) -> Samples:
    """Cut off the validation split, which is the same for every seed, then the labelled fraction."""
    supervised, has_test = task_of(description).supervised, catalogue.has_split("test")
    if supervised and description.options["validation"] is None:
        derive(description, "validation", 0 if has_test or catalogue.has_split("val") else DEFAULT_VALIDATION)
    options, before = loop_options(description.options), source.samples if source else Samples()
    identities, ties = clouds.identities, clouds.ties
    labels = np.zeros(len(clouds), np.int64) if clouds.labels is None else clouds.labels

    if description.measured.val_split and not options.train_on_val:
        held_out = clouds.splits == "val"
    else:
        seen = is_among(identities, before.seen).astype(int) + is_among(identities, before.seen_labelled)
        held_out = stratified(labels, options.validation or 0, seed=0, leave=1, avoid=seen, ties=ties)
    if options.control and not held_out.any() and not has_test:
        raise ValueError(
            f"{catalogue.name} has no test split to compare with the control on; add --validation 0.2"
        )
    train = np.flatnonzero(~held_out)
    if supervised:
        copies = [key[train] for key in clouds.copies]
        train = train[stratified(labels[train], options.label_fraction, options.seed, ties=copies)]
    seen_labelled = union([before.seen_labelled, identities[train]]) if supervised else before.seen_labelled
    return Samples(
        identities,
        labels if supervised else labels[:0],
        train,
        np.flatnonzero(held_out),
        union([before.seen, identities[train]]),
        seen_labelled,
    )
