"""`pointops finetune`."""

from pathlib import Path
from typing import Any

from ..data import has_split
from ..data.layouts.recognition import PathLike
from .config import FinetuneConfig
from .engine import Engine
from .execution import carry_out
from .planning import Source, choose_samples, describe, fit_to_data, start_run
from .presets import resolve
from .reading import open_training
from .run import refuse_existing


def finetune(
    data: PathLike,
    out: PathLike,
    *,
    encoder: PathLike | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    **options: Any,
) -> Path:
    """Train a classifier or fit a probe on the data's training split, and return the new run's folder.

    The backbone comes from the run `encoder`, or has random weights. `config` is a YAML file of options,
    and `options` are the fields of `FinetuneConfig`, such as `epochs=20` or `linear=True`.
    """
    run = Path(out)
    refuse_existing(run)
    source = None if encoder is None else Source(encoder)
    recipe, preset = resolve(
        FinetuneConfig, preset, config, options, source.description if source else None, [data]
    )
    if source:
        source.check_fits(recipe)
    elif recipe.control:
        raise ValueError("control compares a pretrained encoder with none, so it needs --encoder")
    elif recipe.cka:
        raise ValueError("cka compares the backbone with a pretrained one, so it needs --encoder")
    if recipe.blocks and recipe.video:
        raise ValueError("blocks truncates a transformer, and videos use PSTNet")
    recipe.model.depth = recipe.blocks or recipe.model.depth
    if recipe.unfreeze_epoch is None:  # unless `frozen` is 1, the backbone gets at least the last epoch
        frozen = min(round(recipe.frozen * recipe.epochs), recipe.epochs - (recipe.frozen < 1))
        recipe.unfreeze_epoch = frozen if source else 0
    engine = Engine(recipe)

    clouds = open_training([data], recipe)
    if clouds.labels is None or len(set(clouds.labels.tolist())) < 2:
        raise ValueError(
            f"{data} has {'no labels' if clouds.labels is None else 'one class'}; finetune needs two"
        )
    has_test = has_split(data, "test", recipe.data_options, video=recipe.video)
    if recipe.validation is None:
        recipe.validation = 0 if has_test else 0.2
    samples = choose_samples(clouds, recipe, source)
    if recipe.control and not len(samples.validation) and not has_test:
        raise ValueError(f"{data} has no test split to compare with the control on; add --validation 0.2")
    train = fit_to_data(recipe, clouds.subset(samples.train), source, engine)

    if recipe.cka and len(train) < 4:
        raise ValueError(f"cka needs at least 4 samples to train on, got {len(train)}")

    description = describe(recipe, [data], clouds.classes, len(train), source, preset)
    start_run(run, description, samples, source, engine)
    carry_out(run, description, recipe, clouds, engine)
    return run
