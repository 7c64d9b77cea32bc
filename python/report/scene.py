"""3D views of coloured points. The page's viewer and `scene_figure` draw the same description."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgb
from torch import Tensor

from .style import COLORMAP

MAX_POINTS = 2048  # per frame
SCENE_POINTS = 24_000  # per frame of a whole scene
MAX_STEPS = 24


class Frame(NamedTuple):
    points: np.ndarray  # (N, 3)
    colors: np.ndarray  # (N, 3), uint8
    note: str


class View(NamedTuple):
    """One shape, with a frame for each step of the slider."""

    title: str
    frames: list[Frame]

    def fitted(self) -> list[np.ndarray]:
        """The frames' points in the unit ball, all moved alike and with one scale for the three axes."""
        points = np.concatenate([frame.points for frame in self.frames])
        middle = (points.min(0) + points.max(0)) / 2
        radius = np.linalg.norm(points - middle, axis=1).max() or 1
        return [(frame.points - middle) / radius for frame in self.frames]


class Group(NamedTuple):
    """Views that are read against each other, and so stay together in a window of any width."""

    title: str
    views: list[View]


class Scale(NamedTuple):
    """A logarithmic colour bar from its first tick to its last, which are evenly spaced on it."""

    title: str
    ticks: dict[float, str]
    colormap: str = COLORMAP

    def colors(self, values: Tensor) -> np.ndarray:
        low, high = min(self.ticks), max(self.ticks)
        shares = np.log(values.cpu().numpy().clip(low, high) / low) / np.log(high / low)
        return colormaps[self.colormap](shares, bytes=True)[..., :3]

    def gradient(self) -> list[str]:
        return [to_hex(color) for color in colormaps[self.colormap](np.linspace(0, 1, 16))]


@dataclass
class Scene:
    groups: list[Group]
    slider: str = ""
    steps: list[str] = field(default_factory=lambda: [""])
    scale: Scale | None = None
    legend: dict[str, str] = field(default_factory=dict)  # text -> colour
    scans: bool = False  # the views are whole scenes, which are drawn larger and from higher up
    in_rows: bool = False  # on paper, a group is a row and not a column

    @property
    def views(self) -> list[View]:
        return [view for group in self.groups for view in group.views]

    @property
    def haze(self) -> float:
        """How far the most distant points fade. Colours that must be told from many others never do."""
        return 0 if self.scale or len(self.legend) > 3 or self.scans else 0.6

    def first_camera(self, up: str) -> tuple[float, float]:
        """Yaw and pitch in radians. A depth camera has seen only the front of things, so ours stays near."""
        return (-0.2, 0.1) if up == "-y" else (-0.6, 0.75 if self.scans else 0.55)


def rgb(color: str) -> np.ndarray:
    return np.round(255 * np.array(to_rgb(color))).astype(np.uint8)


def frame(*parts: tuple[Tensor, str | np.ndarray], note: str = "") -> Frame:
    """Points (..., 3 + C), each part with one colour or one per point. Too many are thinned out."""
    points = [part[..., :3].reshape(-1, 3).cpu().numpy() for part, _ in parts]
    colors = [
        np.broadcast_to(rgb(color) if isinstance(color, str) else color, part.shape)
        for part, (_, color) in zip(points, parts, strict=True)
    ]
    kept = thinned(sum(map(len, points)), MAX_POINTS)
    return Frame(np.concatenate(points)[kept], np.concatenate(colors)[kept], note)


def thinned(count: int, most: int) -> np.ndarray:
    """Up to `most` of range(count), at random but always the same."""
    return np.random.default_rng(0).permutation(count)[:most]


def evenly(count: int, most: int = MAX_STEPS) -> list[int]:
    """Up to `most` of range(count), the first and the last among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()
