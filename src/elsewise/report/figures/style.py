"""The colours and the canvas that all drawings share."""

from typing import Any

from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure

INK, MUTED, LINE, BLUE = "#1b2330", "#5b6676", "#c5ccd6", "#0b63a8"

STYLE: Any = {
    "font.size": 9.5,
    "text.color": INK,
    "text.parse_math": False,  # A name may hold dollar signs.
    "text.usetex": False,
    "axes.edgecolor": LINE,
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": LINE,
    "ytick.color": LINE,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "svg.fonttype": "none",  # The browser sets the text, so any script shows.
    "svg.hashsalt": "elsewise",
}


def canvas(width: float, height: float) -> Figure:
    """A figure that pyplot does not know of, so it needs no display and is never left open."""
    return Figure(figsize=(width, height), layout="constrained")


def wash(shade: str) -> str:
    """A pale form of a colour, to write on."""
    red, green, blue = (0.87 + 0.13 * channel for channel in to_rgb(shade))
    return to_hex((red, green, blue))
