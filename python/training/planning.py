"""What `pretrain` and `finetune` both do first: split the data, fit the recipe to it, start a run."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from ..data import Clips, Clouds
from ..data.layouts.recognition import PathLike
from ..data.splits import stratified
from ..models import load_task
from ..models.preprocess import center
from ..models.saving import Description, build, is_finished, read_description
from .config import FinetuneConfig, PretrainConfig, TrainConfig
from .engine import Engine
from .presets import SHARED_BY
from .process import seed_torch
from .reading import absolute, as_inputs, noun
from .run import Progress, Samples, create_run, read_samples


class Source:
    """The run that a new one takes its weights from."""

    def __init__(self, run: PathLike) -> None:
        self.path = Path(run)
        self.description = read_description(self.path)
        self.task, self.samples = load_task(self.path), read_samples(self.path)

    def check_fits(self, config: PretrainConfig | FinetuneConfig) -> None:
        """Refuse options that would give the carried-over weights another shape or meaning."""
        tasks = {self.description.task, config.task}
        if config.video and not self.description.video:
            raise ValueError(f"the encoder {self.path} does not fit: it takes single clouds, not videos")
        if config.video:
            keys = [("pstnet", key) for key in ("form", "channels", "hidden")]
        else:
            keys = [("model", key) for key in ("width", "depth", "heads", "mlp_ratio", "patch_width")]
        if tasks <= SHARED_BY["pointcmp"]:
            keys += [("pointcmp", key) for key in ("dim", "depth", "heads", "decoder_width")]
        if tasks <= SHARED_BY["decoder"]:
            keys += [("model", "patch_size"), ("decoder", "depth")]
        if tasks <= SHARED_BY["moco"]:
            keys += [("moco", "dim"), ("moco", "pooling")]
        has, wanted = self.description.options, asdict(config)
        clashes = [
            f"{group}.{key} {has[group][key]}, not {wanted[group][key]}"
            for group, key in keys
            if has[group][key] != wanted[group][key]
        ]
        if clashes:
            raise ValueError(
                f"the encoder {self.path} does not fit: it has {'; '.join(clashes)}. "
                "Leave out --preset and these options to use the encoder's own"
            )


def choose_samples(clouds: Clouds, config: TrainConfig, source: Source | None) -> Samples:
    """Cut off the validation split, which is the same for every seed, then the labelled fraction."""
    before = source.samples if source else Samples()
    labels = np.zeros(len(clouds), np.int64) if clouds.labels is None else clouds.labels
    seen = np.isin(clouds.ids, before.seen).astype(int) + np.isin(clouds.ids, before.seen_labelled)
    held_out = stratified(
        labels, config.validation or 0, seed=0, leave=1, avoid=seen, groups=clouds.groups, ids=clouds.ids
    )
    train = np.flatnonzero(~held_out)
    samples = Samples(ids=clouds.ids, validation=np.flatnonzero(held_out), seen_labelled=before.seen_labelled)
    if isinstance(config, FinetuneConfig):
        train = train[stratified(labels[train], config.label_fraction, config.seed, ids=clouds.ids[train])]
        samples.labels, samples.seen_labelled = labels, np.union1d(before.seen_labelled, clouds.ids[train])
    samples.train, samples.seen = train, np.union1d(before.seen, clouds.ids[train])
    return samples


def fit_to_data(config: TrainConfig, clouds: Clouds, source: Source | None, engine: Engine) -> Clouds | Clips:
    """Clamp the batch to the dataset and measure its scale if needed. Returns what an epoch goes through."""
    train = as_inputs(clouds, config.clips)
    shards = engine.processes * config.accumulate
    config.batch_size = min(config.batch_size, len(train)) // shards * shards
    if config.batch_size < 2 * shards:
        raise ValueError(
            f"a batch needs at least {2 * shards} {noun(train)}, 2 per process and pass: there are "
            f"{len(train)} to train on, so add data, raise --batch_size or lower --accumulate"
        )
    # Ball radii are relative to the scale, so other videos, perhaps in other units, need their own.
    inherited = source and config.preprocess.scale == source.description.options["preprocess"]["scale"]
    if source and config.video and inherited and not np.isin(clouds.ids, source.samples.ids).any():
        config.preprocess.scale = None
    if config.preprocess.normalize == "dataset" and config.preprocess.scale is None:
        probes = np.random.default_rng(0).permutation(len(train))[: 128 if config.video else 1024, None]
        radii = torch.cat([center(train.batch(index).double().flatten(1, -2))[1] for index in probes])
        config.preprocess.scale = radii.median().item() or 1.0
    return train


def describe(
    config: PretrainConfig | FinetuneConfig,
    data: list[PathLike],
    classes: list[str] | None,
    samples: int,
    source: Source | None,
    preset: str | None,
) -> Description:
    supervised = isinstance(config, FinetuneConfig)
    return Description(
        command="finetune" if supervised else "pretrain",
        task=config.task,
        options=asdict(config),
        classes=classes if supervised else None,
        data=absolute(data),
        samples=samples,
        encoder=str(source.path.absolute()) if source else None,
        preset=preset,
        backbone="pstnet" if config.video else "transformer",
    )


def start_run(
    run: Path, description: Description, samples: Samples, source: Source | None, engine: Engine
) -> None:
    """Write the run's folder with its initial weights."""
    seed_torch(description.options["seed"])
    task = build(description)
    if source:
        task.start_from(source.task)
        if not is_finished(source.path):
            engine.say(f"warning: the training of {source.path} has not finished")
        if seen := np.isin(samples.ids[samples.validation], source.samples.seen).sum():
            held_out = f"{len(samples.validation)} validation {'videos' if description.video else 'clouds'}"
            engine.say(f"warning: the encoder has seen {seen} of the {held_out}")
    engine.fabric.barrier()  # every process has found the path free
    if engine.rank == 0:
        create_run(run, description, samples, task, Progress())
    engine.fabric.barrier()
