"""Pictures of what a model does, and the demo."""

from .reconstructions import plot_reconstructions
from .walkthrough import demo

__all__ = ["demo", "plot_reconstructions"]
