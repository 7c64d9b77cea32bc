"""`pointops evaluate`."""

from typing import Any, Literal, get_args

import numpy as np

from ...data import Clouds
from ...data.identity import is_among
from ...data.layouts.recognition import PathLike
from ...data.opening import Catalogue, Data
from ..devices import Devices
from ..options import Accelerator
from ..trained import Trained

MAX_VOTES = 1000
Part = Literal["test", "validation", "train", "all"]


def evaluate(
    run: PathLike,
    data: Data,
    *,
    votes: int = 1,
    split: Part = "test",
    accelerator: Accelerator = "auto",
    **options: Any,
) -> dict[str, Any]:
    """Score a model on the data's test split, or else its val split, or else all but the run's training samples.

    Args:
        run: A run of `finetune`, or an imported classifier.
        data: A labelled dataset; its classes are matched to the run's by name.
        votes: Average the logits of so many seeded draws of each input, each changed as in training.
        split: Another part of the data; validation is the part that the run held out.
        accelerator: Where to compute.
        options: `labels`, `point_labels` or `data_options`, where they differ from the run's.
    """
    if not 1 <= votes <= MAX_VOTES:
        raise ValueError(f"votes must be between 1 and {MAX_VOTES}, got {votes}")
    if split not in get_args(Part):
        raise ValueError(f"split must be one of {', '.join(get_args(Part))}, got {split!r}")
    model = Trained(run, Devices(accelerator))
    head, catalogue = model.head, model.catalogue(data, options)
    if split == "test":
        clouds = model.held_out(catalogue)[0]
    else:
        clouds = _validation(model, catalogue) if split == "validation" else model.open(catalogue, split)
    return model.score(head.usable(clouds, catalogue.name), votes)


def _validation(model: Trained, catalogue: Catalogue) -> Clouds:
    samples = model.samples
    if catalogue.has_split("val") and (model.description.measured.val_split or not len(samples.validation)):
        return model.open(catalogue, "val")
    clouds = model.open(catalogue, "train")
    held_out = is_among(clouds.identities, samples.ids[samples.validation])
    if not held_out.any():
        raise ValueError(f"{model} held no validation split out of {catalogue.name}")
    return clouds.subset(np.flatnonzero(held_out))
