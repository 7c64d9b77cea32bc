"""2D plots. The page draws each panel alone, so that it can arrange them to suit the window."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from .style import MARKERS

Panel = Callable[[Axes], None]
COLUMNS = 3
MARGINS = 1.2, 1.5  # inches around a panel on paper, for its title, labels and legend
DASHES = ((), (4, 2), (1, 1.5), (6, 2, 1, 2), (2, 3), (8, 3), (1, 4))


@dataclass
class Plot:
    panels: Sequence[Panel]
    size: tuple[float, float] = (2.7, 2.0)  # of each panel's axes in inches; with labels, that fits a phone
    narrow: "Plot | None" = None  # what a narrow window shows in place of a plot that is too large for it

    def figure(self) -> Figure:
        """All panels in one figure."""
        rows = -(-len(self.panels) // COLUMNS)
        columns = -(-len(self.panels) // rows)
        width, height = (side + margin for side, margin in zip(self.size, MARGINS, strict=True))
        figure = Figure((width * columns, height * rows), layout="constrained")
        for number, panel in enumerate(self.panels, 1):
            panel(figure.add_subplot(rows, columns, number))
        return figure

    def separate_figures(self) -> list[Figure]:
        """A figure for each panel. Its labels lie outside it, so save it with a tight bounding box."""
        figures = [Figure(self.size) for _ in self.panels]
        for figure, panel in zip(figures, self.panels, strict=True):
            panel(figure.add_axes((0, 0, 1, 1)))
        return figures


def line_style(number: int, count: int, color: str, marked: bool = True) -> dict[str, Any]:
    """For one of `count` curves. Each is thinner than the last and has other gaps, so equal ones all show."""
    above = (count - 1 - number) / max(1, count - 1)  # the share of the others that are drawn over it
    return {
        "color": color,
        "linestyle": (0, DASHES[number]),
        "linewidth": 1.4 + 2.4 * above,
        "marker": MARKERS[number] if marked else "",
        "markersize": 4.5 + 4.5 * above,
        "markerfacecolor": "none",
    }


def legend(axes: Axes, marks: Sequence[Any] | None = None, **options: Any) -> None:
    """A legend of all labelled lines, under the axes, where it hides nothing.

    Left to itself, matplotlib drops names that start with `_`.
    """
    marks = marks or [line for line in axes.lines if not str(line.get_label()).startswith("_child")]
    names = [str(mark.get_label()) for mark in marks]
    longest = max(map(len, names))
    labels = axes.xaxis.get_tightbbox()
    drop = (axes.bbox.y0 - labels.y0 if labels else 0) / axes.figure.dpi  # inches
    under = ScaledTranslation(0, -drop, axes.figure.dpi_scale_trans)
    axes.legend(
        marks,
        names,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=axes.transAxes + under,
        ncols=3 if longest <= 7 else 2 if longest <= 15 else 1,
        **options,
    )
