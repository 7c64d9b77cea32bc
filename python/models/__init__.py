"""Encoders of clouds and videos, pretraining methods and heads. `load(RUN)` opens a trained model."""

from ..data import Batch, ClipConfig
from .backbones.backbone import Backbone, Tokens
from .backbones.point_transformer import PointTransformer, TransformerConfig
from .backbones.pstnet import PSTNet, PSTNetConfig
from .encoder import Encoder
from .methods.hybrid import Hybrid
from .methods.mae import MAE, DecoderConfig
from .methods.masking import MaskConfig
from .methods.moco import MoCo, MoCoConfig
from .methods.pointcmp import PointCMP, PointCMPConfig
from .preprocess import PreprocessConfig
from .registry import register
from .saving import load, load_task, save
from .task import Head, Method, Task
from .tasks.classification import Classifier, HeadConfig
from .tasks.pointmae_parts import PointMAESegmenter
from .tasks.segmentation import SegmentConfig, Segmenter

__all__ = [
    "MAE",
    "Backbone",
    "Batch",
    "Classifier",
    "ClipConfig",
    "DecoderConfig",
    "Encoder",
    "Head",
    "HeadConfig",
    "Hybrid",
    "MaskConfig",
    "Method",
    "MoCo",
    "MoCoConfig",
    "PSTNet",
    "PSTNetConfig",
    "PointCMP",
    "PointCMPConfig",
    "PointMAESegmenter",
    "PointTransformer",
    "PreprocessConfig",
    "SegmentConfig",
    "Segmenter",
    "Task",
    "Tokens",
    "TransformerConfig",
    "load",
    "load_task",
    "register",
    "save",
]
