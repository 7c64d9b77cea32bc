"""Reading point clouds, videos and datasets, cutting and augmenting them, and generating examples."""

from .augment import AugmentConfig, augment
from .batch import Batch
from .config import DataConfig
from .dataset import Clouds, Videos
from .formats.reading import read_cloud, read_points
from .inputs import Inputs
from .inspection import format_inspection, inspect
from .opening import open_clouds
from .scenes import SceneConfig
from .video.clips import ClipConfig
from .video.depth import depth_to_points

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
    "depth_to_points",
    "format_inspection",
    "inspect",
    "open_clouds",
    "read_cloud",
    "read_points",
]
