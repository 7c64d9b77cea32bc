"""Where a command computes. One process that trains nothing needs no Fabric, which is slow to import."""

import ctypes
import os
import platform
import sys
from typing import Any, get_args

import numpy as np
import torch
from tqdm import tqdm

from .config import Accelerator, EngineConfig


class Process:
    """A process on its own. `Engine` adds Fabric, for training and for working with others."""

    rank, processes = 0, 1

    def __init__(self, accelerator: Accelerator) -> None:
        self.device = torch.device("cuda", 0) if _choose(accelerator) == "cuda" else torch.device("cpu")
        if self.device.type == "cpu":
            _keep_freed_memory()

    def say(self, message: str) -> None:
        if self.rank == 0:
            tqdm.write(message, file=sys.stderr)

    def progress(self, **options: Any) -> tqdm:
        """A bar that shows on a terminal, in the first process."""
        return tqdm(disable=self.rank > 0 or None, leave=False, dynamic_ncols=True, **options)

    def total(self, tensor: torch.Tensor) -> torch.Tensor:
        """The sum over the processes."""
        return tensor


def start_process(accelerator: Accelerator) -> Process:
    """Under torchrun or srun it joins the other processes."""
    if launcher_rank() is None:
        return Process(accelerator)
    from .engine import Engine

    return Engine(EngineConfig(accelerator))


def launcher_rank() -> int | None:
    """This process's number, if torchrun started it, or srun among others."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        return int(os.environ["RANK"])
    return int(os.environ["SLURM_PROCID"]) if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1 else None


def _choose(accelerator: Accelerator) -> Accelerator:
    """What `auto` comes to, or the accelerator itself if it is there."""
    if accelerator not in get_args(Accelerator):
        raise ValueError(
            f"accelerator must be one of {', '.join(get_args(Accelerator))}, got {accelerator!r}"
        )
    if accelerator == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if accelerator == "cuda" and not torch.cuda.is_available():
        raise ValueError("accelerator is cuda, but torch sees no GPU")
    return accelerator


def seed_torch(*numbers: int) -> None:
    """Make torch's next draws a function of these numbers, so that no generator state needs saving."""
    torch.manual_seed(int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0]))


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel when freed, so each step would fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
