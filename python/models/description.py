"""A run's `config.yaml`.

Every later release must open what this one writes. So a description lists every option that its model
uses, and a changed default, a renamed option or a renamed tensor needs a new FORMAT and a migration here.
"""

import os
from dataclasses import asdict, dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import yaml

from .registry import lookup

FORMAT = 2
CONFIG_FILE = "config.yaml"
BUILTIN = Path(__file__).with_name("builtin")  # the run that comes with the package
Config = TypeVar("Config")


@dataclass
class Measured:
    """What was found in the training data."""

    channels: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # each one's mean and deviation
    sizes: list[float] | None = None  # the least and the greatest, if the model depends on the unit
    up: str | None = None  # the vertical axis, if it is known
    val_split: bool = False  # whether the data's val split was read after its training split
    point_counts: list[int] = field(default_factory=list)  # of each class of a segmentation
    categories: dict[str, list[str]] = field(default_factory=dict)  # the classes that are parts of each


@dataclass
class Description:
    command: str  # pretrain, finetune, import or save
    task: str
    options: dict[str, Any]  # every option, resolved
    classes: list[str] | None = None
    data: list[str] | None = None  # the paths that were trained on, or the imported checkpoint
    samples: int = 0  # the number of inputs that were trained on
    encoder: str | None = None  # the run that the weights started from
    preset: str | None = None
    backbone: str = "transformer"
    asked: dict[str, Any] = field(default_factory=dict)  # the options that the user gave, by dotted name
    # The options that were fitted to the data, each with its value before that, if it is known.
    derived: dict[str, dict[str, Any]] = field(default_factory=dict)
    measured: Measured = field(default_factory=Measured)

    @property
    def video(self) -> bool:
        return lookup(self.backbone, "backbone").takes == "videos"

    def group(self, name: str, kind: type[Config]) -> Config:
        return kind(**self.options.get(name, {}))

    def to_yaml(self) -> bytes:
        content = {"format": FORMAT, **asdict(self)}
        content["options"] = content.pop("options")  # the long part goes last
        return yaml.safe_dump(content, sort_keys=False, allow_unicode=True).encode()


def find_run(run: str | os.PathLike[str]) -> Path:
    """The folder of a run to read. `builtin` is the package's, unless the caller has one of that name."""
    path = Path(run)
    return BUILTIN if path == Path(BUILTIN.name) and not (path / CONFIG_FILE).exists() else path


def read_description(run: Path) -> Description:
    file = run / CONFIG_FILE
    if not file.is_file():
        cause = f"it has no {CONFIG_FILE}" if run.is_dir() else "no such folder"
        if get_close_matches(str(run).lower(), [BUILTIN.name], cutoff=0.8):
            cause += f"; the packaged encoder is called {BUILTIN.name}"
        raise FileNotFoundError(f"{run} is not a run: {cause}")
    try:
        content = yaml.safe_load(file.read_bytes())
        if (version := content.pop("format")) > FORMAT:
            raise ValueError(f"{run} has format {version}, which needs a newer pointops")
        description = Description(**content | {"measured": Measured(**content.get("measured", {}))})
        if version == 1:
            _from_format_1(description)
    except (yaml.YAMLError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{file} is damaged or not from a pointops run ({error!r})") from error
    return description


def _from_format_1(description: Description) -> None:
    """Format 1 thinned frames at random, and did not tell fitted values from those that were asked for."""
    options = description.options
    if "data_options" in options:
        options["data_options"]["frame_sampling"] = "random"
    options["scenes"] = {"cut": False}
    preprocess = options["preprocess"]
    if preprocess["normalize"] == "dataset" and preprocess["scale"]:  # that was about the median radius
        description.measured.sizes = [preprocess["scale"] / 2, preprocess["scale"] * 2]
        description.derived["preprocess.scale"] = {}
    if description.command == "pretrain":
        steps = description.samples // options["batch_size"] * options["epochs"]
        clamps = {"queue": description.samples // 2, "momentum": max(0.5, 1 - 10 / max(steps, 1))}
        for name, clamp in clamps.items():
            if options["moco"][name] == clamp:
                description.derived[f"moco.{name}"] = {}
