"""`pointops pretrain`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..data.layouts.recognition import PathLike
from .config import PretrainConfig
from .engine import Engine
from .execution import carry_out
from .planning import Source, choose_samples, describe, fit_to_data, start_run
from .presets import resolve
from .reading import as_list, open_training
from .run import refuse_existing


def pretrain(
    data: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    encoder: PathLike | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    **options: Any,
) -> Path:
    """Pretrain on one or more datasets, leaving their test splits out, and return the new run's folder.

    `encoder` is a run to continue from, `config` a YAML file of options, and `options` are the fields of
    `PretrainConfig`, such as `method="moco"` or `model={"depth": 6}`.
    """
    run, paths = Path(out), as_list(data)
    refuse_existing(run)
    source = None if encoder is None else Source(encoder)
    recipe, preset = resolve(
        PretrainConfig, preset, config, options, source.description if source else None, paths
    )
    if source:
        source.check_fits(recipe)
    engine = Engine(recipe)

    clouds = open_training(paths, recipe)
    samples = choose_samples(clouds, recipe, source)
    train = fit_to_data(recipe, clouds.subset(samples.train), source, engine)
    # A longer queue would hold a cloud's own earlier keys as negatives, and a slower key encoder would
    # still be near its initial weights when the run ends.
    steps = len(train) // recipe.batch_size * recipe.epochs
    recipe.moco.queue = min(recipe.moco.queue, len(train) // 2)
    recipe.moco.momentum = min(recipe.moco.momentum, max(0.5, 1 - 10 / steps))

    description = describe(recipe, paths, None, len(train), source, preset)
    start_run(run, description, samples, source, engine)
    carry_out(run, description, recipe, clouds, engine)
    return run
