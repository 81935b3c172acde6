"""The drawings of the counterfactual report, as Matplotlib figures."""

from io import BytesIO
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.ticker import PercentFormatter

from elsewise.report import counterfactual_marks as marks
from elsewise.report.figures.style import BLUE, INK, STYLE, canvas
from elsewise.results.explanation import Change, Explanation
from elsewise.results.explanations import Distribution, Explanations
from elsewise.results.summary import Summary

_GREY = "#cfd6df"
_OLD: dict[str, Any] = {
    "marker": "o",
    "mfc": "white",
    "mec": "#b4500a",
    "mew": 2,
    "clip_on": False,
    "zorder": 3,
}
_MARKERS: dict[str, Any] = {"below": "<", "above": ">", "": "o"}
_NEW: dict[str, Any] = {"marker": "o", "color": BLUE, "clip_on": False, "zorder": 3}


def figures(result: Explanations, case: Explanation) -> dict[str, Figure]:
    """By name: "reasons" for the queue, and "case" and "importance" for one case."""
    with rc_context(STYLE):
        return {
            "reasons": _reasons(result.summary()),
            "case": _case(result, case),
            "importance": _importance(result, case),
        }


def _reasons(summary: Summary) -> Figure:
    figure = _bars([(reason.label, reason.share.value) for reason in summary.reasons[:12]], "share of cases")
    figure.axes[0].xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _importance(result: Explanations, case: Explanation) -> Figure:
    return _bars(marks.leading(case, result.labels, 12), "importance")


def _bars(bars: list[tuple[str, float]], measure: str) -> Figure:
    figure = canvas(6, 0.9 + 0.3 * len(bars))
    axes = figure.subplots(subplot_kw={"xlabel": measure})
    axes.barh(
        range(len(bars)),
        [value for _, value in bars],
        color=BLUE,
        tick_label=[fill(name, 32) for name, _ in bars],
    )
    axes.invert_yaxis()
    return figure


def _case(result: Explanations, case: Explanation) -> Figure:
    if pictures := getattr(case, "pictures", ()):
        figure = canvas(6, 3.6)
        for axes, picture in zip(figure.subplots(1, 2), pictures, strict=False):
            axes.imshow(imread(BytesIO(picture), format="jpeg"))
        for axes in figure.axes:
            axes.set_axis_off()
        figure.suptitle(fill(case.text(), 80), fontsize="medium")
        return figure
    changes = [change for change in case.changes if change.feature in result.distributions]
    figure = canvas(6, 1 + 1.2 * len(changes))
    top, *rest = figure.subplots(1 + len(changes), squeeze=False, height_ratios=[1] + [3] * len(changes))[
        :, 0
    ]
    _score(top, result, case)
    for axes, change in zip(rest, changes, strict=True):
        _change(axes, change, result.distributions[change.feature])
    for axes in figure.axes:
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
    return figure


def _score(axes: Axes, result: Explanations, case: Explanation) -> None:
    axis = marks.score_axis(result)
    axes.set(xlim=(axis.low, axis.high), ylim=(0, 1))
    axes.set_title(f"{case.subject}: the score before and after", loc="left")
    for cutoff in result.voice.cutoffs:
        axes.axvline(cutoff, color=INK)
    axes.plot(np.nan if case.score is None else case.score, 0, **_OLD)
    if case.answers:
        axes.plot(case.answers[0].score, 0, **_NEW)


def _change(axes: Axes, change: Change, distribution: Distribution) -> None:
    axes.set_title(fill(change.statement, 80), loc="left")
    if shares := marks.category_shares(change, distribution):
        axes.barh([1, 0], shares, color=[_OLD["mec"], BLUE])
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.set_xlabel("share of rows")
    elif move := marks.move(change, distribution):
        edges, heights = marks.bars(distribution)
        axes.stairs(heights, edges, fill=True, color=_GREY)
        if move.holds:
            axes.axvspan(*move.holds, color=BLUE, alpha=0.17, lw=0)
        for mark, style in ((move.old, _OLD), (move.new, _NEW)):
            if mark:
                axes.plot(mark.at, 0, **style | {"marker": _MARKERS[mark.beyond]})
        axes.set_xticks([0, 1], distribution.ends)
        axes.set_xlabel("log scale" if distribution.logarithmic else "", labelpad=-10)
