"""One optimiser step: augmentation, forward, backward, update."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ..data import AugmentConfig, Batch, augment
from ..models import Task
from . import replay
from .devices import Devices
from .options import TrainOptions

FLOOR_LR = 1e-6
PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
Passes = tuple[dict[str, Tensor], list[Tensor | None]]  # the task's outputs, and each parameter's gradient


def learning_rate(step: int, steps: int, options: TrainOptions) -> float:
    """A linear rise from the floor to the peak, then a cosine back down."""
    floor, rising = min(FLOOR_LR, options.lr), round(options.warmup * steps)
    share = (
        step / rising if step < rising else (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2
    )
    return floor + (options.lr - floor) * share


@contextmanager
def tf32_products() -> Iterator[None]:
    """Mixed precision leaves the contrastive similarities in float32, which a GPU multiplies far faster
    with TF32's 11 bits. Their sums stay in float32."""
    # torch 2.9 added `fp32_precision`. If that alone is set, reading `allow_tf32` raises, and torch.compile
    # reads it. Setting `allow_tf32` sets both.
    matmul = torch.backends.cuda.matmul
    before = getattr(matmul, "fp32_precision", None)
    if before == "tf32" or (before is None and matmul.allow_tf32):
        yield
        return
    matmul.allow_tf32 = True
    try:
        yield
    finally:
        matmul.allow_tf32 = False
        if before is not None:
            matmul.fp32_precision = before


class _Objective(nn.Module):
    """DDP and torch.compile hook into `forward`, which a head has for its logits."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task

    def forward(self, views: list[Batch]) -> dict[str, Tensor]:
        return self.task.loss(views)


def _optimizer(task: Task, options: TrainOptions, scaled: bool) -> torch.optim.Optimizer:
    """Fused optimisers skip a step whose `scaled` gradients overflowed, without the host having to look."""
    # Frozen parameters are listed too: without a gradient they are left alone, decay included.
    matrices = [parameter for parameter in task.parameters() if parameter.ndim > 1]
    vectors = [parameter for parameter in task.parameters() if parameter.ndim <= 1]
    groups: list[dict[str, Any]] = [
        {"params": matrices, "weight_decay": options.weight_decay},
        {"params": vectors, "weight_decay": options.weight_decay if options.decay_all else 0.0},
    ]
    if options.optimizer != "sgd":
        kind = torch.optim.AdamW if options.optimizer == "adamw" else torch.optim.Adam
        return kind(groups, options.lr, fused=True)
    if not scaled:
        return torch.optim.SGD(groups, options.lr, momentum=0.9)
    optimizer = torch.optim.SGD(groups, options.lr, momentum=0.9, fused=True)
    # Left to itself, it fails on unfrozen parameters, and keeps uninitialised memory if it skips step one.
    for parameter in task.parameters():
        optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


class Stepper:
    """On one GPU, two graphs are replayed: `views` and `_passes`. Only the first depends on the raw size.

    The update stays outside, so the learning rate and `after_step` are plain Python.
    """

    def __init__(self, task: Task, options: TrainOptions, changes: AugmentConfig, devices: Devices) -> None:
        self.task, self.options, self.changes, self.devices = (
            task.to(devices.device),
            options,
            changes,
            devices,
        )
        self.dtype = PRECISIONS[options.precision_on(devices.device)]
        self.scaler = torch.amp.GradScaler(devices.device.type, enabled=self.dtype == torch.float16)
        self.optimizer = _optimizer(task, options, self.scaler.is_enabled())
        self._parameters = list(task.parameters())
        self._trainable: list[bool] = []

        one_gpu = devices.device.type == replay.GRAPH_DEVICE and devices.processes == 1
        obstacles = " and ".join(replay.not_capturable(task))
        if one_gpu and obstacles and options.cuda_graphs:
            devices.say(f"steps are not replayed as CUDA graphs: {obstacles} must set `capturable = True`")
        self._pads = one_gpu and not obstacles  # even without replay, since padding changes what is drawn
        self._replays = self._pads and options.cuda_graphs

    def begin_epoch(self) -> None:
        """DDP and a graph both fix the set of trained parameters, so unfreezing makes them anew."""
        self.task.train()
        trainable = [parameter.requires_grad for parameter in self._parameters]
        if trainable != self._trainable:
            objective: Any = _Objective(self.task)
            if self.devices.processes > 1:
                objective = DistributedDataParallel(objective)
            self._no_sync = getattr(objective, "no_sync", nullcontext)
            if self.options.compile:
                objective = torch.compile(objective)
            self._trainable, self._objective = trainable, objective
            self._draw = replay.Replay(self.views) if self._replays else self.views
            self._differentiate = replay.Replay(self._passes) if self._replays else self._passes

    def views(self, raw: Batch) -> list[Batch]:
        return [augment(self.task.prepare(raw), self.changes) for _ in range(self.task.views)]

    def step(self, raw: Batch, lr: float) -> dict[str, Tensor]:
        """Train on this process's share of a batch; return the scalars to log, still on the device."""
        outputs, gradients = self._differentiate(*self._draw(replay.padded(raw) if self._pads else raw))
        outputs = {name: value.clone() for name, value in outputs.items()}  # the next replay overwrites them
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            parameter.grad = gradient
        self._update(lr)
        self.task.after_step(
            {name: self.devices.concatenated(value) for name, value in outputs.items() if value.ndim}
        )
        return {name: value for name, value in outputs.items() if not value.ndim}

    def _passes(self, *views: Batch) -> Passes:
        """Forward and backward. The task's scalars are averaged, and its per-sample tensors joined."""
        passes, results = self.options.accumulate, defaultdict(list)
        device, mixed = self.devices.device.type, self.dtype != torch.float32
        for i, pieces in enumerate(zip(*(view.chunk(passes) for view in views), strict=True)):
            torch.clear_autocast_cache()  # under a caller's own autocast, casts of old weights would stay
            with (
                self._no_sync() if i < passes - 1 else nullcontext(),
                tf32_products() if mixed and device == "cuda" else nullcontext(),
            ):
                with torch.autocast(device, self.dtype, enabled=mixed):
                    outputs = self._objective(list(pieces))
                for name, value in outputs.items():
                    results[name].append(value.detach().to(torch.float32, copy=True))
                self.scaler.scale(outputs["loss"].float() / passes).backward()
        joined = {
            name: torch.cat(values) if values[0].ndim else torch.stack(values).mean()
            for name, values in results.items()
        }
        return joined, [parameter.grad for parameter in self._parameters]

    def _update(self, lr: float) -> None:
        groups = self.optimizer.param_groups
        if self.options.clip:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_([p for group in groups for p in group["params"]], self.options.clip)
        for group in groups:
            group["lr"] = lr
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()  # to None, so that a captured backward pass writes and does not add

    def state_dict(self) -> dict[str, Any]:
        return {"moments": self.optimizer.state_dict()["state"], "scaler": self.scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state.get("moments"):
            fresh = self.optimizer.state_dict()
            self.optimizer.load_state_dict(fresh | {"state": fresh["state"] | state["moments"]})
        if state.get("scaler"):
            self.scaler.load_state_dict(state["scaler"])
