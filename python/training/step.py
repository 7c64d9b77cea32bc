"""One optimiser step: augmentation, forward, backward, update."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ..data import augment
from ..models import Task
from .config import TrainConfig
from .engine import Engine

FLOOR_LR = 1e-6
OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adamw": torch.optim.AdamW,
    "adam": torch.optim.Adam,
    # Unfused, since the fused form cannot take on new parameters when the backbone unfreezes.
    "sgd": lambda groups, lr, fused: torch.optim.SGD(groups, lr, momentum=0.9),
}


def learning_rate(step: int, steps: int, config: TrainConfig) -> float:
    """A linear rise from the floor to the peak, then a cosine back down."""
    floor, rising = min(FLOOR_LR, config.lr), round(config.warmup * steps)
    share = (
        step / rising if step < rising else (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2
    )
    return floor + (config.lr - floor) * share


class _Objective(nn.Module):
    """DDP, autocast and torch.compile all hook into `forward`, which a classifier has for its logits."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task

    def forward(self, views: list[Tensor], labels: Tensor | None) -> dict[str, Tensor]:
        return self.task.loss(views, labels)


class Stepper:
    def __init__(self, task: Task, config: TrainConfig, engine: Engine) -> None:
        self.task, self.config, self.engine = task.to(engine.device), config, engine
        # Frozen parameters are listed too: without a gradient they are left alone, decay included.
        matrices = [parameter for parameter in task.parameters() if parameter.ndim > 1]
        vectors = [parameter for parameter in task.parameters() if parameter.ndim <= 1]
        groups: list[dict[str, Any]] = [
            {"params": matrices, "weight_decay": config.weight_decay},
            {"params": vectors, "weight_decay": config.weight_decay * config.decay_all},
        ]
        fused = engine.precision != "fp16"  # Fabric cannot clip scaled gradients for a fused optimiser
        optimizer = OPTIMIZERS[config.optimizer](groups, config.lr, fused=fused)
        self.optimizer: Any = engine.fabric.setup_optimizers(optimizer)
        self._trainable: list[bool] = []

    def begin_epoch(self) -> None:
        """DDP fixes the set of trained parameters when it wraps a model, so unfreezing wraps it anew."""
        self.task.train()
        trainable = [parameter.requires_grad for parameter in self.task.parameters()]
        if trainable != self._trainable:
            objective: Any = _Objective(self.task)
            if self.config.compile or self.config.cuda_graphs:
                objective = torch.compile(
                    objective, mode="reduce-overhead" if self.config.cuda_graphs else None
                )
            self._trainable, self._objective = trainable, self.engine.fabric.setup_module(objective)

    def step(self, raw: Tensor, labels: Tensor | None, lr: float) -> dict[str, Tensor]:
        """Train on this process's share of a batch; return the scalars to log, still on the device."""
        fabric, config, passes = self.engine.fabric, self.config, self.config.accumulate
        preprocess = self.task.encoder.preprocess
        views = [augment(preprocess(raw), config.augment) for _ in range(self.task.views)]
        if config.cuda_graphs:
            torch.compiler.cudagraph_mark_step_begin()

        results = defaultdict(list)
        for i in range(passes):
            pieces = [view.chunk(passes)[i] for view in views]
            with fabric.no_backward_sync(self._objective, enabled=i < passes - 1), self._products():
                outputs = self._objective(pieces, None if labels is None else labels.chunk(passes)[i])
                for name, value in outputs.items():
                    results[name].append(value.detach().clone())  # a CUDA graph reuses its outputs' memory
                fabric.backward(outputs["loss"] / passes)

        if config.clip:
            fabric.clip_gradients(
                self._objective, self.optimizer, max_norm=config.clip, error_if_nonfinite=False
            )
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.task.after_step(
            {name: self._from_all(torch.cat(values)) for name, values in results.items() if values[0].ndim}
        )
        return {name: torch.stack(values).mean() for name, values in results.items() if not values[0].ndim}

    def state_dict(self) -> dict[str, Any]:
        scaler = self.engine.fabric.strategy.precision.state_dict()
        return {"moments": self.optimizer.state_dict()["state"], "scaler": scaler}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state.get("moments"):
            self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["moments"]})
        if state.get("scaler"):
            self.engine.fabric.strategy.precision.load_state_dict(state["scaler"])

    @contextmanager
    def _products(self) -> Iterator[None]:
        """Mixed precision leaves the contrastive similarities in float32, which a GPU multiplies far faster
        with TF32's 11 bits. Their sums stay in float32."""
        before = torch.get_float32_matmul_precision()
        if self.engine.device.type == "cuda" and self.engine.precision != "fp32":
            torch.set_float32_matmul_precision("high")
        try:
            yield
        finally:
            torch.set_float32_matmul_precision(before)

    def _from_all(self, samples: Tensor) -> Tensor:
        return torch.as_tensor(self.engine.fabric.all_gather(samples)).reshape(-1, *samples.shape[1:])
