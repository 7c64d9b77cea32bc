"""A run folder. Every write is atomic, so whatever is in it can be read after any crash."""

import io
import json
import os
import pickle
import shutil
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout

from ..models import Task
from ..models.saving import CONFIG_FILE, WEIGHTS_FILE, Description, weights_to_bytes

STATE_FILE = "state.pt"
METRICS_FILE = "metrics.jsonl"
SAMPLES_FILE = "samples.npz"
PRETRAINED_FILE = "pretrained.safetensors"  # the encoder at the start, if the run logs its CKA to that


def _nothing() -> np.ndarray:
    return np.zeros(0, np.int64)


@dataclass
class Samples:
    """What a run and the runs before it have seen, as hashes of the samples' points."""

    ids: np.ndarray = field(default_factory=_nothing)  # the data's training split, in order
    labels: np.ndarray = field(default_factory=_nothing)  # its labels, if the run uses them
    train: np.ndarray = field(default_factory=_nothing)  # positions in `ids`
    validation: np.ndarray = field(default_factory=_nothing)
    seen: np.ndarray = field(default_factory=_nothing)  # everything that shaped the weights
    seen_labelled: np.ndarray = field(default_factory=_nothing)  # the part whose labels did too

    def in_training_part(self, ids: np.ndarray) -> np.ndarray:
        """Which of these belong to the run's training split, less what it held out."""
        return np.isin(ids, np.delete(self.ids, self.validation))


@dataclass
class Progress:
    """How far training has come."""

    step: int = 0
    finished: bool = False
    history: list[dict[str, float]] = field(default_factory=list)  # one row per finished epoch
    sums: dict[str, float] = field(default_factory=dict)  # over the steps of the current epoch


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        hint = "; `pointops resume` continues an unfinished run" if (path / STATE_FILE).exists() else ""
        raise FileExistsError(f"{path} already exists and is left as it is: choose another --out{hint}")


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        with open(partial, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(
            error.errno, f"cannot write {path}, which is left as it was: {error.strerror}"
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def npz_bytes(arrays: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def create_run(run: Path, description: Description, samples: Samples, task: Task, progress: Progress) -> None:
    """The folder appears complete and resumable, or not at all."""
    partial = run.with_name(f".{run.name}.{uuid.uuid4().hex[:8]}.partial")
    partial.mkdir(parents=True)
    try:
        write_atomically(partial / CONFIG_FILE, description.to_yaml())
        write_atomically(partial / SAMPLES_FILE, npz_bytes(vars(samples)))
        if description.options.get("cka"):
            write_atomically(partial / PRETRAINED_FILE, weights_to_bytes(task.encoder, finished=True))
        save_checkpoint(partial, task, progress, {})
        refuse_existing(run)
        partial.rename(run)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def save_checkpoint(run: Path, task: Task, progress: Progress, optimizer: dict[str, Any]) -> None:
    """`state.pt` holds all that resuming needs and goes last; the other files are rewritten from it."""
    weights = task.state_dict()
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise FloatingPointError(f"the weights are no longer finite; {run} keeps its last good checkpoint")
    write_metrics(run, progress)
    write_atomically(run / WEIGHTS_FILE, weights_to_bytes(task, progress.finished))
    state = io.BytesIO()
    torch.save({"progress": vars(progress), "weights": weights, "optimizer": optimizer}, state)
    write_atomically(run / STATE_FILE, state.getvalue())


def load_checkpoint(run: Path, task: Task) -> tuple[Progress, dict[str, Any]]:
    """Put the saved weights into `task`; return the progress and the optimiser's state."""
    try:
        state = torch.load(run / STATE_FILE, map_location="cpu", weights_only=True)
        task.load_state_dict(state["weights"])
        return Progress(**state["progress"]), state["optimizer"]
    except (RuntimeError, EOFError, LookupError, pickle.UnpicklingError) as error:
        raise ValueError(f"{run / STATE_FILE} is damaged or belongs to another run") from error


def write_metrics(run: Path, progress: Progress) -> None:
    write_atomically(run / METRICS_FILE, "".join(json.dumps(row) + "\n" for row in progress.history).encode())


def read_samples(run: Path) -> Samples:
    try:
        with np.load(run / SAMPLES_FILE) as arrays:
            return Samples(**arrays)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{run / SAMPLES_FILE} is damaged") from error


@contextmanager
def exclusive(run: Path) -> Iterator[None]:
    """Keep a second trainer out. The lock dies with its process."""
    try:
        lock = FileLock(run / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise ValueError(f"another process is training {run}") from error
    with lock:
        yield
