"""Devices, processes and precision, through Lightning Fabric."""

import ctypes
import logging
import os
import platform
import sys
import time
from typing import Any

import numpy as np
import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins import MixedPrecision
from lightning_fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from tqdm import tqdm

from .config import EngineConfig


class Engine:
    """This process's part in a command. Under torchrun or srun it joins the other processes."""

    def __init__(self, config: EngineConfig) -> None:
        self.started = time.monotonic()
        self.config = config
        accelerator = config.accelerator
        if accelerator == "auto":
            accelerator = "cuda" if torch.cuda.is_available() else "cpu"
        if accelerator == "cuda" and not torch.cuda.is_available():
            raise ValueError("accelerator is cuda, but torch sees no GPU")
        self.precision = _fastest_precision(accelerator) if config.precision == "auto" else config.precision
        if accelerator == "cpu" and (config.cuda_graphs or self.precision == "fp16"):
            raise ValueError(f"{'cuda_graphs' if config.cuda_graphs else 'precision fp16'} needs a GPU")

        environment, devices, nodes = _launcher()
        plugins: list[Any] = [environment]
        if self.precision != "fp32":
            plugins.append(
                _MixedPrecision("bf16-mixed" if self.precision == "bf16" else "16-mixed", accelerator)
            )
        logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
        strategy = "ddp" if devices * nodes > 1 else "auto"
        self.fabric = Fabric(
            accelerator=accelerator, strategy=strategy, devices=devices, num_nodes=nodes, plugins=plugins
        )
        self.fabric.launch()
        self.device, self.rank = self.fabric.device, self.fabric.global_rank
        self.processes = self.fabric.world_size
        if accelerator == "cpu":
            _keep_freed_memory()

    def say(self, message: str) -> None:
        if self.rank == 0:
            tqdm.write(message, file=sys.stderr)

    def progress(self, **options: Any) -> tqdm:
        """A bar that shows on a terminal, in the first process."""
        return tqdm(disable=self.rank > 0 or None, leave=False, dynamic_ncols=True, **options)

    def total(self, tensor: torch.Tensor) -> torch.Tensor:
        """The sum over the processes."""
        return torch.as_tensor(self.fabric.all_reduce(tensor, reduce_op="sum"))


def seed_torch(*numbers: int) -> None:
    """Make torch's next draws a function of these numbers, so that no generator state needs saving."""
    torch.manual_seed(int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0]))


class _MixedPrecision(MixedPrecision):
    def convert_input(self, data: Any) -> Any:
        """Fabric would round the inputs to 16 bits. Coordinates must stay exact."""
        return data


def _launcher() -> tuple[ClusterEnvironment, int, int]:
    """Who started this process, with how many processes per node, on how many nodes."""
    if TorchElasticEnvironment.detect():
        per_node = int(os.environ["LOCAL_WORLD_SIZE"])
        return TorchElasticEnvironment(), per_node, int(os.environ["WORLD_SIZE"]) // per_node
    tasks = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))  # set by srun, not in the script around it
    if tasks > 1:
        if "SLURM_NTASKS_PER_NODE" not in os.environ:
            raise ValueError("start several SLURM tasks with --ntasks-per-node, not --ntasks")
        per_node = int(os.environ["SLURM_NTASKS_PER_NODE"])
        return SLURMEnvironment(), per_node, tasks // per_node
    return LightningEnvironment(), 1, 1


def _fastest_precision(accelerator: str) -> str:
    """bf16 where it has instructions of its own; emulated, it is slower than fp32."""
    if accelerator == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel when freed, so each step would fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
