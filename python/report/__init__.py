"""Pictures of what a model does, and the demo."""

from .explaining import explain
from .study import NotApplicable, Study
from .walkthrough import demo

__all__ = ["NotApplicable", "Study", "demo", "explain"]
