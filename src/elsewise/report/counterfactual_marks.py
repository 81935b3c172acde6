"""Where things stand on the small drawings of a counterfactual, as shares of their width."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elsewise.results.explanation import Change, Explanation, is_amount
from elsewise.results.explanations import Distribution, Explanations


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    def at(self, value: Any) -> float:
        return min(max((float(value) - self.low) / (self.high - self.low), 0.0), 1.0)


@dataclass(frozen=True)
class Move:
    """A numeric change on its column's histogram."""

    old: float | None
    new: float
    holds: tuple[float, float]


def score_axis(result: Explanations) -> Axis:
    """One axis for all cases: 0 to 1 for probabilities, else what the scores span."""
    answers = (answer for case in result for answer in (*case.answers, case.nearest_miss) if answer)
    scores = [scored.score for scored in (*result, *answers) if scored.score is not None]
    scores += result.voice.cutoffs
    low, high = min(scores, default=0), max(scores, default=1)
    if 0 <= low <= high <= 1 and (high > 0.05 or low == high):
        return Axis(0, 1)
    spare = (high - low) / 20 or 1
    return Axis(low - spare, high + spare)


def move(change: Change, distribution: Distribution | None) -> Move | None:
    if not (distribution and distribution.edges and change.holds and is_amount(change.new)):
        return None
    places = np.linspace(0, 1, len(distribution.edges))

    def at(value: Any) -> float:
        return float(np.interp(float(value), distribution.edges, places))

    return Move(
        at(change.old) if is_amount(change.old) else None,
        at(change.new),
        (at(change.holds[0]), at(change.holds[1])),
    )


def category_shares(change: Change, distribution: Distribution | None) -> tuple[float, float] | None:
    """How common the old and the new category are."""
    if not (distribution and distribution.categories):
        return None
    shares = dict(zip(distribution.categories, distribution.shares, strict=True))
    return shares.get(change.old, 0.0), shares.get(change.new, 0.0)


def leading(case: Explanation, result: Explanations, most: int = 5) -> list[tuple[str, float]]:
    """The labels of the most important features, with their importance."""
    ranked = [(feature, weight) for feature, weight in case.importance.items() if weight >= 0.005]
    return [(result.labels.get(feature, str(feature)), weight) for feature, weight in ranked[:most]]
