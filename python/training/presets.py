"""Merging options: defaults < the encoder's run < preset < config file < flags."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ..data.layouts.recognition import PathLike, is_video_benchmark
from ..models import Task
from ..models.description import Description
from ..models.registry import lookup, registered
from ..models.saving import task_of
from .options import (
    COMMAND_OPTIONS,
    ROLES,
    SHARED_GROUPS,
    Values,
    all_groups,
    as_stated,
    flatten,
    typed,
    validate,
)

PRESETS: dict[str, dict[str, Any]] = yaml.safe_load(Path(__file__).with_name("presets.yaml").read_bytes())
DEFAULT = PRESETS.pop("default")
# The head that `finetune` takes, by whether points have labels, and by the probe that was asked for.
HEADS = {
    False: {None: "classifier", "linear": "linear", "knn": "knn"},
    True: {None: "segmenter", "linear": "linear_segmenter", "knn": "knn_segmenter"},
}


def presets_for(command: str) -> list[str]:
    return [name for name, sections in PRESETS.items() if any(key.split()[0] == command for key in sections)]


def read_options(file: PathLike | None) -> Values:
    try:
        options = yaml.safe_load(Path(file).read_bytes()) or {} if file else {}
    except yaml.YAMLError as error:
        raise ValueError(f"{file} is not valid YAML: {error}") from error
    if not isinstance(options, dict):
        raise ValueError(f"{file} must map option names to values")
    return as_stated(options)


@dataclass
class Request:
    """What was asked of `pretrain` or `finetune`. The data then tells which of a preset's sections apply."""

    command: str
    named_preset: str | None
    stated: Values  # the config file's options and the flags
    encoder: Description | None = None
    paths: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        known = presets_for(self.command)
        if self.named_preset is not None and self.named_preset not in known:
            raise ValueError(
                f"{self.command} has no preset {self.named_preset!r}; choose from {', '.join(known)}"
            )
        self.stated = typed(self.stated, COMMAND_OPTIONS[self.command], all_groups(self.command))
        implied = self.encoder.preset if self.encoder and self.encoder.preset in known else None
        self.preset = self.named_preset or implied
        self.video = self._is_video()

    def describe(self, point_labels: bool = False, scenes: bool = False) -> Description:
        """The run, before anything is fitted to its data."""
        task, backbone = self.choose(point_labels)
        groups = SHARED_GROUPS | lookup(backbone, "backbone").options | self._task(task).options
        values = self.merged(point_labels, scenes) | {"video": self.video, "backbone": backbone}
        # Options of other tasks and backbones are checked and then dropped, so one file can serve them all.
        options = validate(values, COMMAND_OPTIONS[self.command], all_groups(self.command) | groups)
        for name in all_groups(self.command).keys() - groups.keys():
            del options[name]
        return Description(
            self.command, task, options, data=self.paths, preset=self.preset, backbone=backbone
        )

    def choose(self, point_labels: bool) -> tuple[str, str]:
        """The names of the task and the backbone."""
        values = self._merge({self._takes})
        probe = next((name for name in ("linear", "knn") if values.get(name)), None)
        task = values.get("method") or values.get("task") or HEADS[point_labels][probe]
        backbone = self.stated.get("backbone") or (
            self.encoder.backbone if self.encoder else values["backbone"]
        )
        kind, network = self._task(task), lookup(backbone, "backbone")
        if network.takes != self._takes:
            whose = (
                "the encoder"
                if self.encoder and self.encoder.backbone == backbone
                else f"the backbone {backbone}"
            )
            raise ValueError(f"{whose} does not fit: it takes {network.takes}, not {self._takes}")
        if self.encoder and backbone != self.encoder.backbone:
            raise ValueError(
                f"the encoder does not fit: it has the backbone {self.encoder.backbone}, not {backbone}"
            )
        if not issubclass(network, kind.needs):
            suitable = [
                name for name, other in registered(kind.role).items() if issubclass(network, other.needs)
            ]
            raise ValueError(
                f"the {kind.role} {task} does not work on the backbone {backbone}, "
                f"which takes {network.takes}, as it needs a {kind.needs.__name__}; "
                + (f"choose from: {', '.join(suitable)}" if suitable else f"register a {kind.role} for it")
            )
        return task, backbone

    def merged(self, point_labels: bool, scenes: bool) -> Values:
        task, backbone = self.choose(point_labels)
        kind = self._task(task)
        tags = {self._takes, task, "scenes" if scenes else "objects"}
        if kind.per_point:
            tags.add("points")
        return self._merge(tags, flatten(kind.defaults), self._inherited(kind, backbone))

    @property
    def same_data(self) -> bool:
        return bool(self.encoder and self.paths and set(self.paths) <= set(self.encoder.data or []))

    @property
    def _takes(self) -> str:
        return "videos" if self.video else "clouds"

    def _task(self, name: str) -> type[Task]:
        return lookup(name, ROLES[self.command])

    def _is_video(self) -> bool:
        named = self._sections(PRESETS.get(self.named_preset or "", {}), set()) | self.stated
        networks = [lookup(named["backbone"], "backbone")] if "backbone" in named else []
        networks += [self._task(named[key]).needs for key in ("method", "task") if named.get(key)]
        if self.encoder:
            networks.append(lookup(self.encoder.backbone, "backbone"))
        implied = any(network.takes == "videos" for network in networks) or any(
            map(is_video_benchmark, self.paths)
        )
        return implied or bool(named.get("video"))

    def _merge(
        self, tags: set[str], defaults: Values | None = None, inherited: Values | None = None
    ) -> Values:
        preset = self._sections(PRESETS.get(self.preset or "", {}), tags)
        lower, upper = ({}, preset) if self.named_preset else (preset, {})
        return (
            self._sections(DEFAULT, tags) | (defaults or {}) | lower | (inherited or {}) | upper | self.stated
        )

    def _sections(self, preset: Mapping[str, Any], tags: Collection[str]) -> Values:
        """A section applies if all its words do."""
        values: Values = {}
        for key, section in preset.items():
            if set(key.split()) <= {self.command, "continued" if self.encoder else "fresh", *tags}:
                values |= flatten(section)
        return values

    def _inherited(self, task: type[Task], backbone: str) -> Values:
        """What the encoder's run passes on: what was asked of it, and nothing that was fitted to its data."""
        if (encoder := self.encoder) is None:
            return {}
        groups = ["preprocess", "clips", "scenes", *lookup(backbone, "backbone").options]
        if self.same_data:
            groups.append("data_options")
        if not task.supervised:
            groups += [
                name for name, kind in task.options.items() if task_of(encoder).options.get(name) is kind
            ]
        values = flatten({name: encoder.options[name] for name in groups if name in encoder.options})
        values["data_options.channels"] = list(encoder.measured.channels)
        for name in values.keys() & encoder.derived.keys():
            del values[name]
            if "asked" in encoder.derived[name]:
                values[name] = encoder.derived[name]["asked"]
        return values
