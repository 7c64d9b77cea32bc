"""A run's folder. Every write is atomic, so whatever is in it can be read after any crash."""

import io
import json
import pickle
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from filelock import FileLock, Timeout
from torch import Tensor

from ..data.atomic import new_folder, npz_bytes, write_atomically
from ..data.identity import IDENTITY, NO_SKETCH, is_among
from ..data.layouts.recognition import PathLike
from ..models import Task
from ..models.description import BUILTIN, CONFIG_FILE, Description, read_description
from ..models.saving import SAMPLES_FILE, WEIGHTS_FILE, is_finished, weights_to_bytes

STATE_FILE = "state.pt"
METRICS_FILE = "metrics.jsonl"
PRETRAINED_FILE = "pretrained.safetensors"  # the encoder at the start, if the run logs its CKA to that
COMPARISON_FILE = "comparison.json"


@dataclass
class Samples:
    """What a run and the runs before it have seen, as the identities of data/identity.py."""

    ids: np.ndarray = field(default_factory=lambda: np.zeros(0, IDENTITY))  # what the run opened, in order
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # their labels, if it uses them
    train: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # positions in `ids`
    validation: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    seen: np.ndarray = field(default_factory=lambda: np.zeros(0, IDENTITY))  # all that shaped the weights
    seen_labelled: np.ndarray = field(default_factory=lambda: np.zeros(0, IDENTITY))  # with their labels

    def in_training_part(self, identities: np.ndarray) -> np.ndarray:
        """Which of these belong to the run's training split, less what it held out."""
        return is_among(identities, np.delete(self.ids, self.validation))


@dataclass
class Progress:
    """How far training has come."""

    step: int = 0
    finished: bool = False
    history: list[dict[str, float]] = field(default_factory=list)  # one row per finished epoch
    sums: dict[str, float] = field(default_factory=dict)  # over the steps of the current epoch


class Run:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)

    def __str__(self) -> str:
        return BUILTIN.name if self.path == BUILTIN else str(self.path)

    @cached_property
    def description(self) -> Description:
        return read_description(self.path)

    @cached_property
    def samples(self) -> Samples:
        file = self.path / SAMPLES_FILE
        if not file.exists():
            if self.description.command == "save":
                return Samples()
            raise ValueError(
                f"{self} has no {SAMPLES_FILE}, which tells what it was trained on; "
                "copy the whole folder, or do without that by pointops.models.save(load(RUN), NEW_RUN)"
            )
        try:
            with np.load(file) as arrays:
                samples = Samples(**arrays)
        except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(f"{file} is damaged") from error
        return samples if samples.ids.dtype == IDENTITY else _from_format_1(samples, self.description)

    @property
    def finished(self) -> bool:
        return is_finished(self.path)

    @property
    def has_work_left(self) -> bool:
        compared = not self.description.options.get("control") or (self.path / COMPARISON_FILE).exists()
        return not (self.finished and compared)

    @property
    def control(self) -> "Run":
        return Run(self.path / "control")

    def create(self, description: Description, samples: Samples, task: Task, progress: Progress) -> None:
        """The folder appears complete and resumable, or not at all."""
        with new_folder(self.path) as folder:
            write_atomically(folder / CONFIG_FILE, description.to_yaml())
            write_atomically(folder / SAMPLES_FILE, npz_bytes(vars(samples)))
            if description.options.get("cka"):
                write_atomically(folder / PRETRAINED_FILE, weights_to_bytes(task.encoder.state_dict(), True))
            Run(folder).save(task, progress)

    def save(
        self,
        task: Task,
        progress: Progress,
        optimizer: dict[str, Any] | None = None,
        statistics: dict[str, Tensor] | None = None,
    ) -> None:
        """`state.pt` holds all that resuming needs and goes last; the other files are rewritten from it.

        The model that users load has BatchNorm's `statistics` in place of those that training keeps.
        """
        weights = task.state_dict()
        model = weights | (statistics or {})
        if not all(tensor.isfinite().all() for tensor in model.values()):
            raise FloatingPointError(
                f"the weights are no longer finite; {self} keeps its last good checkpoint"
            )
        self.write_metrics(progress)
        write_atomically(self.path / WEIGHTS_FILE, weights_to_bytes(model, progress.finished))
        state = io.BytesIO()
        torch.save({"progress": vars(progress), "weights": weights, "optimizer": optimizer or {}}, state)
        write_atomically(self.path / STATE_FILE, state.getvalue())

    def restore(self, task: Task) -> tuple[Progress, dict[str, Any]]:
        """Put the saved weights into `task`; return the progress and the optimiser's state."""
        try:
            state = torch.load(self.path / STATE_FILE, map_location="cpu", weights_only=True)
            task.load_state_dict(state["weights"])
            return Progress(**state["progress"]), state["optimizer"]
        except (RuntimeError, EOFError, LookupError, pickle.UnpicklingError) as error:
            raise ValueError(f"{self.path / STATE_FILE} is damaged or belongs to another run") from error

    def pretrained_weights(self) -> dict[str, Tensor]:
        return safetensors.torch.load_file(self.path / PRETRAINED_FILE)

    def history(self) -> list[dict[str, float]]:
        """What was logged after each epoch. Probes and imported runs have no epochs."""
        file = self.path / METRICS_FILE
        try:
            rows = [json.loads(line) for line in file.read_bytes().splitlines()] if file.exists() else []
            return [{key: float(value) for key, value in row.items()} for row in rows if "epoch" in row]
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(f"{file} is damaged ({error})") from error

    def write_metrics(self, progress: Progress) -> None:
        lines = "".join(json.dumps(row) + "\n" for row in progress.history)
        write_atomically(self.path / METRICS_FILE, lines.encode())

    def write_comparison(self, comparison: dict[str, Any]) -> None:
        write_atomically(self.path / COMPARISON_FILE, json.dumps(comparison, indent=2).encode())

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep a second trainer out. The lock dies with its process."""
        try:
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout as error:
            raise ValueError(f"another process is training {self}") from error
        with lock:
            yield


def _from_format_1(old: Samples, description: Description) -> Samples:
    """Format 1 knew a sample by its exact hash alone, and listed a cloud once for each of its crops."""

    def identities(hashes: np.ndarray) -> np.ndarray:
        known = np.zeros(len(hashes), IDENTITY)
        known["exact"], known["unordered"], known["sketch"] = hashes, hashes, NO_SKETCH
        return known

    crops = description.options.get("data_options", {}).get("crops_per_cloud", 1)
    train, validation = np.unique(old.train // crops), np.unique(old.validation // crops)
    ids, labels = identities(old.ids[::crops]), old.labels[::crops]
    return Samples(ids, labels, train, validation, identities(old.seen), identities(old.seen_labelled))
