"""A class for each point, of whole objects or of scenes."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import pointops

from ...data import AugmentConfig, Batch, Clouds, SceneConfig, augment
from ...data.batch import NO_LABEL, present
from ...data.checks import bounded, check_bounds, plain
from ..description import Description
from ..encoder import Encoder, build_encoder
from ..preprocess import Draw
from ..registry import register
from ..task import B, Head
from .classification import finite
from .point_head import PointHead
from .probes import LinearProbe, NeighborProbe, Probe
from .scores import overlaps, ratio_interval

log = logging.getLogger(__name__)

QUERIES_AT_ONCE = 8192
PROBE_POINTS = 50_000  # a linear probe is fitted to so many labelled points
BANK_POINTS = 8192  # and so many vote in a nearest-neighbour probe
Report = Callable[[int], object]  # hears how many more points have been labelled
Answer = Callable[[Tensor], Tensor]  # preprocessed points (B, Q, 3 + C) -> logits (B, Q, classes)


@dataclass
class SegmentConfig:
    """The segmentation head.

    Args:
        hidden: Its width.
        context: Points of an object in which the head looks for each point's neighbours. A crop of a scene
            has `scenes.points`.
        queries: Labelled points of each input that a training step scores.
        balance: A point is drawn for that as often as its class's size to the power of minus this.
    """

    hidden: int = bounded(128, 8, 8192)
    context: int = bounded(2048, 16, 65536)
    queries: int = bounded(256, 2, 65536)
    balance: float = bounded(0.0, 0, 1)

    def __post_init__(self) -> None:
        check_bounds(self, "segment")


@register("segmenter")
class Segmenter(Head[B]):
    """An encoder under a head that labels every point.

    Attributes:
        classes: The user's own codes as text, in the order of the logits; `codes` has them as numbers.
        categories: For shapes of several kinds, the classes that are parts of each.
    """

    options: ClassVar = {"segment": SegmentConfig}
    defaults: ClassVar = {"data_options.mesh_points": 0}
    per_point, headline = True, "miou"
    logged = ("accuracy", "miou", "instance_miou")
    capturable = True
    codes: Tensor
    weights: Tensor
    allowed: Tensor  # (categories + 1, classes); the last row serves shapes of no known category

    def __init__(self, encoder: Encoder[B], description: Description) -> None:
        super().__init__(encoder, description.classes or [])
        self.config = config = description.group("segment", SegmentConfig)
        scenes = description.group("scenes", SceneConfig)
        self.scene, self.context = bool(scenes.cut), scenes.points if scenes.cut else config.context
        self.categories = description.measured.categories
        counts = torch.tensor(description.measured.point_counts).clamp(min=1)
        allowed = [
            [name in parts for name in self.classes] for parts in (*self.categories.values(), self.classes)
        ]
        buffers = {
            "codes": torch.tensor([int(name) for name in self.classes]),
            "weights": (counts.max() / counts) ** config.balance,
            "allowed": torch.tensor(allowed),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)
        self.head = self.make_head(description)

    @classmethod
    def build(cls, description: Description) -> "Segmenter":
        return cls(build_encoder(description, cls.pooling), description)

    def make_head(self, description: Description) -> nn.Module:
        backbone = self.encoder.backbone
        return PointHead(backbone.width, backbone.channels, len(self.classes), self.config.hidden, self.scene)

    def read_input(self, points: Tensor, context: Batch) -> Answer:
        """Look at the backbone's points of some inputs once, to then answer for any points of theirs."""
        positions, features, _ = self.encoder.backbone(points)
        return partial(self.head, positions, features, context.joined())

    @classmethod
    def usable(cls, clouds: Clouds, name: str) -> Clouds:
        labelled = clouds.point_counts()[1].any(1)
        if not labelled.any():
            raise ValueError(f"{name} has no point with a label that is not ignored; see --point_labels")
        if not labelled.all():
            log.warning("Leaving out %d of %d clouds, which have no labels", (~labelled).sum(), len(clouds))
        return clouds.subset(np.flatnonzero(labelled))

    @classmethod
    def survey(cls, description: Description, available: Clouds, train: Clouds) -> None:
        """Samples' own classes are categories of shapes if no part belongs to two of them."""
        codes, counts = available.point_counts()
        if len(codes) < 2:
            raise ValueError(f"every labelled point has the label {codes[0]}; finetune needs two classes")
        description.classes = classes = [str(code) for code in codes]
        trained = np.isin(available.where, train.where)
        description.measured.point_counts = counts[trained].sum(0).tolist()
        if available.labels is None or available.classes is None or (available.labels < 0).any():
            return
        parts = {
            available.classes[label]: np.flatnonzero(counts[available.labels == label].any(0))
            for label in np.unique(available.labels)
        }
        if sum(map(len, parts.values())) == len(classes) and not description.options["scenes"]["cut"]:
            description.measured.categories = {name: [classes[i] for i in own] for name, own in parts.items()}

    def forward(self, raw: Any, categories: list[str] | None = None) -> Tensor:
        """What the encoder takes -> logits (B, N, classes), which are zero for absent points.

        With each shape's category, only that category's parts can win.
        """
        return self.encoder.cutting.map_points(self._logits, self._read(raw, categories))

    def label(self, raw: Any, categories: list[str] | None = None) -> Tensor:
        """(B, N): each point's code, or -1 for an absent one. It takes far less memory than the logits."""
        return self.codes_of(self._read(raw, categories))

    def logits_at(self, raw: Any, queries: Any, categories: Tensor | None = None) -> Tensor:
        """(B, Q, classes) for any points of inputs that are already cut. Categories are numbers here."""
        read = self.encoder.preprocess.read
        return self._logits(replace(read(raw), labels=categories), read(queries))

    @torch.no_grad()
    def codes_of(
        self,
        samples: Batch,
        votes: int = 1,
        changes: AugmentConfig | None = None,
        report: Report | None = None,
    ) -> Tensor:
        def best(inputs: Batch, queries: Batch) -> Tensor:
            if report:
                report(int(present(queries.points).sum()))
            if votes == 1:
                logits = self._logits(inputs, queries)
            else:
                logits = torch.stack([self._logits(inputs, queries, changes) for _ in range(votes)]).mean(0)
            return self.codes[finite(logits).argmax(2, keepdim=True)]

        codes = self.encoder.cutting.map_points(best, samples)[..., 0]
        return codes.masked_fill_(~present(samples.points), NO_LABEL)

    def prepare(self, raw: Batch) -> Batch:
        return self.encoder.preprocess.prepare(raw, "training", self.context)[0]

    def loss(self, views: list[Batch]) -> dict[str, Tensor]:
        context = views[0]
        queries, targets = self._draw_queries(context, self.config.queries)
        logits = self.read_input(self._backbone_points(context, random=True), context)(queries).float()
        loss = F.cross_entropy(
            logits.flatten(0, 1), targets.flatten(), ignore_index=NO_LABEL, reduction="sum"
        )
        scored = (targets >= 0).sum().clamp(min=1)  # a batch may have no labelled point at all
        return {"loss": loss / scored, "accuracy": (logits.argmax(2) == targets).sum() / scored}

    def settings(self) -> dict[str, Any]:
        return {"segment": plain(self.config)}

    def aligned(self, clouds: Clouds) -> Clouds:
        return clouds.numbered_as(list(self.categories))

    @torch.no_grad()
    def predictions(
        self, samples: Batch, probabilities: bool, report: Report | None = None
    ) -> list[dict[str, Any]]:
        answers: list[dict[str, Any]] = [
            {"labels": codes.numpy()} for codes in self.codes_of(samples, report=report).cpu()
        ]
        if probabilities:
            shares = self.encoder.cutting.map_points(self._logits, samples).softmax(2).cpu().numpy()
            for answer, own in zip(answers, shares, strict=True):
                answer["probabilities"] = dict(zip(self.classes, own.T, strict=True))
        return answers

    def judge(self, samples: Batch, votes: int, changes: AugmentConfig) -> list[np.ndarray]:
        """For each sample, (3, K): true codes, predicted codes, and how often each pair occurs."""
        assert samples.point_labels is not None
        tables, span = [], int(self.codes.max()) + 1
        for true, predicted in zip(samples.point_labels, self.codes_of(samples, votes, changes), strict=True):
            pairs, counts = np.unique((true * span + predicted)[true >= 0].cpu().numpy(), return_counts=True)
            tables.append(np.stack([pairs // span, pairs % span, counts]))
        return tables

    def metrics(self, judgements: list[np.ndarray], clouds: Clouds) -> dict[str, Any]:
        """A class counts in the mean if a point has it or was given it, even one that the run never saw."""
        codes = np.union1d(self.codes.cpu().numpy(), np.concatenate([table[0] for table in judgements]))
        counts = np.zeros((len(judgements), len(codes), 3), np.int64)  # hits, true points, predicted points
        for own, (true, predicted, points) in zip(counts, judgements, strict=True):
            np.add.at(own[:, 0], codes.searchsorted(true), points * (true == predicted))
            np.add.at(own[:, 1], codes.searchsorted(true), points)
            np.add.at(own[:, 2], codes.searchsorted(predicted), points)
        total, names = counts.sum(0), clouds.point_classes or {}
        per_class = {
            str(code): {"iou": float(iou), "accuracy": hits / true if true else None, "points": true}
            | ({"name": names[code]} if code in names else {})
            for code, iou, (hits, true, _) in zip(
                codes.tolist(), overlaps(total), total.tolist(), strict=True
            )
            if not np.isnan(iou)
        }
        hits, points = counts[..., 0].sum(1), counts[..., 1].sum(1)
        scores = {
            "accuracy": float(hits.sum() / points.sum()),
            "miou": float(np.nanmean(overlaps(total))),
            "count": len(judgements),
            "points": int(points.sum()),
            "interval": ratio_interval(hits, points),
            "per_class": per_class,
        }
        return scores | self._shape_metrics(overlaps(counts), codes, clouds.labels)

    def _shape_metrics(
        self, ious: np.ndarray, codes: np.ndarray, labels: np.ndarray | None
    ) -> dict[str, Any]:
        """A shape's mIoU is over its category's parts; one that it neither has nor is given scores 1."""
        if not self.categories or labels is None or (labels < 0).any():
            return {}
        parts = np.array([np.isin(codes, np.array(own, np.int64)) for own in self.categories.values()])[
            labels
        ]
        shapes = (np.nan_to_num(ious, nan=1) * parts).sum(1) / parts.sum(1)
        per_category = {
            name: {
                "instance_miou": float(shapes[labels == label].mean()),
                "count": int((labels == label).sum()),
            }
            for label, name in enumerate(self.categories)
            if label in labels
        }
        return {"instance_miou": float(shapes.mean()), "per_category": per_category}

    def _read(self, raw: Any, categories: list[str] | None) -> Batch:
        batch = self.encoder.read(raw)
        if categories is None:
            return replace(batch, labels=None)
        if len(categories) != len(batch) or not set(categories) <= set(self.categories):
            raise ValueError(f"expected one of the categories {list(self.categories)} for each cloud")
        numbers = [list(self.categories).index(name) for name in categories]
        return replace(batch, labels=torch.tensor(numbers, device=batch.points.device))

    def _backbone_points(self, context: Batch, random: bool) -> Tensor:
        preprocess = self.encoder.preprocess
        rows = preprocess.choose(
            present(context.points), preprocess.config.num_points, random=random, repeat=True
        )
        return context.take(rows).joined()

    def _draw_queries(self, context: Batch, count: int) -> tuple[Tensor, Tensor]:
        """Random labelled points (B, count, 3 + C) and their classes' numbers; NO_LABEL if none has one."""
        codes = context.point_labels
        assert codes is not None
        numbers = torch.searchsorted(self.codes, codes.contiguous()).masked_fill(codes < 0, NO_LABEL)
        chances = (self.weights[numbers] * (codes >= 0)).cumsum(1)
        lots = torch.rand(codes.shape[0], count, device=codes.device) * chances[:, -1:]
        rows = torch.searchsorted(chances, lots, right=True).clamp(max=codes.shape[1] - 1)
        return pointops.gather(context.joined(), rows).nan_to_num(), numbers.gather(1, rows)

    def _logits(self, inputs: Batch, queries: Batch, changes: AugmentConfig | None = None) -> Tensor:
        preprocess = self.encoder.preprocess
        draw: Draw = "vote" if changes else "training" if self.training else "fixed"
        context, placement = preprocess.prepare(replace(inputs, point_labels=None), draw, self.context)
        queries = preprocess.normalize(replace(queries, point_labels=None), placement)
        if changes:
            context, queries = _augment_together(context, queries, changes)
        answer = self.read_input(self._backbone_points(context, random=draw != "fixed"), context)
        kept = present(queries.points)[..., None]
        points = queries.joined().masked_fill(~kept, 0)
        if torch.compiler.is_compiling() or self.training:
            logits = answer(points)
        else:
            logits = torch.cat(
                [answer(some) for some in points.split(max(1, QUERIES_AT_ONCE // len(points)), 1)], 1
            )
        if self.categories and inputs.labels is not None:
            logits = logits.masked_fill(~self.allowed[inputs.labels][:, None], -1e4)
        return logits.masked_fill(~kept, 0)


def _augment_together(first: Batch, second: Batch, changes: AugmentConfig) -> tuple[Batch, Batch]:
    channels = {
        name: torch.cat([values, second.channels[name]], 1) for name, values in first.channels.items()
    }
    both = augment(
        replace(first, points=torch.cat([first.points, second.points], 1), channels=channels), changes
    )
    size = first.points.shape[1]
    return both.map_points(lambda values: values[:, :size]), both.map_points(lambda values: values[:, size:])


class SegmentingProbe(Segmenter[B]):
    """A head that is fitted to the encoder's `point_features`."""

    steps = False
    points: ClassVar[int]
    head: Probe

    def read_input(self, points: Tensor, context: Batch) -> Answer:
        features = self._features(points)
        return lambda queries: self.head(features(queries).flatten(0, 1)).unflatten(0, queries.shape[:2])

    def _features(self, points: Tensor) -> Answer:
        tokens = self.encoder.backbone(points)
        return lambda queries: self.encoder.backbone.spread(tokens, queries[..., :3])

    def solve(self, batches: Iterable[Batch]) -> None:
        """Each point draws a lot, and those with the lowest stay, so memory does not grow with the data."""
        kept: list[Tensor] = []
        with torch.no_grad():
            for batch in batches:
                context = self.prepare(batch)
                queries, targets = self._draw_queries(context, self.context)
                features = self._features(self._backbone_points(context, random=True))(queries)[targets >= 0]
                new = [torch.rand(len(features), device=features.device), features, targets[targets >= 0]]
                kept = [torch.cat(pair) for pair in zip(kept, new, strict=True)] if kept else new
                lowest = kept[0].argsort()[: self.points]
                kept = [column[lowest] for column in kept]
        _, features, targets = kept
        rows = torch.arange(self.points, device=features.device) % len(targets)
        self.head.fit(finite(features[rows]), targets[rows])


@register("linear_segmenter")
class LinearSegmenter(SegmentingProbe[B]):
    points = PROBE_POINTS

    def make_head(self, description: Description) -> nn.Module:
        return LinearProbe(
            self.encoder.backbone.width, len(self.classes), description.options["linear_penalty"]
        )


@register("knn_segmenter")
class NeighborSegmenter(SegmentingProbe[B]):
    points = BANK_POINTS

    def make_head(self, description: Description) -> nn.Module:
        return NeighborProbe(
            self.encoder.backbone.width, len(self.classes), description.options["knn"], self.points
        )
