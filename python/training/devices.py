"""Where a command computes, and how it joins the other processes under torchrun or srun."""

import atexit
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, get_args

import numpy as np
import torch
import torch.distributed as distributed
from torch import Tensor
from tqdm import tqdm

import pointops

from .options import Accelerator

OLDEST_GPU = (7, 5)  # the compute capability that the kernels need


class UnusableGpu(Exception):
    """There is a GPU, but torch or the kernels cannot run on it. Says why in one line."""


class Launch(NamedTuple):
    rank: int
    processes: int
    local_rank: int


def launcher() -> Launch | None:
    """This process's place, if torchrun started it, or srun among others."""
    env = os.environ
    if "TORCHELASTIC_RUN_ID" in env:
        return Launch(int(env["RANK"]), int(env["WORLD_SIZE"]), int(env["LOCAL_RANK"]))
    if (tasks := int(env.get("SLURM_STEP_NUM_TASKS", 1))) > 1:  # set by srun, not in the script around it
        return Launch(int(env["SLURM_PROCID"]), tasks, int(env["SLURM_LOCALID"]))
    return None


class Devices:
    """This process's part in a command."""

    def __init__(self, accelerator: Accelerator) -> None:
        self.started = time.monotonic()
        self.rank, self.processes, local_rank = launcher() or Launch(0, 1, -1)
        try:
            self.device = _choose_device(accelerator, local_rank)
        except UnusableGpu as obstacle:
            if accelerator == "cuda":
                raise ValueError(f"accelerator is cuda, but {obstacle}") from obstacle
            self.device = torch.device("cpu")
            self.say(f"taking the CPU: {obstacle}")
        if self.processes > 1 and not distributed.is_initialized():
            backend = "nccl" if self.device.type == "cuda" else "gloo"
            distributed.init_process_group(
                backend, _meeting_place(), rank=self.rank, world_size=self.processes
            )
            atexit.register(distributed.destroy_process_group)

    def say(self, message: str) -> None:
        if self.rank == 0:
            tqdm.write(message, file=sys.stderr)

    def progress(self, **options: Any) -> tqdm:
        """A bar that shows on a terminal, in the first process."""
        return tqdm(disable=self.rank > 0 or None, leave=False, dynamic_ncols=True, **options)

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Afterwards the caller's random state, current GPU and gradient mode are as they were."""
        gpus = [self.device] if self.device.type == "cuda" else []
        with (
            ExitStack() as stack,
            torch.random.fork_rng(gpus),
            torch.inference_mode(False),
            torch.enable_grad(),
        ):
            for gpu in gpus:
                stack.enter_context(torch.cuda.device(gpu))
            yield

    def seed(self, *numbers: int) -> None:
        """Make torch's next draws a function of these numbers, so that no generator state needs saving."""
        seed = int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0])
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.default_generators[self.device.index].manual_seed(seed)

    def wait(self) -> None:
        """Until all processes are here."""
        self.total(torch.zeros(1, device=self.device)).item()

    def total(self, tensor: Tensor) -> Tensor:
        """The sum over the processes, in place."""
        if self.processes > 1:
            distributed.all_reduce(tensor)
        return tensor

    def concatenated(self, tensor: Tensor) -> Tensor:
        """Every process's rows, the first's first."""
        if self.processes == 1:
            return tensor
        parts = [torch.empty_like(tensor) for _ in range(self.processes)]
        distributed.all_gather(parts, tensor.contiguous())
        return torch.cat(parts)

    def merged(self, results: dict[int, Any]) -> list[Any]:
        """Every process's results, in the order of their keys."""
        parts: list[Any] = [results] * self.processes
        if self.processes > 1:
            distributed.all_gather_object(parts, results)
        merged = {key: value for part in parts for key, value in part.items()}
        return [merged[key] for key in sorted(merged)]


def _choose_device(accelerator: Accelerator, local_rank: int) -> torch.device:
    if accelerator not in get_args(Accelerator):
        raise ValueError(
            f"accelerator must be one of {', '.join(get_args(Accelerator))}, got {accelerator!r}"
        )
    # Unlike is_available(), the count includes a GPU whose driver is too old for torch.
    count = 0 if accelerator == "cpu" else torch.cuda.device_count()
    if count == 0:
        if accelerator == "cuda":
            raise ValueError("accelerator is cuda, but torch sees no GPU")
        return torch.device("cpu")
    try:
        torch.cuda.init()
    except RuntimeError as error:
        raise _unusable(error) from error
    # With --gpus-per-task=1, each process sees only its own.
    gpu = torch.device("cuda", torch.cuda.current_device() if local_rank < 0 else local_rank % count)
    _check_kernels(gpu)
    return gpu


def _check_kernels(gpu: torch.device) -> None:
    if torch.version.hip:
        raise UnusableGpu("pointops has no kernels for ROCm")
    if torch.cuda.get_device_capability(gpu) < OLDEST_GPU:
        raise UnusableGpu("this GPU is too old for pointops, which needs compute capability 7.5")
    try:
        _launch_a_kernel(gpu)
    except RuntimeError as error:
        if "out of memory" in str(error):  # it passes, so days on the CPU would be the wrong answer
            raise
        raise _unusable(error) from error


def _launch_a_kernel(gpu: torch.device) -> None:
    """A build without CUDA, or for a newer driver or another GPU, raises with its remedy."""
    pointops.fps(torch.zeros(2, 3, device=gpu), 2)


def _unusable(error: RuntimeError) -> UnusableGpu:
    """Our own errors name their remedy, and torch's may not."""
    reason = str(error).partition("\n")[0]
    if "pointops" not in reason:
        reason = f"torch cannot use the GPU, and may need a newer driver or another build: {reason}"
    return UnusableGpu(reason)


def _meeting_place() -> str:
    """torchrun names it. Under SLURM it is the step's first node, at a port that follows from the job."""
    env = os.environ
    if "MASTER_ADDR" in env and "MASTER_PORT" in env:
        return "env://"
    first = re.sub(r"\[(\d+)[^\]]*\]", r"\1", env["SLURM_STEP_NODELIST"]).split(",")[0]  # of a[07-09],b1
    port = (
        env.get("MASTER_PORT")
        or 15000 + (int(env["SLURM_JOB_ID"]) + 101 * int(env.get("SLURM_STEP_ID", 0))) % 10000
    )
    return f"tcp://{env.get('MASTER_ADDR', first)}:{port}"
