"""One figure of the report, with its explanation and the numbers behind it."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from ..data.atomic import npz_bytes
from .plot import Plot
from .scene import Scene
from .scene_figure import scene_figure
from .style import styled

FORMATS = ("png", "pdf", "npz")


@dataclass
class Exhibit:
    picture: Plot | Scene
    reading: str  # how to read it
    numbers: dict[str, Any]  # arrays by name; "RUN/NAME" where each run has its own
    finding: str = ""  # what stands out in these numbers
    up: str = "z"

    def __post_init__(self) -> None:
        self.numbers = {
            name: value.cpu().numpy() if torch.is_tensor(value) else np.asarray(value)
            for name, value in self.numbers.items()
        }

    def figure(self) -> Figure:
        """The matplotlib figure; 3D views are seen from the page's first camera position."""
        with styled():
            if isinstance(self.picture, Scene):
                return scene_figure(self.picture, self.up)
            return self.picture.figure()

    def to_bytes(self, suffix: str) -> bytes:
        """The figure as png, pdf or svg, or the numbers as npz."""
        if suffix == "npz":
            return npz_bytes(self.numbers)
        buffer = io.BytesIO()
        with styled():
            self.figure().savefig(buffer, format=suffix, dpi=200, bbox_inches="tight")
        return buffer.getvalue()
