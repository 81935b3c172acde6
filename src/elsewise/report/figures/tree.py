"""The tree or the list, drawn from left to right with a row for each rule. It needs no Graphviz."""

from textwrap import fill, shorten

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from elsewise.report.figures.style import INK, LINE, MUTED, wash
from elsewise.report.palette import colour
from elsewise.results.rules import Rule, RuleSet, sentences
from elsewise.results.rules.tree import Split

# In inches, which are also the drawing's units.
_ROW, _COLUMN, _BOX, _LEAF, _LINE_HEIGHT = 0.66, 2.55, 1.9, 2.25, 0.165
_LINE_BOX = 4.3


def tree_figure(rules: RuleSet) -> Figure:
    """Questions in white boxes, and each rule's outcome in the colour of its class."""
    leaf_x = _LINE_BOX + _COLUMN - _BOX if rules.tree is None else _depth(rules.tree) * _COLUMN
    width, height = leaf_x + _LEAF + 0.2, len(rules) * _row_height(rules) + 0.2
    figure = Figure(figsize=(width, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.1, width - 0.1), ylim=(height - 0.1, -0.1))
    axes.set_axis_off()
    if rules.tree is None:
        _draw_list(axes, rules, leaf_x)
    else:
        _draw(axes, rules, rules.tree, 0, leaf_x)
    return figure


def _row_height(rules: RuleSet) -> float:
    return max([_ROW, *(_height(_line_text(rule)) + 0.3 for rule in rules if rules.lines)])


def _line_text(rule: Rule) -> str:
    return fill(f"{sentences.premise(rule.line)}?", 60, max_lines=6, placeholder=" …", break_on_hyphens=False)


def _height(text: str) -> float:
    return (text.count("\n") + 1) * _LINE_HEIGHT + 0.22


def _draw_list(axes: Axes, rules: RuleSet, leaf_x: float) -> None:
    """A ladder: yes leads across to the outcome, and no down to the next line."""
    row = _row_height(rules)
    for at, rule in enumerate(rules):
        y = (at + 0.5) * row
        axes.plot([0.4, 0.4, leaf_x], [y - row * bool(at), y, y], color=LINE, linewidth=1.3, zorder=0)
        _leaf(axes, rules, at, leaf_x, y)
        if rule.line:
            _test(axes, 0, y, _LINE_BOX, _line_text(rule))
            axes.text(_LINE_BOX + 0.2, y - 0.05, "yes", color=MUTED, fontsize=8.5)
            axes.text(0.48, y + row / 2, "no", va="center", color=MUTED, fontsize=8.5)


def _test(axes: Axes, x: float, y: float, width: float, text: str) -> None:
    _box(axes, x, y, width, _height(text), "white", MUTED)
    axes.text(x + width / 2, y, text, ha="center", va="center", color=INK, fontsize=9, linespacing=1.3)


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
    _test(axes, x, y, _BOX, text)
    return x, y


def _leaf(axes: Axes, rules: RuleSet, at: int, x: float, y: float) -> None:
    rule = rules[at]
    shade = colour(rules.classes, rule.outcome)
    _box(axes, x, y, _LEAF, _ROW - 0.14, wash(shade), shade)
    title = shorten(f"{rule.name} · {sentences.outcome(rule.outcome)}", 25, placeholder="…")
    axes.text(x + 0.12, y - 0.09, title, va="center", fontweight="bold")
    axes.text(
        x + 0.12, y + 0.12, sentences.support(rule, rules).partition(", catches")[0], va="center", fontsize=8
    )


def _box(axes: Axes, x: float, y: float, width: float, height: float, face: str, edge: str) -> None:
    rounded = "round,pad=0,rounding_size=0.07"
    axes.add_patch(FancyBboxPatch((x, y - height / 2), width, height, rounded, fc=face, ec=edge, lw=0.9))
