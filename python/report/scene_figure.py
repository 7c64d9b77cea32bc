"""A scene on paper: its groups side by side or in rows, once for each step of the slider."""

from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from .scene import Scene, View, evenly

CELL, SCAN_CELL = 1.75, 3.4  # inches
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
    lines = [[(group.title, view) for view in group.views] for group in scene.groups]
    if not scene.in_rows:
        lines = [list(line) for line in zip(*lines, strict=True)]
    steps = evenly(len(scene.steps), min(MAX_STEPS, max(1, MAX_ROWS // len(lines))))
    still = [_is_still([view for _, view in line]) for line in lines]
    rows = [(number, step) for number in range(len(lines)) for step in ([0] if still[number] else steps)]
    (across, down), columns, cell = SPACING, max(map(len, lines)), SCAN_CELL if scene.scans else CELL
    if scene.scans:
        down = 2.1  # a scene is flat, and text takes less of a larger cell
    figure = Figure(
        (max(5.6, cell * columns + 0.4), cell * down / across * len(rows) + 1), layout="constrained"
    )
    axes = figure.subplots()
    axes.set(aspect="equal", xlim=(-1.3, across * (columns - 0.5)), ylim=(down * (0.5 - len(rows)), down / 2))
    axes.set_axis_off()
    for row, (number, step) in enumerate(rows):
        y = -down * row
        if not still[number]:
            axes.text(-1.2, y, f"{scene.slider} {scene.steps[step]}", rotation=90, ha="center", va="center")
        for column, (title, view) in enumerate(lines[number]):
            x, frame = across * column, view.frames[step]
            seen = project(view.fitted()[step], up, *scene.first_camera(up))
            order = np.argsort(-seen[:, 2])
            seen, colors = seen[order], frame.colors[order] / 255
            colors += (1 - colors) * scene.haze * (seen[:, 2:] + 0.15).clip(0, 1)
            area = min(13, 200 * (cell / CELL) / len(seen) ** 0.5)
            dots = axes.scatter(
                seen[:, 0] + x, seen[:, 1] + y, area, colors, linewidths=0.15, edgecolors="#00000055"
            )
            dots.set_rasterized(len(rows) > 6 or scene.scans)  # a PDF of very many dots is slow to open
            top, line_height = y + down / 2, 0.14 * across / cell
            if step == 0 and (column if scene.in_rows else row) == 0:
                start, align = (x - 1, "left") if scene.in_rows else (x, "center")
                axes.text(start, top - line_height, title, ha=align, weight="bold", size=8)
            if step == 0:
                axes.text(x, top - 2 * line_height, view.title, ha="center", size=8)
            axes.text(
                x, top - down + 2 * line_height, frame.note, ha="center", va="top", size=7, color="0.35"
            )

    if scene.scale:
        size: dict[str, Any] = {"shrink": 3.5 / figure.get_figwidth(), "aspect": 30, "pad": 0.01}
        bar = figure.colorbar(ScalarMappable(cmap=scene.scale.colormap), ax=axes, location="bottom", **size)
        bar.set_ticks(
            np.linspace(0, 1, len(scene.scale.ticks)).tolist(), labels=list(scene.scale.ticks.values())
        )
        bar.set_label(scene.scale.title)
    if scene.legend:
        marks = [Line2D([], [], marker="o", linestyle="", color=color) for color in scene.legend.values()]
        figure.legend(
            marks, list(scene.legend), loc="outside lower center", ncols=int(figure.get_figwidth() / 1.5)
        )
    return figure
