"""One case as a card, for the report and the workbench alike. Its sentences are the policy's own."""

import json
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TypeAlias

from markupsafe import Markup

from elsewise import progress
from elsewise.report import counterfactual_marks as marks
from elsewise.report.page import data_url, render
from elsewise.results.explanation import KEYWORD, Change, Explanation, Passage, Reason, Statements, Voice
from elsewise.results.explanations import Distribution, Explanations
from elsewise.results.jsonable import jsonable

_STATUSES = {"already": "already at the target", "not_found": "no answer", "error": "error"}


@dataclass(frozen=True)
class Line:
    """A statement, cut into `lead`, `first` INSTEAD OF `second`, with the change that it states."""

    change: Change
    lead: str
    first: str
    second: str
    new_first: bool
    reason: Reason | None


Section: TypeAlias = list[str | list[Line]]


@dataclass(frozen=True)
class Cards:
    """What the cards of one page share."""

    voice: Voice
    labels: Mapping[Hashable, str]
    distributions: Mapping[Hashable, Distribution]
    axis: marks.Axis

    @classmethod
    def of(cls, result: Explanations) -> "Cards":
        return cls(result.voice, result.labels, result.distributions, marks.score_axis(result))

    @cached_property
    def numbers(self) -> dict[Hashable, int]:
        """A feature's number names the style that holds its histogram."""
        return {feature: number for number, feature in enumerate(self.distributions)}

    def card(self, case: Explanation, *, link: str = "", editable: bool = False) -> Markup:
        """An `editable` card has the buttons that try an answer and lock a feature."""
        progress.checkpoint()
        opening, *rest = case.passages()
        told = len(list(case.reason_passages())) if case.reasons else 0
        # The sentence that lists the lesser reasons gives way to their own statements.
        why, advice = self._section(rest[:told][:2], case.reasons), self._section(rest[told:], ())
        named = [line.change.feature for part in why if not isinstance(part, str) for line in part]
        lesser = self.reason_lines([reason for reason in case.reasons if reason.feature not in named])
        parts = {
            "opening": opening,
            "why": why,
            "lesser": lesser,
            "advice": advice,
            "status": status_of(case),
        }
        # Each value is JSON by itself, as in the workbench's form.
        trial = json.dumps({str(change.feature): json.dumps(jsonable(change.new)) for change in case.changes})
        shared = {
            "trial": trial,
            "cards": self,
            "marks": marks,
            "case": case,
            "link": link,
            "editable": editable,
        }
        return Markup(render("counterfactual_card.html", **parts, **shared))

    def reason_lines(self, reasons: Sequence[Reason]) -> list[Line]:
        changes = (
            Change(r.feature, r.value, r.usual, r.share, r.label, r.statement, reason=r.code) for r in reasons
        )
        return _lines(Statements(tuple(changes), "reason"), reasons)

    def _section(self, passages: Sequence[Passage], reasons: Sequence[Reason]) -> Section:
        return [p if isinstance(p, str) else _lines(p, reasons) for p in passages if p]


def status_of(case: Explanation) -> str:
    return _STATUSES.get(case.status) or ("fragile answer" if case.answers[0].fragile else "answer found")


def histogram_styles(distributions: Mapping[Hashable, Distribution], wanted: Iterable[Hashable]) -> Markup:
    """Each histogram is in the page once, however many cards show it."""
    features = set(wanted)
    return Markup(
        "".join(
            f".f{number} {{ background-image: url({_histogram(distribution)}); }}\n"
            for number, (feature, distribution) in enumerate(distributions.items())
            if distribution.edges and feature in features
        )
    )


def _lines(statements: Statements, reasons: Sequence[Reason]) -> list[Line]:
    by_feature, lines = {reason.feature: reason for reason in reasons}, []
    for change, text in zip(statements.changes, statements.lines, strict=True):
        first, _, second = text.partition(KEYWORD)
        lead = found[0] if (found := re.match(rf"{re.escape(change.label)} (is|were) ", first)) else ""
        new_first = text != change.statement
        lines.append(
            Line(change, lead, first[len(lead) :], second, new_first, by_feature.get(change.feature))
        )
    return lines


def _histogram(distribution: Distribution) -> str:
    edges, heights = marks.bars(distribution)
    bars = "".join(
        f"M{left + 0.003:.3f} 1v-{height:.2f}H{right - 0.003:.3f}V1z"
        for (left, right), height in zip(pairwise(edges), heights, strict=True)
    )
    # A grey that lets the page shine through suits both themes.
    svg = (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1 1" preserveAspectRatio="none">'
        f'<path fill="#8593a6" fill-opacity=".42" d="{bars}"/></svg>'
    )
    return data_url(svg.encode(), "image/svg+xml")
