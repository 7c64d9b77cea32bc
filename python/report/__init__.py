"""Pictures of what a model does, and the demo."""

from .demo import demo
from .explain import explain
from .material import NotApplicable
from .study import Study

__all__ = ["NotApplicable", "Study", "demo", "explain"]
