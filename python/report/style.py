"""The look of every figure."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style

INK, PAPER, GRID = "#1c2430", "#fffffe", "#e6e9ed"
THEMED = {INK: "--ink", PAPER: "--paper", GRID: "--line"}  # on the page, these follow dark mode
# Okabe and Ito's colours, which stay apart with any kind of colour blindness, and a brown for their black.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#94714B")
BLUE, VERMILION, GREEN = COLORS[:3]
GREY, PALE = "#7D8793", "#C3C9D1"
# For classes. All show on white and on a dark page; the first seven are those above, in another order.
CLASS_COLORS = (
    *("#E69F00", "#009E73", "#0072B2", "#CC79A7", "#56B4E9", "#D55E00", "#94714B", "#8A5FD3", "#A6C639"),
    *("#C2185B", "#F0DC42", "#5ED6C0", "#5C7A1E", "#F7A8A0", "#B9A7F5", "#22808D", "#E040E0", "#D9BF94"),
    *("#9CD89C", "#A8402A"),
)
MARKERS = "os^DvP*X<>"
COLORMAP = "viridis"

_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a class name is a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "pointops",
    "pdf.fonttype": 42,
    "font.size": 9,
    "text.color": INK,
    "xtick.color": INK,
    "ytick.color": INK,
    "axes.labelcolor": INK,
    "axes.titlesize": 10,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": GRID,
    "legend.frameon": False,
    "legend.columnspacing": 1.0,
    "legend.handlelength": 2.4,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 1.7,
    "lines.markersize": 4.5,
}


@contextmanager
def styled() -> Iterator[None]:
    """Our settings in place of the user's, while a figure is built or saved."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the browser brings its own fonts
        yield
