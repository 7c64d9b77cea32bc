"""The look of every figure."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart with any kind of colour blindness.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#222222")
BLUE, VERMILION, GREEN = COLORS[:3]
GREY = "#7D8793"
MARKERS = "os^DvP*X<>"
COLORMAP = "viridis"
WIDTH = 10.5  # inches

_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a class name is a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "pointops",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.edgecolor": "#6B7480",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#E6E9ED",
    "legend.frameon": False,
    "lines.linewidth": 1.7,
    "lines.markersize": 4.5,
}


@contextmanager
def styled() -> Iterator[None]:
    """Our settings in place of the user's, while a figure is built or saved."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the browser brings its own fonts
        yield


def panels(count: int, height: float = 3.0, columns: int = 3, **shared: Any) -> tuple[Figure, list[Axes]]:
    """A figure with `count` plots of the given height, in rows of up to `columns`."""
    rows = -(-count // columns)
    columns = -(-count // rows)
    figure = Figure((WIDTH * (0.62 if count == 1 else 1), height * rows), layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for spare in grid[count:]:
        spare.remove()
    return figure, grid[:count]


def legend(axes: Axes, **options: Any) -> None:
    """A legend of all labelled lines. Left to itself, matplotlib drops names that start with `_`."""
    lines = [line for line in axes.lines if not str(line.get_label()).startswith("_child")]
    axes.legend(lines, [str(line.get_label()) for line in lines], **options)
