"""The rules report."""

from functools import partial

from elsewise.report.page import picture_url, render
from elsewise.report.palette import colour
from elsewise.results.conditions import Label
from elsewise.results.rules import RuleSet, sentences
from elsewise.results.shares import percent


def rules_page(rules: RuleSet) -> str:
    """The verdict, the rules, the tree, each question's examples, then the disagreements."""
    return render(
        "rules.html",
        rules=rules,
        branches=list(zip(rules.branches(), rules.examples.sides, strict=False)),
        text=sentences,
        percent=percent,
        colour=partial(colour, rules.classes),
        measured=partial(_measured, rules),
        picture_url=picture_url,
    )


def _measured(rules: RuleSet, feature: str | int, value: Label | None) -> str:
    return sentences.measured(
        rules.measurement(feature), value, [each for rule in rules for each in rule.line]
    )
