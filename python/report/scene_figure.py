"""A scene on paper: one row of its views for each step of the slider."""

from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from .scene import Scene, View, evenly, first_camera

CELL = 1.75  # inches
MAX_STEPS, MAX_ROWS = 12, 36
SPACING = 2.1, 2.7  # between the middles of two views, which have radius 1


def project(points: np.ndarray, up: str, yaw: float, pitch: float) -> np.ndarray:
    """(N, 3) -> right, up and depth for an orthographic camera. viewer.js does the same."""
    x, y, z = np.roll(points, "zyx".index(up[-1]), axis=1).T
    if up.startswith("-"):
        x, y, z = y, x, -z  # a half turn, which mirrors nothing
    right, away = x * np.cos(yaw) - y * np.sin(yaw), x * np.sin(yaw) + y * np.cos(yaw)
    return np.stack(
        [right, z * np.cos(pitch) + away * np.sin(pitch), away * np.cos(pitch) - z * np.sin(pitch)], 1
    )


def _is_still(views: list[View]) -> bool:
    return all(frame is view.frames[0] for view in views for frame in view.frames)


def scene_figure(scene: Scene, up: str) -> Figure:
    groups = [
        scene.views[start : start + scene.columns] for start in range(0, len(scene.views), scene.columns)
    ]
    steps = evenly(len(scene.steps), min(MAX_STEPS, max(1, MAX_ROWS // len(groups))))
    rows = [(group, step) for group in groups for step in ([0] if _is_still(group) else steps)]
    (across, down), columns = SPACING, max(3, scene.columns)
    figure = Figure((CELL * columns + 0.4, CELL * down / across * len(rows) + 1.0), layout="constrained")
    axes = figure.subplots()
    axes.set(aspect="equal", xlim=(-1.3, across * (scene.columns - 0.5)), ylim=(1.3 - down * len(rows), 1.4))
    axes.set_axis_off()
    for row, (group, step) in enumerate(rows):
        y = -down * row
        if not _is_still(group):
            axes.text(-1.2, y, f"{scene.slider} {scene.steps[step]}", rotation=90, ha="center", va="center")
        for column, view in enumerate(group):
            x, frame = across * column, view.frames[step]
            seen = project(view.fitted()[step], up, *first_camera(up))
            order = np.argsort(-seen[:, 2])
            seen, colors = seen[order], frame.colors[order] / 255
            colors += (1 - colors) * scene.haze * (seen[:, 2:] + 0.15).clip(0, 1)
            area = min(13, 200 / len(seen) ** 0.5)
            dots = axes.scatter(
                seen[:, 0] + x, seen[:, 1] + y, area, colors, linewidths=0.15, edgecolors="#00000055"
            )
            dots.set_rasterized(len(rows) > 6)  # a PDF of very many dots is slow to open
            if step == 0:
                axes.text(x, y + 1.24, view.title, ha="center", weight="bold")
                axes.text(x, y + 1.07, view.subtitle, ha="center", size=7, color="0.35")
            axes.text(x, y - 1.12, frame.note, ha="center", size=7, color="0.35")

    if scene.scale:
        size: dict[str, Any] = {"shrink": 3.5 / figure.get_figwidth(), "aspect": 30, "pad": 0.01}
        bar = figure.colorbar(ScalarMappable(cmap=scene.scale.colormap), ax=axes, location="bottom", **size)
        bar.set_ticks(
            np.linspace(0, 1, len(scene.scale.ticks)).tolist(), labels=list(scene.scale.ticks.values())
        )
        bar.set_label(scene.scale.title)
    if scene.legend:
        marks = [Line2D([], [], marker="o", linestyle="", color=color) for color in scene.legend.values()]
        figure.legend(marks, list(scene.legend), loc="outside lower center", ncols=len(marks))
    return figure
