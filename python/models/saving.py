"""A saved model: its description, and its weights in `model.safetensors`."""

import copy
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import safetensors.torch
import torch
from torch import Tensor, nn

from ..data import Batch
from ..data.atomic import new_folder, write_atomically
from ..data.checks import plain
from .backbones.backbone import Pooling
from .description import CONFIG_FILE, Description, find_run, read_description
from .encoder import Encoder, Origin, build_encoder
from .registry import lookup, name_of, register
from .task import Head, Task

WEIGHTS_FILE = "model.safetensors"
SAMPLES_FILE = "samples.npz"


@dataclass
class FeatureConfig:
    pooling: Pooling = "max+mean"


@register("encoder")
class BareEncoder(Task):
    """The task of a run that holds an encoder and nothing else."""

    role = "encoder"
    options: ClassVar = {"features": FeatureConfig}

    @classmethod
    def build(cls, description: Description) -> "BareEncoder":
        return cls(build_encoder(description, description.group("features", FeatureConfig).pooling))

    def loss(self, views: list[Batch]) -> dict[str, Tensor]:
        raise TypeError("an encoder alone has no objective")


def task_of(description: Description) -> type[Task]:
    return lookup(description.task, "method", "head", "encoder")


def build(description: Description) -> Task:
    """The described model, for loading weights into. It leaves torch's random state as it was."""
    with torch.random.fork_rng(devices=[]):
        return task_of(description).build(description)


def weights_to_bytes(weights: dict[str, Tensor], finished: bool) -> bytes:
    on_host = {name: tensor.cpu().contiguous() for name, tensor in weights.items()}
    return safetensors.torch.save(on_host, {"finished": str(finished).lower()})


def is_finished(run: Path) -> bool:
    """Whether the saved weights are those of the end of training."""
    with safetensors.safe_open(run / WEIGHTS_FILE, "pt") as file:
        return file.metadata()["finished"] == "true"


def load_task(run: str | os.PathLike[str]) -> Any:
    """All that a run trained, decoder or key encoder included, on the CPU and in evaluation mode."""
    run = find_run(run)
    description = read_description(run)
    try:
        task = build(description)
        task.load_state_dict(safetensors.torch.load_file(run / WEIGHTS_FILE))
    except (safetensors.SafetensorError, KeyError, TypeError, RuntimeError) as error:
        raise ValueError(
            f"{run}: {WEIGHTS_FILE} and {CONFIG_FILE} are damaged or differ ({error})"
        ) from error
    task.encoder.origin = Origin(run.absolute(), description)
    return task.eval()


def load(run: str | os.PathLike[str]) -> Any:
    """A run's model, on the CPU and in evaluation mode. It takes raw clouds (B, N, 3) or videos (B, T, N, 3).

    A pretraining run, or "builtin", gives an `Encoder`, which returns features. Any other gives a
    `Classifier` or a `Segmenter`, which returns logits and has the attributes `classes` and `encoder`.
    """
    return load_task(run).model()


def save(module: nn.Module, run: str | os.PathLike[str]) -> Path:
    """Write a new run from a model that the caller has trained, and return its folder.

    The model is what `load` or `load_task` gave, its `encoder`, or a `Classifier` on such an encoder.
    """
    task, description = describe(module)
    if not all(tensor.isfinite().all() for tensor in task.state_dict().values()):
        raise ValueError("the model's weights are not finite")
    with new_folder(Path(run)) as folder:
        write_atomically(folder / CONFIG_FILE, description.to_yaml())
        write_atomically(folder / WEIGHTS_FILE, weights_to_bytes(task.state_dict(), finished=True))
        if description.encoder and (seen := Path(description.encoder, SAMPLES_FILE)).exists():
            shutil.copyfile(seen, folder / SAMPLES_FILE)  # the weights still know what they were trained on
    return Path(run)


def describe(module: nn.Module) -> tuple[Task, Description]:
    """A copy of a model, as a run would give it back, and that run's description."""
    task = BareEncoder(module) if isinstance(module, Encoder) else module
    if not isinstance(task, Task) or task.encoder.origin is None or name_of(type(task)) is None:
        raise TypeError(
            f"a run holds a model that was loaded from one, or a Classifier on its encoder, not this "
            f"{type(module).__name__}: pass the encoder inside it, or register its class"
        )
    encoder, (path, source) = task.encoder, task.encoder.origin
    options = copy.deepcopy(source.options) | {
        "preprocess": plain(encoder.preprocess.config),
        "features": {"pooling": encoder.pooling},
    }
    description = replace(
        source,
        command="save",
        task=str(name_of(type(task))),
        options=options | (task.settings() if isinstance(task, Head) else {}),
        classes=[str(name) for name in task.classes] if isinstance(task, Head) else None,
        encoder=str(path),
        asked={},
        measured=replace(source.measured, sizes=encoder.sizes),
    )
    twin = build(description)
    if changed := sorted(_layers(twin) ^ _layers(task)):
        raise ValueError(f"the model differs from what its options would build, at {changed[0][0]}")
    twin.load_state_dict(task.state_dict())
    return twin.eval(), description


def _layers(task: Task) -> set[tuple[str, str]]:
    kinds = {(name, type(layer).__name__) for name, layer in task.named_modules()}
    return kinds | {(name, str(tuple(tensor.shape))) for name, tensor in task.state_dict().items()}
