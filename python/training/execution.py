"""Carrying a run out from its checkpoint. A new run is written at step 0, so it takes the same path."""

import json
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from ..data import Clouds
from ..models import Classifier, VideoEncoder
from ..models.saving import Description, build_blank
from .config import FinetuneConfig, TrainConfig
from .engine import Engine
from .evaluation import load_classifier, score
from .loop import Loop
from .planning import start_run
from .probing import fit_probe
from .reading import as_inputs, noun, open_training
from .run import exclusive, load_checkpoint, read_samples, save_checkpoint, write_atomically
from .summary import ball_report, summary


def carry_out(
    run: Path, description: Description, config: TrainConfig, clouds: Clouds, engine: Engine
) -> None:
    """Do what is left of a run and of its control, unless the time limit comes first."""
    with exclusive(run) if engine.rank == 0 else nullcontext():
        finished = _train(run, description, config, clouds, engine)
        if finished and isinstance(config, FinetuneConfig) and config.control:
            _control(run, description, config, clouds, engine)


def _train(run: Path, description: Description, config: TrainConfig, clouds: Clouds, engine: Engine) -> bool:
    task, samples = build_blank(description), read_samples(run)
    progress, optimizer = load_checkpoint(run, task)
    engine.fabric.barrier()  # every process has read the same checkpoint
    train = as_inputs(clouds.subset(samples.train), config.clips)
    validation = clouds.subset(samples.validation)
    if not progress.finished:
        engine.say(summary(run, description, config, task, len(validation), engine))
        if isinstance(task.encoder, VideoEncoder):
            engine.say(ball_report(task.encoder, train))
        if isinstance(task, Classifier) and description.task != "classifier":
            progress.history, progress.finished = [fit_probe(task, train, validation, engine)], True
            for name, value in progress.history[0].items():
                engine.say(f"{name} {value:.4g}")
            if engine.rank == 0:
                save_checkpoint(run, task, progress, {})
        else:
            loop = Loop(run, task, config, engine, train, validation)
            loop.stepper.load_state_dict(optimizer)
            loop.fit(progress)
        engine.fabric.barrier()
    if progress.finished:
        engine.say(f"{run} is finished")
    return progress.finished


def _control(
    run: Path, description: Description, config: FinetuneConfig, clouds: Clouds, engine: Engine
) -> None:
    """The same recipe, seed and samples from random weights, which have nothing worth freezing."""
    config = replace(config, control=False, cka=False, unfreeze_epoch=0)
    control, description = run / "control", replace(description, encoder=None, options=asdict(config))
    samples = read_samples(run)
    if not control.exists():
        seen = np.unique(samples.ids[samples.train])
        start_run(control, description, replace(samples, seen=seen, seen_labelled=seen), None, engine)
    if not _train(control, description, config, clouds, engine):
        return

    split = "validation" if len(samples.validation) else "test"
    held_out = (
        clouds.subset(samples.validation)
        if split == "validation"
        else open_training(description.data or [], config, "test")
    )
    pretrained, scratch = (
        score(folder, load_classifier(folder), held_out, engine) for folder in (run, control)
    )
    if engine.rank == 0:
        comparison = {"split": split, "pretrained": pretrained, "control": scratch}
        write_atomically(run / "comparison.json", json.dumps(comparison, indent=2).encode())
    gain = 100 * (pretrained["accuracy"] - scratch["accuracy"])
    engine.say(
        f"accuracy on {len(held_out)} {split} {noun(held_out)}: "
        f"{pretrained['accuracy']:.1%} with pretraining, {scratch['accuracy']:.1%} without "
        f"({gain:+.1f} points)"
    )
