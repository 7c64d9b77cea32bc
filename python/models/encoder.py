"""Raw samples in, features out."""

from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from ..data import Batch, ClipConfig, DataConfig, SceneConfig
from ..data.clouds import Crops, Whole
from ..data.dataset import turn
from ..data.inputs import Cutting
from ..data.scenes import Columns
from ..data.video.clips import Clips
from .backbones.backbone import Backbone, Pooling, Tokens
from .description import Description
from .placement import Placement
from .preprocess import ClipPreprocess, Preprocess, PreprocessConfig
from .registry import lookup

B = TypeVar("B", bound=Backbone)
SIZE_MARGIN = 5  # beyond this factor outside the training sizes, data is taken to be in another unit


class Origin(NamedTuple):
    """The run that a model was loaded from."""

    path: Path
    description: Description


class Encoder(nn.Module, Generic[B]):
    """A backbone, with the way that samples are cut and prepared for it.

    Raw samples are a tensor or array (B, N, 3 + C) of clouds or (B, T, N, 3 + C) of whole videos, padded
    with NaN if ragged, or a list of clouds. The C columns are the run's `channels`.

    Attributes:
        dim: The length of a sample's feature vector.
        sizes: The range of the training samples' sizes, if the model depends on the unit of length.
    """

    def __init__(
        self,
        backbone: B,
        preprocess: Preprocess,
        pooling: Pooling = "max+mean",
        cutting: Cutting | None = None,
    ) -> None:
        super().__init__()
        self.preprocess, self.backbone, self.pooling = preprocess, backbone, pooling
        self.cutting, self.dim = cutting or Whole(), backbone.pooled_width(pooling)
        self.sizes: list[float] | None = None
        self.origin: Origin | None = None
        backbone.check_size(self.cutting.frames, preprocess.config.num_points)

    @property
    def channels(self) -> list[str]:
        return list(self.preprocess.widths)

    @property
    def uses_cls(self) -> bool:
        return "cls" in self.backbone.parts(self.pooling)

    def forward(self, raw: Any) -> Tensor:
        """(B, dim). A video's features are the mean over its clips, and a scene's over its crops."""
        return self.features(self.read(raw))

    def tokens(self, raw: Any) -> Tokens:
        """The backbone's tokens, at positions in the input's own coordinates.

        Each sample is taken as one input: a cloud, a clip of the run's length, or a crop of a scene.
        """
        batch = self.read(raw, whole=False)
        prepared, (origin, unit) = self.prepare(batch)
        positions, features, cls = self.backbone(prepared.joined(), self.uses_cls)
        positions = (positions.flatten(1, -2) * unit + origin).view(positions.shape)
        if self.preprocess.up:
            positions = turn(positions, self.preprocess.network_up, self.preprocess.up)
        return Tokens(positions, features, cls)

    def point_features(self, raw: Any) -> Tensor:
        """(B, N, width): a row for every point, which is zero for an absent one. A video is one clip."""

        def spread(inputs: Batch, queries: Batch) -> Tensor:
            prepared, placement = self.prepare(inputs)
            tokens = self.backbone(prepared.joined(), self.uses_cls)
            return self.backbone.spread(tokens, self.preprocess.normalize(queries, placement).points)

        return self.cutting.map_points(spread, self.read(raw, whole=self.cutting.frames == 1))

    def encode(self, points: Tensor) -> Tensor:
        """(B, dim) for inputs that are already cut and preprocessed."""
        return self.backbone.forward_pooled(points, self.pooling)

    def features(self, samples: Batch) -> Tensor:
        features, shares = self.cutting.map(lambda inputs: self.encode(self.preprocess(inputs)), samples)
        return (features * shares[..., None]).sum(1)

    def prepare(self, inputs: Batch) -> tuple[Batch, Placement]:
        return self.preprocess.prepare(inputs, "training" if self.training else "fixed")

    def read(self, raw: Any, whole: bool = True) -> Batch:
        """Raw samples, or else single inputs, checked."""
        batch = self.preprocess.read(raw)
        if not whole and batch.points.ndim == 4 and batch.points.shape[1] != self.cutting.frames:
            raise ValueError(f"expected clips of {self.cutting.frames} frames, got {batch.points.shape[1]}")
        if whole and self.sizes and not torch.compiler.is_compiling():
            self.check_unit(self.measure(batch), "multiply its coordinates by the factor between the units")
        return batch

    @torch.no_grad()
    def measure(self, samples: Batch) -> Tensor:
        """(B,): each sample's size."""
        return self.cutting.sizes(self.preprocess.radius, samples)

    def check_unit(self, sizes: Tensor, remedy: str) -> None:
        """A model that keeps size gives answers without meaning in another unit, so it refuses to."""
        low, high = self.sizes or (0, torch.inf)
        if odd := sizes[(sizes < low / SIZE_MARGIN) | (sizes > high * SIZE_MARGIN)].tolist():
            raise ValueError(
                f"this model depends on the unit of length: it knows {self.cutting.noun} of radius "
                f"{low:.3g} to {high:.3g}, and this data's is {odd[0]:.3g}. "
                f"If it is in another unit, {remedy}"
            )

    def freeze(self, frozen: bool) -> None:
        """Choose whether the backbone trains under a head. A CLS token that is used trains either way."""
        self.backbone.set_trainable(weights=not frozen, cls=self.uses_cls)


def cutting_for(description: Description) -> Cutting:
    if description.video:
        return Clips(description.group("clips", ClipConfig))
    if (scenes := description.group("scenes", SceneConfig)).cut:
        return Columns(scenes)
    reading = description.group("data_options", DataConfig)
    return Crops(reading.crop_points, reading.crops_per_cloud) if reading.crop_points else Whole()


def preprocess_for(description: Description) -> Preprocess:
    config, channels = description.group("preprocess", PreprocessConfig), description.measured.channels
    reading, scenes = description.group("data_options", DataConfig), description.group("scenes", SceneConfig)
    network_up = "z" if scenes.cut else description.measured.up or reading.up or "z"
    up = None if reading.up == network_up else reading.up
    if description.video:
        frame_points = reading.frame_points if reading.frame_sampling == "spread" else None
        return ClipPreprocess(config, channels, frame_points, up, network_up)
    return Preprocess(config, channels, scenes.radius if scenes.cut else None, up, network_up)


def build_encoder(description: Description, pooling: Pooling) -> Encoder:
    kind, preprocess = lookup(description.backbone, "backbone"), preprocess_for(description)
    (config,) = (description.group(*group) for group in kind.options.items())
    encoder = Encoder(
        kind(config, sum(preprocess.widths.values())), preprocess, pooling, cutting_for(description)
    )
    encoder.sizes = description.measured.sizes
    return encoder
