"""`pointops pretrain`."""

from pathlib import Path
from typing import Any

from torch import nn

from ...data.layouts.recognition import PathLike
from ...data.opening import Data
from ..planning import train


def pretrain(
    data: Data,
    out: PathLike,
    *,
    encoder: PathLike | nn.Module | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    **options: Any,
) -> Path:
    """Pretrain on one or more datasets, leaving their val and test splits out, and return the run's folder.

    Args:
        data: A path, several paths, or an array, list or torch dataset of clouds or videos.
        out: The new run's folder. The very same call continues an unfinished run in it.
        encoder: A run or a loaded model to continue from.
        preset: The name of a recipe.
        config: A YAML file of options.
        options: The command's other options, such as `method="moco"` or `model={"depth": 6}`.
    """
    return train("pretrain", data, out, encoder, preset, config, options)
