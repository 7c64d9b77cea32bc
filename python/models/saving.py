"""A saved model: its description in `config.yaml` and its weights in `model.safetensors`.

Every later release must open what this one writes. So a description lists every option, a new option's
default must reproduce the behaviour before it, and a renamed option or tensor needs a new FORMAT and a
translation of the old one here.
"""

import os
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import yaml
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .backbones.point_transformer import TransformerConfig
from .backbones.pstnet import PSTNetConfig
from .classifier import Classifier, HeadConfig, build_head
from .encoder import BaseEncoder, Encoder, Pooling
from .preprocess import PreprocessConfig
from .pretraining.hybrid import Hybrid
from .pretraining.mae import MAE, DecoderConfig
from .pretraining.masking import MaskConfig
from .pretraining.moco import MoCo, MoCoConfig
from .pretraining.pointcmp import PointCMP, PointCMPConfig
from .probes import LinearProbe, NeighborProbe
from .task import Task
from .video_encoder import ClipConfig, VideoEncoder

FORMAT = 1
CONFIG_FILE = "config.yaml"
WEIGHTS_FILE = "model.safetensors"


@dataclass
class Description:
    """The contents of `config.yaml`."""

    command: str  # pretrain, finetune or import
    task: str  # mae, moco, hybrid, pointcmp, classifier, linear or knn
    options: dict[str, Any]  # every option, resolved
    classes: list[str] | None = None
    data: list[str] | None = None  # the paths that were trained on, or the imported checkpoint
    samples: int = 0  # the number of clouds or clips that were trained on
    encoder: str | None = None  # the run that the weights started from
    preset: str | None = None
    backbone: str = "transformer"  # or pstnet, for videos

    @property
    def video(self) -> bool:
        return self.backbone == "pstnet"

    def to_yaml(self) -> bytes:
        content = {"format": FORMAT, **asdict(self)}
        content["options"] = content.pop("options")  # the long part goes last
        return yaml.safe_dump(content, sort_keys=False, allow_unicode=True).encode()


def read_description(run: Path) -> Description:
    file = run / CONFIG_FILE
    if not file.is_file():
        cause = f"it has no {CONFIG_FILE}" if run.is_dir() else "no such folder"
        raise FileNotFoundError(f"{run} is not a run: {cause}")
    try:
        content = yaml.safe_load(file.read_bytes())
        if content["format"] > FORMAT:
            raise ValueError(f"{run} has format {content['format']}, which needs a newer pointops")
        return Description(**{key: value for key, value in content.items() if key != "format"})
    except (yaml.YAMLError, KeyError, TypeError) as error:
        raise ValueError(f"{file} is damaged or not from a pointops run ({error!r})") from error


def build(description: Description) -> Task:
    """The described model, with fresh weights."""
    options, classes = description.options, description.classes or []
    preprocess = PreprocessConfig(**options["preprocess"])

    def encoder(pooling: Pooling) -> Encoder:
        return Encoder(TransformerConfig(**options["model"]), preprocess, pooling)

    def video_encoder() -> VideoEncoder:
        return VideoEncoder(PSTNetConfig(**options["pstnet"]), preprocess, ClipConfig(**options["clips"]))

    if not classes:
        mask, decoder = MaskConfig(**options["mask"]), DecoderConfig(**options["decoder"])
        match description.task:
            case "mae":
                return MAE(encoder("max+mean"), mask, decoder)
            case "moco":
                return MoCo(encoder("cls+max+mean"), mask, MoCoConfig(**options["moco"]))
            case "hybrid":
                return Hybrid(encoder("cls+max+mean"), mask, decoder, MoCoConfig(**options["moco"]))
            case "pointcmp":
                return PointCMP(video_encoder(), PointCMPConfig(**options["pointcmp"]))
    else:
        head = HeadConfig(**options["head"])
        body = video_encoder() if description.video else encoder(head.pooling)
        sizes = (body.dim, len(classes))
        match description.task:
            case "classifier":
                return Classifier(body, build_head(*sizes, head), classes, head.smoothing)
            case "linear":
                return Classifier(body, LinearProbe(*sizes, options["linear_penalty"]), classes)
            case "knn":
                return Classifier(body, NeighborProbe(*sizes, options["knn"], description.samples), classes)
    raise ValueError(f"the task {description.task!r} needs a newer pointops")


class _NoInitialWeights(TorchFunctionMode):
    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is nn.init.kaiming_uniform_:  # the default of every linear layer
            return kwargs["tensor"]
        if func is Tensor.normal_:  # `trunc_normal_` draws until all values are in range
            return args[0].zero_()
        return func(*args, **kwargs or {})


def build_blank(description: Description) -> Task:
    """The described model, for loading weights into. It draws few of its own, and uses up no randomness."""
    with torch.random.fork_rng(devices=[]), _NoInitialWeights():
        return build(description)


def weights_to_bytes(model: nn.Module, finished: bool) -> bytes:
    weights = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    return safetensors.torch.save(weights, {"finished": str(finished).lower()})


def is_finished(run: Path) -> bool:
    """Whether the saved weights are those of the end of training."""
    with safetensors.safe_open(run / WEIGHTS_FILE, "pt") as file:
        return file.metadata()["finished"] == "true"


def load_task(run: str | os.PathLike[str]) -> Task:
    """All that a run trained, decoder or key encoder included, on the CPU and in evaluation mode."""
    run = Path(run)
    description = read_description(run)
    try:
        task = build_blank(description)
        task.load_state_dict(safetensors.torch.load_file(run / WEIGHTS_FILE))
    except (safetensors.SafetensorError, KeyError, TypeError, RuntimeError) as error:
        raise ValueError(
            f"{run}: {WEIGHTS_FILE} and {CONFIG_FILE} are damaged or differ ({error})"
        ) from error
    return task.eval()


def load(run: str | os.PathLike[str]) -> BaseEncoder | Classifier:
    """A run's model, on the CPU and in evaluation mode. It takes raw clouds (B, N, 3) or clips (B, T, N, 3).

    A pretraining run gives an encoder, which returns features. Any other gives a `Classifier`, which
    returns logits and has the attributes `classes` and `encoder`.
    """
    task = load_task(run)
    return task if isinstance(task, Classifier) else task.encoder
