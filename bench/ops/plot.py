"""The results as pictures."""

import math
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from .measure import Row

BLUE, ORANGE, GREY = "#2a6fb0", "#d9701a", "#777777"


def speedups(path: Path, rows: list[Row], hardware: str) -> None:
    bars = [
        (row, row.speedup)
        for row in rows
        if row.speedup and not row.case.curve and row.case.group != "overhead"
    ]
    if not bars:
        return
    columns = 1 if len(bars) <= 40 else 2
    height = math.ceil(len(bars) / columns)
    values = [value for _, value in bars]
    figure = Figure(figsize=(8 * columns, 1.3 + 0.21 * height), layout="constrained")
    figure.suptitle(f"pointops' speed-up over the fastest rival\n{hardware}")
    for column, axes in enumerate(figure.subplots(1, columns, squeeze=False)[0]):
        part = bars[column * height : (column + 1) * height]
        for y, (row, value) in enumerate(part):
            axes.barh(y, value - 1, left=1, color=BLUE if value >= 1 else ORANGE)
            axes.text(max(value, 1) * 1.04, y, f"{value:.1f}x {row.rivals[0].name}", va="center", fontsize=7)
        axes.set_xscale("log")
        axes.set_xticks(ticks := [0.1, 0.3, 1, 3, 10, 30, 100], [f"{tick:g}x" for tick in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_yticks(range(len(part)), [row.case.name for row, _ in part], fontsize=8)
        axes.set(
            xlim=(0.9 * min(1, *values), 10 * max(1, *values)), ylim=(height - 0.4, -0.6), axisbelow=True
        )
        axes.grid(axis="x", color="#dddddd")
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def sweeps(path: Path, rows: list[Row], hardware: str) -> None:
    curves: dict[str, dict[int, Row]] = {}
    for row in rows:
        if row.case.curve:
            curves.setdefault(row.case.curve[0], {})[row.case.curve[1]] = row
    if not curves:
        return
    columns = min(len(curves), 4)
    lines = math.ceil(len(curves) / columns)
    figure = Figure(figsize=(max(3.6 * columns, 6), 0.7 + 2.8 * lines), layout="constrained")
    figure.suptitle(f"Milliseconds as clouds and k grow\n{hardware}")
    for position, (title, points) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(lines, columns, position, title=title)
        series: dict[str, tuple[str, str, list[float | None]]] = {
            "fastest rival": (
                "o-",
                ORANGE,
                [row.rivals[0].seconds if row.rivals else None for row in points.values()],
            ),
            "forced scan": (":", GREY, [row.seconds("pointops scan") for row in points.values()]),
            "forced tree": ("--", GREY, [row.seconds("pointops tree") for row in points.values()]),
            "pointops": ("o-", BLUE, [row.ours.seconds for row in points.values()]),
        }
        for label, (style, color, seconds) in series.items():
            axes.loglog(
                list(points), [(one or math.nan) * 1e3 for one in seconds], style, color=color, label=label
            )
        axes.yaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_locator=NullLocator()
        )
        axes.set_xticks(list(points), [str(x) for x in points])
        axes.xaxis.set_minor_locator(NullLocator())
    figure.axes[0].legend(fontsize=8)
    figure.savefig(path, dpi=110)
