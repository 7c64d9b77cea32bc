"""One optimiser step: augmentation, forward, backward, update."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ..data import AugmentConfig, Batch, augment
from ..models import Task
from .devices import Devices
from .options import TrainOptions

FLOOR_LR = 1e-6
PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adamw": torch.optim.AdamW,
    "adam": torch.optim.Adam,
    # Unfused, since the fused form cannot take on new parameters when the backbone unfreezes.
    "sgd": lambda groups, lr, fused: torch.optim.SGD(groups, lr, momentum=0.9),
}


def learning_rate(step: int, steps: int, options: TrainOptions) -> float:
    """A linear rise from the floor to the peak, then a cosine back down."""
    floor, rising = min(FLOOR_LR, options.lr), round(options.warmup * steps)
    share = (
        step / rising if step < rising else (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2
    )
    return floor + (options.lr - floor) * share


class _Objective(nn.Module):
    """DDP and torch.compile hook into `forward`, which a head has for its logits."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task

    def forward(self, views: list[Batch]) -> dict[str, Tensor]:
        return self.task.loss(views)


class Stepper:
    def __init__(self, task: Task, options: TrainOptions, changes: AugmentConfig, devices: Devices) -> None:
        self.task, self.options, self.changes, self.devices = (
            task.to(devices.device),
            options,
            changes,
            devices,
        )
        self.dtype = PRECISIONS[options.precision_on(devices.device)]
        # Frozen parameters are listed too: without a gradient they are left alone, decay included.
        matrices = [parameter for parameter in task.parameters() if parameter.ndim > 1]
        vectors = [parameter for parameter in task.parameters() if parameter.ndim <= 1]
        groups: list[dict[str, Any]] = [
            {"params": matrices, "weight_decay": options.weight_decay},
            {"params": vectors, "weight_decay": options.weight_decay if options.decay_all else 0.0},
        ]
        self.optimizer = OPTIMIZERS[options.optimizer](groups, options.lr, fused=self.dtype != torch.float16)
        self.scaler = torch.amp.GradScaler(devices.device.type, enabled=self.dtype == torch.float16)
        self._trainable: list[bool] = []

    def begin_epoch(self) -> None:
        """DDP fixes the set of trained parameters when it wraps a model, so unfreezing wraps it anew."""
        self.task.train()
        trainable = [parameter.requires_grad for parameter in self.task.parameters()]
        if trainable != self._trainable:
            objective: Any = _Objective(self.task)
            if self.devices.processes > 1:
                objective = DistributedDataParallel(objective)
            self._no_sync = getattr(objective, "no_sync", nullcontext)
            if self.options.compile or self.options.cuda_graphs:
                objective = torch.compile(
                    objective, mode="reduce-overhead" if self.options.cuda_graphs else None
                )
            self._trainable, self._objective = trainable, objective

    def views(self, raw: Batch) -> list[Batch]:
        return [augment(self.task.prepare(raw), self.changes) for _ in range(self.task.views)]

    def step(self, raw: Batch, lr: float) -> dict[str, Tensor]:
        """Train on this process's share of a batch; return the scalars to log, still on the device."""
        options, passes, views = self.options, self.options.accumulate, self.views(raw)
        if options.cuda_graphs:
            torch.compiler.cudagraph_mark_step_begin()

        results = defaultdict(list)
        for i in range(passes):
            pieces = [view.chunk(passes)[i] for view in views]
            with self._no_sync() if i < passes - 1 else nullcontext(), self._products():
                with torch.autocast(
                    self.devices.device.type, self.dtype, enabled=self.dtype != torch.float32
                ):
                    outputs = self._objective(pieces)
                for name, value in outputs.items():  # a CUDA graph reuses its outputs' memory
                    results[name].append(value.detach().to(torch.float32, copy=True))
                self.scaler.scale(outputs["loss"].float() / passes).backward()

        if options.clip:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(
                [p for group in self.optimizer.param_groups for p in group["params"]], options.clip
            )
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        self.task.after_step(
            {
                name: self.devices.concatenated(torch.cat(values))
                for name, values in results.items()
                if values[0].ndim
            }
        )
        return {name: torch.stack(values).mean() for name, values in results.items() if not values[0].ndim}

    def state_dict(self) -> dict[str, Any]:
        return {"moments": self.optimizer.state_dict()["state"], "scaler": self.scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state.get("moments"):
            self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["moments"]})
        if state.get("scaler"):
            self.scaler.load_state_dict(state["scaler"])

    @contextmanager
    def _products(self) -> Iterator[None]:
        """Mixed precision leaves the contrastive similarities in float32, which a GPU multiplies far faster
        with TF32's 11 bits. Their sums stay in float32."""
        if self.devices.device.type != "cuda" or self.dtype == torch.float32:
            yield
            return
        # torch 2.9 added the first switch, and refuses to read the second once the first has been set.
        matmul = torch.backends.cuda.matmul
        name, value = (
            ("fp32_precision", "tf32") if hasattr(matmul, "fp32_precision") else ("allow_tf32", True)
        )
        before = getattr(matmul, name)
        setattr(matmul, name, value)
        try:
            yield
        finally:
            setattr(matmul, name, before)
