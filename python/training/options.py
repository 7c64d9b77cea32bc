"""The options of training, and their validation. The defaults are the recipes of ExpPoint-MAE.

Until they are validated, options are plain values under dotted names, such as {"mask.ratio": 0.6}.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from difflib import get_close_matches
from functools import cache
from typing import Any, Literal, TypeVar

import torch
from jsonargparse import ArgumentError, ArgumentParser

from ..data import AugmentConfig, ClipConfig, DataConfig, SceneConfig
from ..data.checks import bounded, check_bounds, plain
from ..models import PreprocessConfig
from ..models.registry import registered

Accelerator = Literal["auto", "cpu", "cuda"]
Values = dict[str, Any]
Config = TypeVar("Config")

ROLES = {"pretrain": "method", "finetune": "head"}  # of each command's tasks
SHORT_NAMES = ("labels", "channels", "point_labels", "ignore_labels")  # may go without `data_options.`
READING: dict[str, type] = {"data_options": DataConfig}
SHARED_GROUPS = READING | {
    "clips": ClipConfig,
    "scenes": SceneConfig,
    "preprocess": PreprocessConfig,
    "augment": AugmentConfig,
}


@dataclass
class DeviceOptions:
    """How training is carried out. These options, and no others, may change when a run is resumed.

    Args:
        accelerator: Where to compute; auto takes a GPU if there is one.
        precision: Of the network's matrix products; auto is bf16 where the hardware has it, else fp32.
        accumulate: Split each batch into this many passes, to save memory.
        compile: Compile the network with torch.compile.
        cuda_graphs: On one GPU, replay the kernels of each step as CUDA graphs.
        tensorboard: Also log to RUN/tensorboard.
        time_limit: Save and stop after this many minutes.
        save_every: Seconds between checkpoints.
    """

    accelerator: Accelerator = "auto"
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    accumulate: int = bounded(1, 1)
    compile: bool = False
    cuda_graphs: bool = True
    tensorboard: bool = False
    time_limit: float | None = bounded(None, 0)
    save_every: float = bounded(60, 0)

    def __post_init__(self) -> None:
        check_bounds(self)

    def precision_on(self, device: torch.device) -> str:
        """bf16 where it has instructions of its own; emulated, it is slower than fp32."""
        if device.type == "cpu" and self.precision == "fp16":
            raise ValueError("precision fp16 needs a GPU")
        if self.precision != "auto":
            return self.precision
        if device.type == "cuda":
            return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
        return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"  # torch 2.6 has no public test


@dataclass
class TrainOptions(DeviceOptions):
    """What pretraining and fine-tuning share.

    Args:
        epochs: Passes over the training data.
        min_steps: Unless epochs is given, a small dataset is repeated within each epoch to get so many steps.
        repeats: How often an epoch goes through the data.
        batch_size: Clouds, clips or crops per optimiser step, over all processes together.
        optimizer: AdamW, Adam, or SGD with momentum 0.9.
        lr: Peak learning rate.
        warmup: Share of the steps over which the rate rises; a cosine brings it down again.
        weight_decay: The optimiser's weight decay.
        decay_all: Also decay biases, norms and tokens.
        clip: Largest gradient norm.
        seed: Decides initial weights, batches, augmentation, masks and the labelled fraction.
        validation: Share of each class that is held out of the training data. By default the val split
            serves; fine-tuning on data with neither that nor a test split holds out 0.2.
        video: The samples are videos. PointCMP, its encoders and the video benchmarks imply it.
        backbone: The network: transformer, pstnet for videos, or one that another package has registered.
    """

    epochs: int = bounded(300, 1)
    min_steps: int = bounded(0, 0)
    repeats: int = bounded(1, 1)
    batch_size: int = bounded(128, 2)
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    lr: float = bounded(1e-3, 1e-12)
    warmup: float = bounded(10 / 300, 0, 0.9)
    weight_decay: float = bounded(0.05, 0)
    decay_all: bool = True
    clip: float | None = bounded(None, 1e-12)
    seed: int = bounded(0, 0, 2**32 - 1)
    validation: float | None = bounded(None, 0, 0.9)
    video: bool = False
    backbone: str = "transformer"


@dataclass
class PretrainOptions(TrainOptions):
    """Pretraining.

    Args:
        method: mae, moco or hybrid; for videos, pointcmp; or one that another package has registered.
    """

    method: str = "mae"


@dataclass
class FinetuneOptions(TrainOptions):
    """Fine-tuning.

    Args:
        task: The head, by its registered name. By default a classifier, or a segmenter if points have labels.
        unfreeze_epoch: Number of epochs for which the backbone is frozen; overrides `frozen`.
        frozen: Share of the epochs for which a pretrained backbone is frozen.
        blocks: Keep only the backbone's first so many blocks.
        label_fraction: Train on this share of each class.
        train_on_val: Train on the val split too.
        linear: Fit a linear probe to the frozen backbone's features instead of fine-tuning.
        linear_penalty: The probe's L2 penalty, 1/C in scikit-learn's terms.
        knn: Classify the frozen backbone's features by so many nearest neighbours instead of fine-tuning.
        control: Repeat the run without pretraining, in RUN/control, and compare the two.
        cka: After each epoch, log how similar each layer still is to the pretrained encoder's.
    """

    batch_size: int = bounded(32, 2)
    lr: float = bounded(5e-4, 1e-12)
    clip: float | None = bounded(10, 1e-12)
    task: str | None = None
    unfreeze_epoch: int | None = bounded(None, 0)
    frozen: float = bounded(250 / 300, 0, 1)
    blocks: int | None = bounded(None, 1)
    label_fraction: float = bounded(1.0, 1e-9, 1)
    train_on_val: bool = False
    linear: bool = False
    linear_penalty: float = bounded(5.0, 0)
    knn: int | None = bounded(None, 1)
    control: bool = False
    cka: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.unfreeze_epoch or 0) > self.epochs:
            raise ValueError(f"unfreeze_epoch must be between 0 and {self.epochs}, got {self.unfreeze_epoch}")
        if self.linear and self.knn:
            raise ValueError("linear and knn are two different probes; choose one")


COMMAND_OPTIONS: dict[str, type] = {"pretrain": PretrainOptions, "finetune": FinetuneOptions}


def loop_options(values: Mapping[str, Any]) -> FinetuneOptions:
    """A run's validated options as the loop reads them. What pretraining lacks is off by default."""
    return FinetuneOptions(
        **{each.name: values[each.name] for each in fields(FinetuneOptions) if each.name in values}
    )


def all_groups(command: str) -> dict[str, type]:
    """The groups of options of every backbone, and of every task that the command can train."""
    groups = dict(SHARED_GROUPS)
    for kind in registered("backbone", ROLES[command]).values():
        groups = kind.options | groups
    return groups


def flatten(options: Mapping[str, Any], prefix: str = "") -> Values:
    flat: Values = {}
    for key, value in options.items():
        name = f"data_options.{key}" if not prefix and key in SHORT_NAMES else f"{prefix}{key}"
        flat |= (
            flatten(plain(value) if is_dataclass(value) else value, f"{name}.")
            if _is_group(value)
            else {name: value}
        )
    return flat


def as_stated(options: Mapping[str, Any]) -> Values:
    """What a caller gave, in the plain types that a run stores, and meaning the same in any folder."""
    values = json.loads(json.dumps(flatten(options), default=_plain_value))
    if isinstance(table := values.get("data_options.labels"), str) and table != "null":
        values["data_options.labels"] = os.path.abspath(table)
    if isinstance(column := values.get("data_options.point_labels"), int):
        values["data_options.point_labels"] = str(column)
    for name in ("data_options.channels", "data_options.ignore_labels"):  # a list may go without its brackets
        if isinstance(value := values.get(name), str | int) and not str(value).startswith(("[", "null")):
            values[name] = f"[{value}]"
    return values


def validate(values: Values, top: type | None, groups: Mapping[str, type]) -> Values:
    """Every option of `top`, and every group's under its name. An unknown name or a bad value is an error."""
    values = typed(values, top, groups)

    def build(kind: type, prefix: str) -> Values:
        names = (each.name for each in fields(kind))
        return plain(kind(**{name: values[prefix + name] for name in names if prefix + name in values}))

    return (build(top, "") if top else {}) | {name: build(kind, f"{name}.") for name, kind in groups.items()}


def typed(values: Values, top: type | None, groups: Mapping[str, type]) -> Values:
    """The values in their options' types: the part of `validate` that does not depend on how they combine."""
    known = [f"{name}.{each.name}" for name, kind in groups.items() for each in fields(kind) if each.init]
    known += [each.name for each in fields(top)] if top else []
    for name in values.keys() - set(known):
        if name in groups:
            raise ValueError(f"{name} is a group of options: set its members, as in {name}.NAME")
        close = get_close_matches(name, [*known, *SHORT_NAMES], 1)
        raise ValueError(f"there is no option {name}" + (f"; did you mean {close[0]}?" if close else ""))
    try:
        parsed = _parser(top, tuple(groups.items())).parse_object(dict(values), defaults=False)
    except ArgumentError as error:
        raise ValueError(str(error)) from error
    return {name: parsed.get(name) for name in values}


def reading_options(values: Values) -> DataConfig:
    return DataConfig(**validate(values, None, READING)["data_options"])


def _is_group(value: Any) -> bool:
    return isinstance(value, Mapping) or is_dataclass(value)


def _plain_value(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # NumPy's and torch's numbers
        return value.tolist()
    raise ValueError(f"an option cannot have the value {value!r}")


@cache
def _parser(top: type | None, groups: tuple[tuple[str, type], ...]) -> ArgumentParser:
    parser = ArgumentParser(exit_on_error=False)
    if top:
        parser.add_class_arguments(top)
    for name, kind in groups:
        parser.add_class_arguments(kind, name)
    return parser
