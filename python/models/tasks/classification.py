"""A class for each cloud or video."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...data import AugmentConfig, Batch, Clouds, augment
from ...data.checks import bounded, check_bounds, plain
from ..backbones.backbone import Pooling
from ..description import Description
from ..encoder import Encoder, build_encoder
from ..registry import register
from ..task import B, Head
from .probes import LinearProbe, NeighborProbe, Probe
from .scores import proportion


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
    hidden: int = bounded(256, 1, 65536)
    dropout: float = bounded(0.5, 0, 0.99)
    smoothing: float = bounded(0.2, 0, 0.49)

    def __post_init__(self) -> None:
        check_bounds(self, "head")


def build_head(dim: int, classes: int, config: HeadConfig) -> nn.Module:
    if config.kind == "linear":
        return nn.Linear(dim, classes)
    layers: list[nn.Module] = []
    for inputs in (dim, config.hidden):
        linear = nn.Linear(inputs, config.hidden, bias=False)
        layers += [linear, nn.BatchNorm1d(config.hidden), nn.ReLU(), nn.Dropout(config.dropout)]
    return nn.Sequential(*layers, nn.Linear(config.hidden, classes))


@register("classifier")
class Classifier(Head[B]):
    """An encoder under a head. `head` is its options, or a layer of the caller's own."""

    options: ClassVar = {"head": HeadConfig}
    capturable = True

    def __init__(self, encoder: Encoder[B], head: HeadConfig | nn.Module, classes: list[str]) -> None:
        super().__init__(encoder, classes)
        self.config = head if isinstance(head, HeadConfig) else HeadConfig(smoothing=0)
        self.head = build_head(encoder.dim, len(classes), head) if isinstance(head, HeadConfig) else head

    @classmethod
    def build(cls, description: Description) -> "Classifier":
        config, classes = description.group("head", HeadConfig), description.classes or []
        encoder = build_encoder(description, config.pooling)
        return cls(encoder, cls.head_for(description, encoder.dim, len(classes)), classes)

    @classmethod
    def head_for(cls, description: Description, dim: int, classes: int) -> HeadConfig | nn.Module:
        return description.group("head", HeadConfig)

    @classmethod
    def usable(cls, clouds: Clouds, name: str) -> Clouds:
        clouds = clouds.labelled()
        if clouds.labels is None or not len(clouds):
            raise ValueError(
                f"{name} has no labels: give class folders, --labels FILE.csv or --point_labels FIELD"
            )
        return clouds

    @classmethod
    def survey(cls, description: Description, available: Clouds, train: Clouds) -> None:
        if len(np.unique(np.asarray(available.labels))) < 2:
            raise ValueError("the training data has one class; finetune needs two")
        description.classes = available.classes

    def forward(self, raw: Any) -> Tensor:
        """What the encoder takes -> logits (B, classes), whose softmax is the mean over a sample's inputs."""
        return self.logits(self.encoder.read(raw))

    def classify(self, points: Tensor) -> Tensor:
        """Logits for inputs that are already cut and preprocessed."""
        return self.head(self.encoder.encode(points))

    def logits(self, samples: Batch, votes: int = 1, changes: AugmentConfig | None = None) -> Tensor:
        """With several votes, an input's logits are the mean over so many changed draws of its points."""
        preprocess = self.encoder.preprocess

        def of_inputs(inputs: Batch) -> Tensor:
            if votes == 1 or changes is None:
                return self.classify(preprocess(inputs))
            draws = (augment(preprocess.prepare(inputs, "vote")[0], changes) for _ in range(votes))
            return torch.stack([self.classify(draw.joined()) for draw in draws]).mean(0)

        logits, shares = self.encoder.cutting.map(of_inputs, samples)
        level, shares = logits.logsumexp(2, keepdim=True), shares[..., None]
        return (logits - level + shares.log()).logsumexp(1) + (level * shares).sum(1)

    def loss(self, views: list[Batch]) -> dict[str, Tensor]:
        logits, labels, count = self.classify(views[0].joined()), views[0].labels, len(self.classes)
        assert labels is not None
        # torch spreads its smoothing over all classes, the paper over the wrong ones only.
        loss = F.cross_entropy(logits, labels, label_smoothing=self.config.smoothing * count / (count - 1))
        return {"loss": loss, "accuracy": (logits.argmax(1) == labels).float().mean()}

    def settings(self) -> dict[str, Any]:
        kind: Literal["mlp", "linear"] = "linear" if isinstance(self.head, nn.Linear) else "mlp"
        return {"head": plain(replace(self.config, kind=kind, pooling=self.encoder.pooling))}

    def aligned(self, clouds: Clouds) -> Clouds:
        names = [(clouds.classes or [])[label] for label in np.unique(np.asarray(clouds.labels))]
        if unknown := sorted(set(names) - set(self.classes), key=names.index):
            raise ValueError(
                f"the run does not know {len(unknown)} of the data's classes, such as {unknown[:5]}"
            )
        return clouds.numbered_as(self.classes)

    def predictions(self, samples: Batch, probabilities: bool) -> list[dict[str, Any]]:
        answers = []
        for row in finite(self.logits(samples)).softmax(1).cpu():
            answers.append({"label": self.classes[row.argmax()], "probability": row.max().item()})
            if probabilities:
                answers[-1]["probabilities"] = dict(zip(self.classes, row.tolist(), strict=True))
        return answers

    def judge(self, samples: Batch, votes: int, changes: AugmentConfig) -> list[bool]:
        assert samples.labels is not None
        return (finite(self.logits(samples, votes, changes)).argmax(1) == samples.labels).tolist()

    def metrics(self, judgements: list[bool], clouds: Clouds) -> dict[str, Any]:
        labels = np.asarray(clouds.labels)
        hits, sizes = np.bincount(labels, judgements), np.bincount(labels)
        per_class = {
            self.classes[label]: proportion(float(hits[label] / sizes[label]), int(sizes[label]))
            for label in np.flatnonzero(sizes)
        }
        return proportion(float(hits.sum() / len(labels)), len(labels)) | {
            "mean_class_accuracy": float(np.mean([entry["accuracy"] for entry in per_class.values()])),
            "per_class": per_class,
        }


def finite(results: Tensor) -> Tensor:
    if not results.isfinite().all():
        raise FloatingPointError("the model's output is not finite")
    return results


class ClassifyingProbe(Classifier[B]):
    """A head that is fitted to fixed features."""

    defaults: ClassVar = {"head.pooling": "cls+max+mean"}
    steps = False
    head: Probe

    def solve(self, batches: Iterable[Batch]) -> None:
        features, labels = [], []
        with torch.no_grad():
            for batch in batches:
                assert batch.labels is not None
                features.append(finite(self.encoder.encode(self.encoder.preprocess(batch))))
                labels.append(batch.labels)
        self.head.fit(torch.cat(features), torch.cat(labels))


@register("linear")
class LinearClassifier(ClassifyingProbe[B]):
    @classmethod
    def head_for(cls, description: Description, dim: int, classes: int) -> nn.Module:
        return LinearProbe(dim, classes, description.options["linear_penalty"])


@register("knn")
class NeighborClassifier(ClassifyingProbe[B]):
    @classmethod
    def head_for(cls, description: Description, dim: int, classes: int) -> nn.Module:
        return NeighborProbe(dim, classes, description.options["knn"], description.samples)
