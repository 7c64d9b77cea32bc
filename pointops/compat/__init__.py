"""Other libraries' signatures on top of our ops. docs/migration.md lists them, and where results differ."""

from . import pointcept, pytorch3d, torch_cluster
from ._imports import install

__all__ = ["install", "pointcept", "pytorch3d", "torch_cluster"]
