"""`pointops resume`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..data.layouts.recognition import PathLike
from ..models.saving import read_description
from .config import EngineConfig, FinetuneConfig, PretrainConfig, TrainConfig
from .engine import Engine
from .execution import carry_out
from .presets import parse
from .reading import absolute, open_training
from .run import read_samples


def resume(run: PathLike, *, data: PathLike | Sequence[PathLike] | None = None, **options: Any) -> Path:
    """Continue a run from its last checkpoint.

    `data` says where its datasets are now, if they have moved. `options` are fields of `EngineConfig`.
    """
    run = Path(run)
    description = read_description(run)
    if description.command == "import":
        raise ValueError(f"{run} was imported, so it has no training to resume; pass it as --encoder instead")
    parse(EngineConfig, options)  # refuses any other option
    kind: type[TrainConfig] = PretrainConfig if description.command == "pretrain" else FinetuneConfig
    config = parse(kind, description.options, options)
    if data:
        description.data = absolute(data)
    engine = Engine(config)

    clouds, samples = open_training(description.data or [], config), read_samples(run)
    relabelled = len(samples.labels) and not np.array_equal(np.asarray(clouds.labels), samples.labels)
    if relabelled or not np.array_equal(clouds.ids, samples.ids):
        raise ValueError(f"{', '.join(description.data or [])} is no longer the data that {run} started on")
    carry_out(run, description, config, clouds, engine)
    return run
