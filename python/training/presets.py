"""Resolving options: defaults < the encoder's run < preset < config file < flags."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import yaml
from jsonargparse import ArgumentError, ArgumentParser

from ..data import is_video_benchmark
from ..data.layouts.recognition import PathLike
from ..models.saving import Description
from .config import FinetuneConfig, PretrainConfig

PRESETS: dict[str, dict[str, Any]] = yaml.safe_load(Path(__file__).with_name("presets.yaml").read_bytes())
DEFAULT = PRESETS.pop("default")

# The groups of options that pass from one pretraining run to the next, if both methods use them.
SHARED_BY = {
    "mask": {"mae", "hybrid"},
    "decoder": {"mae", "hybrid"},
    "moco": {"moco", "hybrid"},
    "pointcmp": {"pointcmp"},
}
ALIASES = {"labels": "data_options.labels"}

Config = TypeVar("Config")
Recipe = TypeVar("Recipe", PretrainConfig, FinetuneConfig)


def presets_for(command: str) -> list[str]:
    return [name for name, sections in PRESETS.items() if command in sections]


@cache
def _parser(kind: type) -> ArgumentParser:
    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(kind)
    return parser


def parse(kind: type[Config], *layers: Mapping[str, Any]) -> Config:
    """A typed config from nested or dotted options; later layers win, and an unknown key is an error."""
    parser = _parser(cast(type, kind))
    options = {ALIASES.get(key, key): value for layer in layers for key, value in _flatten(layer).items()}
    groups = {field.name for field in fields(cast(Any, kind)) if is_dataclass(field.type)}
    if bare := groups.intersection(options):
        raise ValueError(f"{min(bare)} is a group of options: set its members, as in {min(bare)}.NAME")
    try:
        return kind(**parser.instantiate(parser.parse_object(options)))
    except ArgumentError as error:
        raise ValueError(str(error)) from error


def resolve(
    kind: type[Recipe],
    preset: str | None,
    file: PathLike | None,
    flags: Mapping[str, Any],
    encoder: Description | None = None,
    data: Sequence[PathLike] = (),
) -> tuple[Recipe, str | None]:
    """The config and the preset that it came from: without one, the encoder's, if it serves the command."""
    command = "pretrain" if kind is PretrainConfig else "finetune"
    if preset is not None and preset not in presets_for(command):
        raise ValueError(f"{command} has no preset {preset!r}; choose from {', '.join(presets_for(command))}")
    implied = encoder.preset if encoder and not preset and encoder.preset in presets_for(command) else None
    stated = [_read_file(Path(file)) if file else {}, flags]

    @cache
    def for_task(task: str | None, video: bool) -> Recipe:
        def sections(source: Mapping[str, Any]) -> list[Mapping[str, Any]]:
            main = f"{command} video" if video and f"{command} video" in source else command
            return [source.get(main, {}), source.get(f"{command} {task}", {})]

        return parse(
            kind,
            *sections(DEFAULT),
            *sections(PRESETS[implied] if implied else {}),
            _inherited(encoder, task, data),
            *sections(PRESETS[preset] if preset else {}),
            *stated,
        )

    draft = for_task(None, False)
    video = draft.video or draft.task == "pointcmp" or any(map(is_video_benchmark, data))
    video = video or bool(encoder and encoder.video)
    recipe = for_task(for_task(None, video).task, video)
    if video and recipe.task in ("mae", "moco", "hybrid"):
        raise ValueError(f"the method {recipe.task} is for single clouds; videos need --method pointcmp")
    recipe.video = video
    return recipe, preset or implied


def _inherited(encoder: Description | None, task: str | None, data: Sequence[PathLike]) -> dict[str, Any]:
    if encoder is None:
        return {}
    groups = ["pstnet", "clips", "preprocess"] if encoder.video else ["model", "preprocess"]
    if data and {os.path.abspath(path) for path in data} <= set(encoder.data or []):
        groups.append("data_options")
    for group, tasks in SHARED_BY.items():
        if {task, encoder.task} <= tasks:
            groups.append(group)
    return {group: encoder.options[group] for group in groups if group in encoder.options}


def _read_file(file: Path) -> Mapping[str, Any]:
    try:
        options = yaml.safe_load(file.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise ValueError(f"{file} is not valid YAML: {error}") from error
    if not isinstance(options, dict):
        raise ValueError(f"{file} must map option names to values")
    return options


def _flatten(options: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in options.items():
        name = f"{prefix}{key}"
        flat |= _flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat
