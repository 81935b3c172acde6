"""The tree, drawn from left to right with a row for each rule. It needs no Graphviz."""

from textwrap import fill, shorten

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from elsewise.report.style import INK, LINE, MUTED, colour, wash
from elsewise.results.rules import RuleSet, sentences
from elsewise.results.rules.tree import Split

# In inches, which are also the drawing's units.
_ROW, _COLUMN, _BOX, _LEAF, _LINE_HEIGHT = 0.66, 2.55, 1.9, 2.25, 0.165


def tree_figure(rules: RuleSet) -> Figure:
    """Questions in white boxes, and each rule's outcome in the colour of its class."""
    depth = _depth(rules.tree)
    width, height = depth * _COLUMN + _LEAF + 0.2, len(rules) * _ROW + 0.2
    figure = Figure(figsize=(width, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.1, width - 0.1), ylim=(height - 0.1, -0.1))
    axes.set_axis_off()
    _draw(axes, rules, rules.tree, 0, depth * _COLUMN)
    return figure


def _depth(node: Split | int) -> int:
    return 0 if isinstance(node, int) else 1 + max(_depth(node.yes), _depth(node.no))


def _draw(axes: Axes, rules: RuleSet, node: Split | int, x: float, leaf_x: float) -> tuple[float, float]:
    """Draw a node and all beneath it. Gives the point at which a line enters it."""
    if isinstance(node, int):
        y = (node + 0.5) * _ROW
        _leaf(axes, rules, node, leaf_x, y)
        return leaf_x, y
    ends = [_draw(axes, rules, child, x + _COLUMN, leaf_x) for child in (node.yes, node.no)]
    y, bend = (ends[0][1] + ends[1][1]) / 2, x + _BOX + 0.17
    for answer, (end_x, end_y) in zip(("yes", "no"), ends, strict=True):
        axes.plot([x + _BOX, bend, bend, end_x], [y, y, end_y, end_y], color=LINE, linewidth=1.3, zorder=0)
        axes.text(bend + 0.08, end_y - 0.05, answer, color=MUTED, fontsize=8.5)
    text = fill(f"{rules.worded(node.condition)}?", 26, max_lines=6, placeholder=" …", break_on_hyphens=False)
    _box(axes, x, y, _BOX, (text.count("\n") + 1) * _LINE_HEIGHT + 0.22, "white", MUTED)
    axes.text(x + _BOX / 2, y, text, ha="center", va="center", color=INK, fontsize=9, linespacing=1.3)
    return x, y


def _leaf(axes: Axes, rules: RuleSet, at: int, x: float, y: float) -> None:
    rule = rules[at]
    shade = colour(rules, rule.outcome)
    _box(axes, x, y, _LEAF, _ROW - 0.14, wash(shade), shade)
    title = shorten(f"{rule.name} · {sentences.outcome(rule.outcome)}", 25, placeholder="…")
    axes.text(x + 0.12, y - 0.09, title, va="center", fontweight="bold")
    axes.text(x + 0.12, y + 0.12, sentences.support(rule, rules.noun), va="center", fontsize=8)


def _box(axes: Axes, x: float, y: float, width: float, height: float, face: str, edge: str) -> None:
    rounded = "round,pad=0,rounding_size=0.07"
    axes.add_patch(FancyBboxPatch((x, y - height / 2), width, height, rounded, fc=face, ec=edge, lw=0.9))
