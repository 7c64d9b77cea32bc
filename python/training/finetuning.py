"""`pointops finetune`."""

from pathlib import Path
from typing import Any

from ..data import open_clouds
from ..data.layouts import has_split
from .config import FinetuneConfig
from .engine import Engine
from .planning import Source, choose_samples, describe, fit_to_data, start_run
from .presets import PathLike, resolve
from .resuming import carry_out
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
    recipe, preset = resolve(FinetuneConfig, preset, config, options, source.description if source else None)
    if source:
        source.check_fits(recipe)
    elif recipe.control:
        raise ValueError("control compares a pretrained encoder with none, so it needs --encoder")
    recipe.model.depth = recipe.blocks or recipe.model.depth
    if recipe.unfreeze_epoch is None:  # unless `frozen` is 1, the backbone gets at least the last epoch
        frozen = min(round(recipe.frozen * recipe.epochs), recipe.epochs - (recipe.frozen < 1))
        recipe.unfreeze_epoch = frozen if source else 0
    engine = Engine(recipe)

    clouds = open_clouds([data], "train")
    if clouds.labels is None or len(set(clouds.labels.tolist())) < 2:
        raise ValueError(
            f"{data} has {'no labels' if clouds.labels is None else 'one class'}; finetune needs two"
        )
    samples = choose_samples(clouds, recipe, source)
    if recipe.control and not len(samples.validation) and not has_split(data, "test"):
        raise ValueError(f"{data} has no test split to compare with the control on; add --validation 0.2")
    train = clouds.subset(samples.train)
    fit_to_data(recipe, train, engine)

    description = describe(recipe, [data], train, source, preset)
    start_run(run, description, samples, source, engine)
    carry_out(run, description, recipe, clouds, engine)
    return run
