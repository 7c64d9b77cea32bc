"""What the training loop needs from a model."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from torch import Tensor, nn

from .encoder import BaseEncoder

E = TypeVar("E", bound=BaseEncoder)


class Task(nn.Module, ABC, Generic[E]):
    """An encoder and an objective. `views` is how many augmented copies of each batch `loss` takes."""

    views = 1

    def __init__(self, encoder: E) -> None:
        super().__init__()
        self.encoder = encoder

    @abstractmethod
    def loss(self, views: list[Tensor], labels: Tensor | None) -> dict[str, Tensor]:
        """The scalar "loss", other scalars to log, and any per-sample tensors that `after_step` needs."""

    def after_step(self, samples: dict[str, Tensor]) -> None:
        """Called after each optimiser step with the per-sample tensors of the whole batch, of all ranks."""

    def start_from(self, source: "Task") -> None:
        """Take over the backbone of a trained model; a shallower backbone takes its first blocks."""
        weights = source.encoder.backbone.state_dict()
        backbone = self.encoder.backbone
        backbone.load_state_dict({name: weights[name] for name in backbone.state_dict()})
