"""Reading point clouds and datasets, augmenting them, and generating shapes."""

from .augment import AugmentConfig, augment
from .clouds import Clouds
from .layouts import open_clouds

__all__ = ["AugmentConfig", "Clouds", "augment", "open_clouds"]
