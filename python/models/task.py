"""What the training loop needs from a model: a pretraining method, or a head."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Generic, TypeVar

from torch import Tensor, nn

from ..data import AugmentConfig, Batch, Clouds
from .backbones.backbone import Backbone, Pooling
from .description import Description
from .encoder import Encoder, build_encoder

B = TypeVar("B", bound=Backbone)


class Task(nn.Module, ABC, Generic[B]):
    """An encoder and an objective. It is built as `Task(encoder, *configs)`, a config for each of `options`.

    Attributes:
        options: Its groups of options, by name. A group passes from a run to a later one whose task has the
            same dataclass under that name, except for values that were fitted to the data.
        defaults: Values for any options, by dotted name, that lie under presets and flags.
        needs: The kind of backbone that it works on.
        pooling: What its encoder gives as features.
        views: How many augmented copies of each batch `loss` takes.
        steps: Whether it is trained step by step; if not, `solve` fits it.
        supervised: Whether it learns from labels, and is scored on them.
        per_point: Whether those are labels of points, and not of whole samples.
        capturable: Whether a CUDA graph may replay `prepare` and `loss`. They must then launch the same
            kernels at every step: no value is read on the host or copied from it, no shape depends on values,
            and no Python state changes. Each class says so itself; it is not inherited.
    """

    role: ClassVar[str]
    options: ClassVar[dict[str, type]] = {}
    defaults: ClassVar[dict[str, Any]] = {}
    needs: ClassVar[Any] = Backbone
    pooling: ClassVar[Pooling] = "max+mean"
    views: int = 1
    steps: ClassVar[bool] = True
    supervised: ClassVar[bool] = False
    per_point: ClassVar[bool] = False
    capturable: ClassVar[bool] = False

    def __init__(self, encoder: Encoder[B]) -> None:
        super().__init__()
        self.encoder = encoder

    @classmethod
    def build(cls, description: Description) -> "Task":
        """The described model, with fresh weights."""
        configs: list[Any] = [description.group(*group) for group in cls.options.items()]
        return cls(build_encoder(description, cls.pooling), *configs)

    @classmethod
    def usable(cls, clouds: Clouds, name: str) -> Clouds:
        """The samples that it can learn from; `name` is what messages call the data."""
        return clouds

    @classmethod
    def renumbered(cls, clouds: Clouds, description: Description) -> Clouds:
        """A run's training data, with its labels numbered as they were when it started."""
        return clouds

    @classmethod
    def survey(cls, description: Description, available: Clouds, train: Clouds) -> None:
        """Note in the description what it needs to know of the data, such as its classes."""

    @classmethod
    def fit_to_data(cls, options: dict[str, Any], inputs: int, steps: int) -> dict[str, Any]:
        """New values, by dotted name, for options that do not suit so many inputs and steps."""
        return {}

    def prepare(self, raw: Batch) -> Batch:
        """A fresh draw of the network's input. The loop augments it and hands it to `loss`."""
        return self.encoder.preprocess.prepare(raw, "training")[0]

    @abstractmethod
    def loss(self, views: list[Batch]) -> dict[str, Tensor]:
        """The scalar "loss", other scalars to log, and any per-sample tensors that `after_step` needs.

        Parameters that get no gradient must have `requires_grad` false, for DDP.
        """

    def after_step(self, samples: dict[str, Tensor]) -> None:
        """Called after each optimiser step with the per-sample tensors of the whole batch, of all ranks."""

    def solve(self, batches: Iterable[Batch]) -> None:
        """Fit a task that has no steps, to all the raw training inputs."""
        raise NotImplementedError

    def start_from(self, source: "Task") -> None:
        """Take over what a trained model has that this one can use."""
        self.encoder.backbone.start_from(source.encoder.backbone)

    def model(self) -> nn.Module:
        """What `load` gives."""
        return self.encoder

    def facts(self) -> list[str]:
        """Settings worth a word when a run starts."""
        return []


class Method(Task[B]):
    """A way of pretraining, without labels."""

    role = "method"


class Head(Task[B]):
    """A supervised task. Called on raw samples, it gives logits, whose columns `classes` names.

    Attributes:
        headline: The key of `metrics` by which runs are compared.
        logged: The keys that are logged for the validation split.
    """

    role, supervised = "head", True
    headline: ClassVar[str] = "accuracy"
    logged: ClassVar[tuple[str, ...]] = ("accuracy",)

    def __init__(self, encoder: Encoder[B], classes: list[str]) -> None:
        super().__init__(encoder)
        self.classes = list(classes)
        encoder.freeze(False)

    @classmethod
    def renumbered(cls, clouds: Clouds, description: Description) -> Clouds:
        return clouds if cls.per_point else clouds.numbered_as(description.classes or [])

    def model(self) -> nn.Module:
        return self

    def settings(self) -> dict[str, Any]:
        """The groups of options that would build this head again, for `save`."""
        return {}

    @abstractmethod
    def aligned(self, clouds: Clouds) -> Clouds:
        """The data with its labels numbered as this model's are."""

    @abstractmethod
    def predictions(self, samples: Batch, probabilities: bool) -> list[dict[str, Any]]:
        """What `predict` says of each sample."""

    @abstractmethod
    def judge(self, samples: Batch, votes: int, changes: AugmentConfig) -> list[Any]:
        """What `metrics` needs to know of the answer for each of these labelled samples."""

    @abstractmethod
    def metrics(self, judgements: list[Any], clouds: Clouds) -> dict[str, Any]:
        """The scores, in JSON types."""
