"""Devices, processes and precision, through Lightning Fabric."""

import logging
import os
import time
from typing import Any

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins import MixedPrecision
from lightning_fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from .config import EngineConfig
from .process import Process


class Engine(Process):
    """This process's part in a command. Under torchrun or srun it joins the other processes."""

    def __init__(self, config: EngineConfig) -> None:
        self.started = time.monotonic()
        self.config = config
        super().__init__(config.accelerator)
        accelerator = self.device.type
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

    def total(self, tensor: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(self.fabric.all_reduce(tensor, reduce_op="sum"))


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
