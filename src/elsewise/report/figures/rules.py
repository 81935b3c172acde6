"""The drawings of a rule set, as Matplotlib figures."""

from io import BytesIO
from textwrap import fill

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter
from PIL import Image

from elsewise.report.figures.style import BLUE, INK, MUTED, STYLE, canvas
from elsewise.report.figures.tree import tree_figure
from elsewise.report.palette import colour
from elsewise.results.conditions import Condition
from elsewise.results.rules import RuleSet, sentences
from elsewise.results.rules.evidence import Bar, BranchExamples


def rule_figures(rules: RuleSet) -> dict[str, Figure]:
    """By name: "tree", "sizes", and for each of `RuleSet.branches` "question 1", "examples 1" and so on."""
    with rc_context(STYLE):
        figures = {"tree": tree_figure(rules), "sizes": _sizes(rules)}
        asked = zip(rules.branches(), rules.examples.sides, strict=False)
        for number, (branch, sides) in enumerate(asked, start=1):
            if sides.bars:
                figures[f"question {number}"] = _bars(rules, sides.bars, branch.condition.high is None)
            if any(example.picture for example in sides.yes + sides.no):
                figures[f"examples {number}"] = _pictures(rules, branch.condition, sides)
    return figures


def _sizes(rules: RuleSet) -> Figure:
    figure = canvas(4.8, 2.7)
    axes = figure.subplots(subplot_kw={"xlabel": "number of rules"})
    sizes = rules.evidence.sizes
    counts = [size.rules for size in sizes]
    axes.plot(
        counts, [size.validation for size in sizes], "--", color=MUTED, lw=1, label="cases used to choose"
    )
    axes.plot(counts, [size.held_out for size in sizes], "o-", color=BLUE, ms=4, label="test cases")
    axes.plot(len(rules), rules.fidelity, "o", ms=12, mfc="none", mec=INK, label="chosen")
    axes.set_ylabel("agreement with the model" if rules.classes else "variance explained")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.margins(0.05, 0.12)
    axes.legend(loc="lower right")
    return figure


def _bars(rules: RuleSet, bars: tuple[Bar, ...], falling: bool) -> Figure:
    """What the model says in each stretch of a feature's values, with a gap where the answer changes."""
    bars = tuple(sorted(bars[::-1] if falling else bars, key=lambda bar: not bar.passes))
    figure = canvas(5, 0.7 + 0.25 * len(bars))
    axes = figure.subplots()
    places = np.array([at + 0.6 * (not bar.passes) for at, bar in enumerate(bars)])
    outputs = np.array([bar.outputs for bar in bars])
    if rules.classes is None:
        axes.barh(places, outputs[:, 0], color=BLUE)
        axes.set_xlabel("the model's mean output")
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: sentences.amount(value)))
    else:
        shares = outputs / outputs.sum(axis=1, keepdims=True)
        for label, share, end in zip(rules.classes, shares.T, shares.cumsum(axis=1).T, strict=True):
            if share.any():
                axes.barh(
                    places,
                    share,
                    left=end - share,
                    color=colour(rules.classes, label),
                    label=fill(f" {label}", 20),
                    ec="white",
                )
        axes.set_xlim(0, 1)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        figure.legend(loc="outside upper right", ncols=3, handlelength=0.9, handletextpad=0.2, borderpad=0)
    axes.set_yticks(places, [fill(bar.name, 24, max_lines=1, placeholder="…") for bar in bars])
    counts = axes.secondary_yaxis("right")
    counts.set_yticks(places, [f"{bar.count:,}" for bar in bars], color=MUTED, fontsize=8)
    for side in (axes, counts):
        side.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    passing = sum(bar.passes for bar in bars)
    axes.axhline(passing - 0.2, color=INK, lw=1, ls="--")
    axes.set_ylim(places[-1] + 0.6, -0.6)
    axes.set_ylabel("no  |  yes", y=1 - (passing + 0.4) / (len(bars) + 0.8), fontweight="bold")
    return figure


def _pictures(rules: RuleSet, condition: Condition, sides: BranchExamples) -> Figure:
    answers = [side for side in ((condition, sides.yes), (condition.opposite(), sides.no)) if side[1]]
    figure = canvas(7, 2.2 * len(answers))
    grid = figure.add_gridspec(len(answers))
    for at, (answer, examples) in enumerate(answers):
        row = figure.add_subfigure(grid[at])
        row.suptitle(str(rules.worded(answer)), fontweight="bold")
        for axes in (cells := row.subplots(1, 4)):
            axes.set_axis_off()
        for axes, example in zip(cells, examples, strict=False):
            axes.imshow(Image.open(BytesIO(example.picture or b"")))
            axes.set_title(f"model: {example.model}", fontsize=8)
    return figure
