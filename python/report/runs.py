"""The runs that a report is about."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..data.layouts.recognition import PathLike
from ..models.description import find_run
from ..training.devices import Devices
from ..training.text import label
from ..training.trained import Trained

MAX_RUNS = 7  # as many as there are colours that everyone can tell apart


class ShownRun(Trained):
    """A run under the name that the report gives it."""

    def __init__(self, path: Path, name: str, devices: Devices) -> None:
        super().__init__(path, devices)
        self.name = name


def open_runs(folders: Sequence[PathLike], devices: Devices) -> list[ShownRun]:
    """Each folder once, named by its last part, or by its path from the common parent if two share that."""
    folders = [find_run(folder) for folder in folders]
    paths = list({Path(folder).resolve(): Path(os.path.abspath(folder)) for folder in folders}.values())
    if len(paths) > MAX_RUNS:
        raise ValueError(f"a report compares a run with at most {MAX_RUNS - 1} others, got {len(paths) - 1}")
    names = [label(path.name) for path in paths]
    if len(set(names)) < len(names):
        names = [label(os.path.relpath(path, os.path.commonpath(paths))) for path in paths]
    if len(set(names)) < len(names):
        names = [f"{number}: {name}" for number, name in enumerate(names, 1)]
    runs = [ShownRun(path, name, devices) for path, name in zip(paths, names, strict=True)]
    for run in runs:
        if run.description.video != runs[0].description.video:
            raise ValueError(f"{run} and {runs[0]} cannot be compared: only one of them takes videos")
        if not set(run.task.encoder.channels) <= set(runs[0].task.encoder.channels):
            raise ValueError(f"{run} takes channels that {runs[0]} does not; name it first")
    return runs
