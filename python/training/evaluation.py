"""`pointops evaluate`."""

import math
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..data import Clouds, has_split
from ..data.layouts.recognition import PathLike
from ..models import Classifier, load
from ..models.saving import is_finished
from .config import Accelerator
from .inference import logits
from .process import Process, start_process
from .reading import noun, open_for
from .run import read_samples

MAX_VOTES = 1000


def evaluate(
    run: PathLike,
    data: PathLike,
    *,
    votes: int = 1,
    split: Literal["test", "validation", "train", "all"] = "test",
    accelerator: Accelerator = "auto",
    **options: Any,
) -> dict[str, Any]:
    """Score a classifier on the data's test split. Without one, on all but the run's training samples.

    Args:
        run: A run of `finetune`, or an imported classifier.
        data: A labelled dataset; its classes are matched to the run's by name.
        votes: Average the logits of so many seeded, augmented draws of each cloud or clip.
        split: Another part of the data; validation is the part that the run held out.
        accelerator: Where to compute.
        options: `labels` or `data_options`, where they differ from the run's.
    """
    if not 1 <= votes <= MAX_VOTES:
        raise ValueError(f"votes must be between 1 and {MAX_VOTES}, got {votes}")
    run, process = Path(run), start_process(accelerator)
    model = load_classifier(run)
    clouds = open_for(run, data, "train" if split == "validation" else split, options).labelled()
    if clouds.labels is None:
        raise ValueError(f"{data} has no labels to score against; `pointops predict` needs none")
    samples = read_samples(run)
    if split == "test" and not has_split(data, "test", clouds.config, video=clouds.frames is not None):
        fresh = np.flatnonzero(~samples.in_training_part(clouds.ids))
        if 0 < len(fresh) < len(clouds):
            process.say(
                f"{data} has no test split: scoring the {len(fresh)} {noun(clouds)} that {run} held out"
            )
            clouds = clouds.subset(fresh)
    elif split == "validation":
        if not len(samples.validation) or not np.array_equal(samples.ids, clouds.ids):
            raise ValueError(f"{run} held no validation split out of {data}")
        clouds = clouds.subset(samples.validation)
    return score(run, model, clouds, process, votes)


def load_classifier(run: Path) -> Classifier:
    model = load(run)
    if not isinstance(model, Classifier):
        raise ValueError(f"{run} is an encoder with no classifier; train one with `finetune --encoder {run}`")
    return model


def warn_if_unfinished(run: Path, process: Process) -> None:
    if not is_finished(run):
        process.say(f"warning: the training of {run} has not finished; to continue: pointops resume {run}")


def score(run: Path, model: Classifier, clouds: Clouds, process: Process, votes: int = 1) -> dict[str, Any]:
    assert clouds.labels is not None and clouds.classes is not None
    samples, sizes = read_samples(run), np.bincount(clouds.labels)
    present = {clouds.classes[label]: label for label in np.flatnonzero(sizes)}
    if unknown := [name for name in present if name not in model.classes]:
        raise ValueError(f"{run} does not know {len(unknown)} of the data's classes, such as {unknown[:5]}")
    warn_if_unfinished(run, process)
    trained, seen = (int(np.isin(clouds.ids, ids).sum()) for ids in (samples.seen_labelled, samples.seen))
    if seen:
        process.say(
            f"warning: of these {len(clouds)} {noun(clouds)}, {run} was trained on {trained} "
            f"with their labels and on {seen - trained} more without"
        )

    predicted = np.array(model.classes)[logits(model, clouds, process, votes).argmax(1).numpy()]
    hits = np.bincount(clouds.labels, predicted == np.array(clouds.classes)[clouds.labels])
    per_class = {name: _proportion(int(hits[label]), int(sizes[label])) for name, label in present.items()}
    return _proportion(int(hits.sum()), len(clouds)) | {
        "mean_class_accuracy": float(np.mean([entry["accuracy"] for entry in per_class.values()])),
        "votes": votes,
        "overlap": {"trained": trained, "pretrained": seen - trained},
        "per_class": per_class,
    }


def _proportion(hits: int, count: int) -> dict[str, Any]:
    """With Wilson's 95% interval, which stays sound for small classes and for scores of 0 or 1."""
    share, z = hits / count, 1.959964
    middle = share + z * z / (2 * count)
    spread = z * math.sqrt((share * (1 - share) + z * z / (4 * count)) / count)
    low, high = ((middle + sign * spread) / (1 + z * z / count) for sign in (-1, 1))
    return {"accuracy": share, "count": count, "interval": [max(low, 0.0), min(high, 1.0)]}
