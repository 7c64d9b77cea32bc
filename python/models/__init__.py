"""Encoders of clouds and videos, pretraining objectives and heads. `load(RUN)` opens a trained model."""

from .backbones.point_transformer import PointTransformer, TransformerConfig
from .backbones.pstnet import PSTNet, PSTNetConfig
from .classifier import Classifier, HeadConfig
from .encoder import BaseEncoder, Encoder
from .preprocess import PreprocessConfig
from .pretraining.hybrid import Hybrid
from .pretraining.mae import MAE, DecoderConfig
from .pretraining.masking import MaskConfig
from .pretraining.moco import MoCo, MoCoConfig
from .pretraining.pointcmp import PointCMP, PointCMPConfig
from .saving import load, load_task
from .task import Task
from .video_encoder import ClipConfig, VideoEncoder

__all__ = [
    "MAE",
    "BaseEncoder",
    "Classifier",
    "ClipConfig",
    "DecoderConfig",
    "Encoder",
    "HeadConfig",
    "Hybrid",
    "MaskConfig",
    "MoCo",
    "MoCoConfig",
    "PSTNet",
    "PSTNetConfig",
    "PointCMP",
    "PointCMPConfig",
    "PointTransformer",
    "PreprocessConfig",
    "Task",
    "TransformerConfig",
    "VideoEncoder",
    "load",
    "load_task",
]
