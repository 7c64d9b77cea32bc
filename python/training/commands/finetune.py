"""`pointops finetune`."""

from pathlib import Path
from typing import Any

from torch import nn

from ...data.layouts.recognition import PathLike
from ...data.opening import Data
from ..planning import train


def finetune(
    data: Data,
    out: PathLike,
    *,
    encoder: PathLike | nn.Module | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    **options: Any,
) -> Path:
    """Train a classifier, a segmenter or a probe on the data's training split, and return the run's folder.

    Args:
        data: A path, or a list or torch dataset of pairs of a cloud and its label, or its points' labels.
        out: The new run's folder. The very same call continues an unfinished run in it.
        encoder: A run or a loaded model whose backbone it starts from, in place of random weights.
        preset: The name of a recipe.
        config: A YAML file of options.
        options: The command's other options, such as `epochs=20` or `linear=True`.
    """
    return train("finetune", data, out, encoder, preset, config, options)
