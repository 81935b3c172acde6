"""One image with its regions: map overlay, contours, boxes and the labelled grid."""

from io import BytesIO
from math import ceil
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from elsewise.report.figures.style import STYLE, canvas
from elsewise.report.page import render
from elsewise.results.inspection import Box, Inspection, Region

_ACROSS, _INCHES, _MOST_PIXELS = 4, 2.6, 600
_OUTLINE, _BOX = "#35c4ff", "#ffd23f"
_CAPTION: Any = {"fontsize": 7, "bbox": {"facecolor": "black", "alpha": 0.55, "linewidth": 0, "pad": 1.5}}


def inspection_page(inspection: Inspection) -> str:
    """The page for one image."""
    figure = inspection_figure(inspection)
    figure.savefig(picture := BytesIO(), format="png", dpi=150)
    return render(
        "inspection.html", inspection=inspection, picture=picture.getvalue(), inches=figure.get_figwidth()
    )


def inspection_figure(inspection: Inspection) -> Figure:
    """The image as it is, then once for each region."""
    panels = 1 + len(inspection.regions)
    columns, rows = min(panels, _ACROSS), ceil(panels / _ACROSS)
    height, width = inspection.pixels.shape[:2]
    step = ceil(max(height, width) / _MOST_PIXELS)
    with rc_context(STYLE):
        figure = canvas(_INCHES * columns, (_INCHES * min(height / width, 1.5) + 0.4) * rows)
        for position, region in enumerate([None, *inspection.regions], start=1):
            axes = figure.add_subplot(rows, columns, position)
            axes.imshow(inspection.pixels[::step, ::step], extent=(0, width, height, 0))
            axes.set_title(fill(_title(inspection, region), 34), fontsize=9.5)
            if region:
                _draw_region(axes, region, step)
                for name, box in inspection.cells:
                    _draw_box(axes, box, color="white", linewidth=0.7, linestyle=":")
                    axes.text(box[2], box[3], name, color="white", ha="right", va="bottom", **_CAPTION)
            axes.set(xlim=(0, width), ylim=(height, 0))
            axes.set_axis_off()
    return figure


def _title(inspection: Inspection, region: Region | None) -> str:
    if region is None:
        return f"{inspection.label} ({inspection.probability:.2f})"
    return region.name if region.mask.any() else f"{region.name}: absent"


def _draw_region(axes: Axes, region: Region, step: int) -> None:
    if not region.mask.any():
        return
    height, width = region.mask.shape
    heat = region.heat[::step, ::step] / region.heat.max()
    axes.imshow(heat, cmap="inferno", alpha=0.5 * heat, extent=(0, width, height, 0))
    # A border of background closes the outline of a region that touches the edge.
    mask = np.pad(region.mask[::step, ::step], 1)
    down, across = (step * (np.arange(length) - 1) + 0.5 for length in mask.shape)
    axes.contour(across, down, mask, levels=[0.5], colors=_OUTLINE, linewidths=1.6)
    for name, box in region.boxes:
        _draw_box(axes, box, color=_BOX, linewidth=1.1)
        side = "left" if box[0] < width / 2 else "right"
        axes.text(box[0 if side == "left" else 2], box[1], name, color=_BOX, ha=side, va="top", **_CAPTION)


def _draw_box(axes: Axes, box: Box, **style: Any) -> None:
    axes.add_patch(Rectangle(box[:2], box[2] - box[0], box[3] - box[1], fill=False, **style))
