"""An encoder with a classification head."""

from dataclasses import dataclass
from typing import Literal

import torch.nn.functional as F
from torch import Tensor, nn

from .checks import check_range
from .encoder import Pooling
from .task import E, Task


@dataclass
class HeadConfig:
    """The classification head.

    Args:
        kind: An MLP, or one linear layer.
        pooling: What it reads of a transformer: the CLS token, and the maximum and mean over the patches.
        hidden: Width of the MLP's two hidden layers.
        dropout: Dropout after each hidden layer.
        smoothing: Probability that the target spreads over the wrong classes.
    """

    kind: Literal["mlp", "linear"] = "mlp"
    pooling: Pooling = "cls"
    hidden: int = 256
    dropout: float = 0.5
    smoothing: float = 0.2

    def __post_init__(self) -> None:
        check_range(self, 1, 65536, fields="hidden", group="head")
        check_range(self, 0, 0.99, fields="dropout", group="head")
        check_range(self, 0, 0.49, fields="smoothing", group="head")


def build_head(dim: int, classes: int, config: HeadConfig) -> nn.Module:
    if config.kind == "linear":
        return nn.Linear(dim, classes)
    layers: list[nn.Module] = []
    for inputs in (dim, config.hidden):
        linear = nn.Linear(inputs, config.hidden, bias=False)
        layers += [linear, nn.BatchNorm1d(config.hidden), nn.ReLU(), nn.Dropout(config.dropout)]
    return nn.Sequential(*layers, nn.Linear(config.hidden, classes))


class Classifier(Task[E]):
    """`classes` names the columns of the logits, and `encoder` gives the features under them."""

    def __init__(self, encoder: E, head: nn.Module, classes: list[str], smoothing: float = 0) -> None:
        super().__init__(encoder)
        self.head, self.classes, self.smoothing = head, classes, smoothing
        self.freeze_backbone(False)

    def forward(self, raw: Tensor) -> Tensor:
        """What the encoder takes -> logits (B, classes)."""
        return self.head(self.encoder(raw))

    def classify(self, points: Tensor) -> Tensor:
        """As `forward`, for points that are already preprocessed."""
        return self.head(self.encoder.encode(points))

    def freeze_backbone(self, frozen: bool) -> None:
        """Strategic unfreezing: the head trains either way."""
        self.encoder.freeze(frozen)

    def loss(self, views: list[Tensor], labels: Tensor | None) -> dict[str, Tensor]:
        assert labels is not None
        logits, count = self.classify(views[0]), len(self.classes)
        # torch spreads its smoothing over all classes, the paper over the wrong ones only.
        loss = F.cross_entropy(logits, labels, label_smoothing=self.smoothing * count / (count - 1))
        return {"loss": loss, "accuracy": (logits.argmax(1) == labels).float().mean()}
