"""One way of solving one problem."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Contender:
    """``run`` is timed. ``finish`` turns its result into pointops' form, and is not."""

    name: str
    run: Callable[[], Any]
    setting: str = ""
    finish: Callable[[Any], Any] = lambda result: result
    capturable: bool = False  # Whether it is safe to try in a CUDA graph.

    def solve(self) -> Any:
        return self.finish(self.run())

    def then(self, step: Callable[[Any], Any]) -> "Contender":
        """A composition: this contender, its conversion and ``step``, all timed."""
        return replace(self, run=lambda: step(self.solve()), finish=lambda result: result)
