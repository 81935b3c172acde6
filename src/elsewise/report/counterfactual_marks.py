"""Where things stand on the small drawings of a counterfactual, as shares of their width."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from math import log
from typing import Any, Literal

from elsewise.numeric import roundest
from elsewise.results.explanation import Change, Explanation, Voice, is_amount
from elsewise.results.explanations import Distribution, Explanations


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    logarithmic: bool = False

    @classmethod
    def of(cls, distribution: Distribution) -> "Axis":
        return cls(distribution.edges[0], distribution.edges[-1], distribution.logarithmic)

    @classmethod
    def spanning(cls, scores: Sequence[float], voice: Voice) -> "Axis":
        """0 to 1 for probabilities, unless all are tiny; else what the scores and the cut-offs span."""
        low, high = (end([*scores, *voice.cutoffs], default=0) for end in (min, max))
        if voice.scale == "probability":
            return cls(0, 1 if high > 0.05 or not high else float(roundest(1.1 * high, 2 * high)))
        spare = (high - low) / 20 or 1
        return cls(
            float(roundest(low - 4 * spare, low - spare)), float(roundest(high + spare, high + 4 * spare))
        )

    def at(self, value: Any) -> float:
        number = min(max(float(value), self.low), self.high)
        if self.logarithmic:
            return log(number / self.low) / log(self.high / self.low)
        return (number - self.low) / (self.high - self.low)

    def mark(self, value: Any) -> "Mark":
        return Mark(self.at(value), "below" if value < self.low else "above" if value > self.high else "")


@dataclass(frozen=True)
class Mark:
    """A value that is `beyond` the axis stands at its end."""

    at: float
    beyond: Literal["below", "above", ""]


@dataclass(frozen=True)
class Move:
    """A numeric change on its column's histogram. A missing value or a code has no mark."""

    old: Mark | None
    new: Mark
    holds: tuple[float, float] | None


def score_axis(result: Explanations) -> Axis:
    """One axis for all cases."""
    answers = (answer for case in result for answer in (*case.answers, case.nearest_miss) if answer)
    return Axis.spanning([each.score for each in (*result, *answers) if each.score is not None], result.voice)


def move(change: Change, distribution: Distribution | None) -> Move | None:
    if not (distribution and distribution.edges and is_amount(change.new)):
        return None
    axis, placed = Axis.of(distribution), is_amount(change.old) and change.old not in distribution.codes
    holds = (axis.at(change.holds[0]), axis.at(change.holds[1])) if change.holds else None
    return Move(axis.mark(change.old) if placed else None, axis.mark(change.new), holds)


def bars(distribution: Distribution) -> tuple[list[float], list[float]]:
    """Their edges, and heights up to 1. Square roots keep a thin tail visible beside one towering bar."""
    highest = max(distribution.shares) or 1
    heights = [(share / highest) ** 0.5 for share in distribution.shares]
    return list(map(Axis.of(distribution).at, distribution.edges)), heights


def category_shares(change: Change, distribution: Distribution | None) -> tuple[float, float] | None:
    """How common the old and the new category are."""
    if not (distribution and distribution.categories):
        return None
    shares = dict(zip(distribution.categories, distribution.shares, strict=True))
    return shares.get(change.old, 0.0), shares.get(change.new, 0.0)


def leading(case: Explanation, labels: Mapping[Hashable, str], most: int = 5) -> list[tuple[str, float]]:
    """The labels of the most important features, with their importance."""
    ranked = [(feature, weight) for feature, weight in case.importance.items() if weight >= 0.005]
    return [(labels.get(feature, str(feature)), weight) for feature, weight in ranked[:most]]
