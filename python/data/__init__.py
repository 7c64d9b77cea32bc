"""Reading point clouds, videos and datasets, augmenting them, and generating examples."""

from .augment import AugmentConfig, augment
from .clouds import Clips, Clouds
from .config import DataConfig
from .datasets import open_clouds
from .formats.reading import read_cloud, read_clouds, read_points
from .inspection import format_inspection, inspect
from .layouts.recognition import has_split, is_video_benchmark
from .video.depth import depth_to_points

__all__ = [
    "AugmentConfig",
    "Clips",
    "Clouds",
    "DataConfig",
    "augment",
    "depth_to_points",
    "format_inspection",
    "has_split",
    "inspect",
    "is_video_benchmark",
    "open_clouds",
    "read_cloud",
    "read_clouds",
    "read_points",
]
