"""Resolving options: defaults < the encoder's run < preset < config file < flags."""

import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml
from jsonargparse import ArgumentError, ArgumentParser

from ..models.saving import Description
from .config import EngineConfig, FinetuneConfig, PretrainConfig

PRESETS: dict[str, dict[str, Any]] = yaml.safe_load(Path(__file__).with_name("presets.yaml").read_bytes())
DEFAULT = PRESETS.pop("default")

# The groups of options that pass from one pretraining run to the next, if both methods use them.
SHARED_BY = {"mask": {"mae", "hybrid"}, "decoder": {"mae", "hybrid"}, "moco": {"moco", "hybrid"}}

PathLike = str | os.PathLike[str]
Config = TypeVar("Config", bound=EngineConfig)
Recipe = TypeVar("Recipe", PretrainConfig, FinetuneConfig)


def presets_for(command: str) -> list[str]:
    return [name for name, sections in PRESETS.items() if command in sections]


def parse(kind: type[Config], *layers: Mapping[str, Any]) -> Config:
    """A typed config from nested or dotted options; later layers win, and an unknown key is an error."""
    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(kind)
    options = {key: value for layer in layers for key, value in _flatten(layer).items()}
    groups = {field.name for field in fields(kind) if is_dataclass(field.type)}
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
) -> tuple[Recipe, str | None]:
    """The config and the preset that it came from: without one, the encoder's, if it serves the command."""
    command = "pretrain" if kind is PretrainConfig else "finetune"
    if preset is not None and preset not in presets_for(command):
        raise ValueError(f"{command} has no preset {preset!r}; choose from {', '.join(presets_for(command))}")
    implied = encoder.preset if encoder and not preset and encoder.preset in presets_for(command) else None
    stated = [_read_file(Path(file)) if file else {}, flags]

    def for_task(task: str | None) -> Recipe:
        def sections(source: Mapping[str, Any]) -> list[Mapping[str, Any]]:
            return [source.get(command, {}), source.get(f"{command} {task}", {})]

        return parse(
            kind,
            *sections(DEFAULT),
            *sections(PRESETS[implied] if implied else {}),
            _inherited(encoder, task),
            *sections(PRESETS[preset] if preset else {}),
            *stated,
        )

    return for_task(for_task(None).task), preset or implied


def _inherited(encoder: Description | None, task: str | None) -> dict[str, Any]:
    if encoder is None:
        return {}
    groups = ["model", "preprocess"]
    for group, tasks in SHARED_BY.items():
        if {task, encoder.task} <= tasks:
            groups.append(group)
    return {group: encoder.options[group] for group in groups}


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
