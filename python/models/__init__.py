"""Point-cloud transformers, their pretraining objectives and heads. `load(RUN)` opens a trained one."""

from .backbones.point_transformer import PointTransformer, TransformerConfig
from .classifier import Classifier, HeadConfig
from .encoder import Encoder
from .preprocess import PreprocessConfig
from .pretraining.hybrid import Hybrid
from .pretraining.mae import MAE, DecoderConfig
from .pretraining.masking import MaskConfig
from .pretraining.moco import MoCo, MoCoConfig
from .saving import load, load_task
from .task import Task

__all__ = [
    "MAE",
    "Classifier",
    "DecoderConfig",
    "Encoder",
    "HeadConfig",
    "Hybrid",
    "MaskConfig",
    "MoCo",
    "MoCoConfig",
    "PointTransformer",
    "PreprocessConfig",
    "Task",
    "TransformerConfig",
    "load",
    "load_task",
]
