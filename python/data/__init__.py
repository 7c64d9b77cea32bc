"""Reading point clouds, videos and datasets, cutting and augmenting them, and generating examples."""

from .augment import AugmentConfig, augment
from .batch import Batch
from .config import DataConfig
from .dataset import Clouds, Videos
from .formats.reading import read_points
from .inputs import Inputs
from .inspection import format_inspection, inspect
from .opening import open_clouds
from .scenes import SceneConfig
from .video.clips import ClipConfig

__all__ = [
    "AugmentConfig",
    "Batch",
    "ClipConfig",
    "Clouds",
    "DataConfig",
    "Inputs",
    "SceneConfig",
    "Videos",
    "augment",
    "format_inspection",
    "inspect",
    "open_clouds",
    "read_points",
]
