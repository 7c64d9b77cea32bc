"""The runs that a report is about."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..data.layouts.recognition import PathLike
from ..models import Task, load_task
from ..models.saving import Description, read_description
from ..training.run import METRICS_FILE
from .text import label

MAX_RUNS = 7  # as many as there are colours that everyone can tell apart


@dataclass(eq=False)
class Run:
    path: Path
    name: str
    description: Description
    task: Task

    def history(self) -> list[dict[str, float]]:
        """What was logged after each epoch. Probes and imported runs have no epochs."""
        file = self.path / METRICS_FILE
        try:
            rows = [json.loads(line) for line in file.read_bytes().splitlines()] if file.exists() else []
            return [{key: float(value) for key, value in row.items()} for row in rows if "epoch" in row]
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(f"{file} is damaged ({error})") from error


def open_runs(folders: Sequence[PathLike]) -> list[Run]:
    """Each folder once, named by its last part, or by its path from the common parent if two share that."""
    paths = list({Path(folder).resolve(): Path(os.path.abspath(folder)) for folder in folders}.values())
    if len(paths) > MAX_RUNS:
        raise ValueError(f"a report compares a run with at most {MAX_RUNS - 1} others, got {len(paths) - 1}")
    names = [label(path.name) for path in paths]
    if len(set(names)) < len(names):
        names = [label(os.path.relpath(path, os.path.commonpath(paths))) for path in paths]
    if len(set(names)) < len(names):
        names = [f"{number}: {name}" for number, name in enumerate(names, 1)]
    runs = [
        Run(path, name, read_description(path), load_task(path))
        for path, name in zip(paths, names, strict=True)
    ]
    for run in runs:
        if run.description.backbone != runs[0].description.backbone:
            raise ValueError(
                f"{run.path} and {runs[0].path} cannot be compared: only one of them takes videos"
            )
    return runs
