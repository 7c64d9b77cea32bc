"""The options of each command. The defaults are the recipes of ExpPoint-MAE."""

import os
from dataclasses import dataclass, field
from typing import Literal

from ..data import AugmentConfig, DataConfig
from ..models import (
    ClipConfig,
    DecoderConfig,
    HeadConfig,
    MaskConfig,
    MoCoConfig,
    PointCMPConfig,
    PreprocessConfig,
    PSTNetConfig,
    TransformerConfig,
)
from ..models.checks import check_range

Accelerator = Literal["auto", "cpu", "cuda"]


@dataclass
class EngineConfig:
    """How training is carried out. These options, and no others, may change when a run is resumed.

    Args:
        accelerator: Where to compute; auto takes a GPU if there is one.
        precision: Of the network's matrix products; auto is bf16 where the hardware has it, else fp32.
        accumulate: Split each batch into this many passes, to save memory.
        compile: Compile the network with torch.compile.
        cuda_graphs: Compile it, and replay it as CUDA graphs.
        tensorboard: Also log to RUN/tensorboard.
        time_limit: Save and stop after this many minutes.
        save_every: Seconds between checkpoints.
    """

    accelerator: Accelerator = "auto"
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    accumulate: int = 1
    compile: bool = False
    cuda_graphs: bool = False
    tensorboard: bool = False
    time_limit: float | None = None
    save_every: float = 60

    def __post_init__(self) -> None:
        check_range(self, 1, fields="accumulate")
        check_range(self, 0, fields="time_limit save_every")


@dataclass
class ReadingConfig:
    """What every command that reads data takes."""

    data_options: DataConfig = field(default_factory=DataConfig)

    def __post_init__(self) -> None:
        if self.data_options.labels:  # a run may be resumed from another folder
            self.data_options.labels = os.path.abspath(self.data_options.labels)


@dataclass
class TrainConfig(ReadingConfig, EngineConfig):
    """What pretraining and fine-tuning share.

    Args:
        epochs: Passes over the training data.
        batch_size: Clouds or clips per optimiser step, over all processes together.
        optimizer: AdamW, Adam, or SGD with momentum 0.9.
        lr: Peak learning rate.
        warmup: Share of the steps over which the rate rises; a cosine brings it down again.
        weight_decay: The optimiser's weight decay.
        decay_all: Also decay biases, norms and tokens.
        clip: Largest gradient norm.
        seed: Decides initial weights, batches, augmentation, masks and the labelled fraction.
        validation: Share of each class that is held out of the training data. By default none, but
            0.2 when fine-tuning on data without a test split.
        video: The samples are videos. PointCMP, its encoders and the video benchmarks imply it.
    """

    epochs: int = 300
    batch_size: int = 128
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    lr: float = 1e-3
    warmup: float = 10 / 300
    weight_decay: float = 0.05
    decay_all: bool = True
    clip: float | None = None
    seed: int = 0
    validation: float | None = None
    video: bool = False
    model: TransformerConfig = field(default_factory=TransformerConfig)
    pstnet: PSTNetConfig = field(default_factory=PSTNetConfig)
    clips: ClipConfig = field(default_factory=ClipConfig)
    preprocess: PreprocessConfig = field(default_factory=PreprocessConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)

    def __post_init__(self) -> None:
        EngineConfig.__post_init__(self)
        ReadingConfig.__post_init__(self)
        check_range(self, 1, fields="epochs")
        check_range(self, 2, fields="batch_size")
        check_range(self, 1e-12, fields="lr clip")
        check_range(self, 0, fields="weight_decay")
        check_range(self, 0, 2**32 - 1, fields="seed")
        check_range(self, 0, 0.9, fields="warmup validation")


@dataclass
class PretrainConfig(TrainConfig):
    """Pretraining.

    Args:
        method: Masked autoencoding, momentum contrast or both at once; for videos, PointCMP.
    """

    method: Literal["mae", "moco", "hybrid", "pointcmp"] = "mae"
    mask: MaskConfig = field(default_factory=MaskConfig)
    decoder: DecoderConfig = field(default_factory=DecoderConfig)
    moco: MoCoConfig = field(default_factory=MoCoConfig)
    pointcmp: PointCMPConfig = field(default_factory=PointCMPConfig)

    @property
    def task(self) -> str:
        return self.method


@dataclass
class FinetuneConfig(TrainConfig):
    """Fine-tuning.

    Args:
        unfreeze_epoch: Number of epochs for which the backbone is frozen; overrides `frozen`.
        frozen: Share of the epochs for which a pretrained backbone is frozen.
        blocks: Keep only the backbone's first so many blocks.
        label_fraction: Train on this share of each class.
        linear: Fit a linear probe to the frozen backbone's features instead of fine-tuning.
        linear_penalty: The probe's L2 penalty, 1/C in scikit-learn's terms.
        knn: Classify the frozen backbone's features by so many nearest neighbours instead of fine-tuning.
        control: Repeat the run without pretraining, in RUN/control, and compare the two.
        cka: After each epoch, log how similar each layer still is to the pretrained encoder's.
    """

    batch_size: int = 32
    lr: float = 5e-4
    clip: float | None = 10
    unfreeze_epoch: int | None = None
    frozen: float = 250 / 300
    blocks: int | None = None
    label_fraction: float = 1.0
    linear: bool = False
    linear_penalty: float = 5.0
    knn: int | None = None
    control: bool = False
    cka: bool = False
    head: HeadConfig = field(default_factory=HeadConfig)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, 0, self.epochs, fields="unfreeze_epoch")
        check_range(self, 0, 1, fields="frozen")
        check_range(self, 1, self.model.depth, fields="blocks")
        check_range(self, 1e-9, 1, fields="label_fraction")
        check_range(self, 0, fields="linear_penalty")
        check_range(self, 1, fields="knn")
        if self.linear and self.knn:
            raise ValueError("linear and knn are two different probes; choose one")

    @property
    def task(self) -> str:
        return "linear" if self.linear else "knn" if self.knn else "classifier"
