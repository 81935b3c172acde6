"""The rules report."""

import warnings
from functools import partial
from io import BytesIO

from matplotlib import rc_context
from matplotlib.figure import Figure

from elsewise.report.page import data_url, picture_url, render
from elsewise.report.rule_figures import rule_figures
from elsewise.report.style import STYLE, colour, wash
from elsewise.results.conditions import Label
from elsewise.results.rules import RuleSet, sentences
from elsewise.results.shares import percent


def rules_page(rules: RuleSet) -> str:
    """The verdict, the rules, the tree, each question's examples, then the disagreements."""
    drawings = {name: _drawing(figure) for name, figure in rule_figures(rules, pictures=False).items()}
    return render(
        "rules.html",
        rules=rules,
        drawings=drawings,
        branches=list(zip(rules.branches(), rules.examples.sides, strict=False)),
        text=sentences,
        percent=percent,
        colour=partial(colour, rules),
        wash=wash,
        measured=partial(_measured, rules),
        picture_url=picture_url,
    )


def _drawing(figure: Figure) -> dict[str, str | float]:
    svg = BytesIO()
    with rc_context(STYLE), warnings.catch_warnings():
        # Matplotlib only measures the text. The browser, which has more fonts, draws it.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(svg, format="svg", transparent=True, metadata={"Date": None, "Creator": None})
    return {"url": data_url(svg.getvalue(), "image/svg+xml"), "inches": figure.get_figwidth()}


def _measured(rules: RuleSet, feature: str | int, value: Label | None) -> str:
    return sentences.measured(
        rules.measurement(feature), value, [each for rule in rules for each in rule.line]
    )
