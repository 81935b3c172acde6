"""What a search for rules is given: binned rows, a criterion, and limits on size."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import sqrt

import numpy as np

from elsewise.arrays import Floats, Ints
from elsewise.numeric import as_printed, roundest
from elsewise.results.conditions import Column, Condition
from elsewise.rules.bins import Bins, CandidateSplits
from elsewise.rules.criteria import Criterion

# What the least plain condition must gain, as a share of the loss of having no rules.
_PRICE_OF_COMPLEXITY = 0.01
# What one more rule must gain, and what a rounder threshold may lose, as shares of that loss.
_PRICE_OF_RULE, _PRICE_OF_ROUNDING = 0.003, 0.0005


@dataclass(frozen=True)
class TrainingSet:
    """Binned rows, the criterion for each, which of them to fit, and how large the rules may be.

    Tests on one feature merge into one condition, so a path may be longer than `max_conditions`.
    """

    columns: dict[str | int, Column]
    bins: Bins
    criterion: Criterion
    rows: Ints
    max_conditions: int
    max_rules: int
    concludes: Mapping[str | int, int] = field(default_factory=dict)
    """For a feature that is evidence for one class, the position of that class."""

    @cached_property
    def root_loss(self) -> float:
        return float(self.criterion.loss(self.sums(self.rows)))

    @property
    def price(self) -> float:
        """With few rows a gain may well be chance, so it must be larger."""
        return max(_PRICE_OF_COMPLEXITY * self.root_loss, sqrt(max(self.root_loss, 0)) / 3)

    @property
    def price_of_rule(self) -> float:
        return _PRICE_OF_RULE * self.root_loss

    @property
    def min_leaf_size(self) -> int:
        return 1 if len(self.rows) < 100 else 3

    def penalties(self, splits: CandidateSplits, count: int, paths: Iterable[Set[str | int]]) -> Floats:
        """The price of each split of `count` rows, on paths that test these features besides."""
        barred = np.minimum(splits.left[0], count - splits.left[0]) < self.min_leaf_size - 0.5
        for tested in paths:
            if len(tested) >= self.max_conditions:
                fresh = np.array([feature not in tested for feature in self.bins.measurements])
                barred |= fresh[self.bins.owner[splits.order]]
        return np.where(barred, np.inf, self.price * splits.complexity)

    def sums(self, rows: Ints) -> Floats:
        return np.asarray(self.criterion.stats[rows].sum(axis=0))

    def losses(self, answers: Floats | float, rows: Ints) -> Floats:
        """What each row loses by its answer."""
        criterion = replace(self.criterion, stats=self.criterion.stats[rows])
        return criterion.row_losses(np.broadcast_to(answers, len(rows)))

    def divide(self, condition: Condition, rows: Ints) -> tuple[Ints, Ints]:
        passed = condition.holds(self.columns[condition.feature][rows])
        return rows[passed], rows[~passed]

    def rounded(self, condition: Condition, rows: Ints, regret: Floats) -> Condition:
        """The condition with its threshold moved to the roundest number that is about as good as the best.

        `regret` is what each row loses by passing the condition.
        """
        if condition.high is not None:
            return self.rounded(condition.opposite(), rows, -regret).opposite()
        landmarks = self.bins.measurements[condition.feature].landmarks
        if condition.low is None or any(mark.value == condition.low for mark in landmarks):
            return condition
        column = self.columns[condition.feature][rows]
        known = np.isfinite(column)
        values, place = np.unique(column[known], return_inverse=True)
        if len(values) < 2:
            return condition
        # costs[i] is for a threshold from values[i] up to values[i + 1], above which rows pass.
        costs = -np.cumsum(np.bincount(place, regret[known]))[:-1]
        best = int(costs.argmin())
        worse = np.flatnonzero(costs > costs[best] + _PRICE_OF_ROUNDING * self.root_loss + 1e-9)
        ends = [worse[worse < best].max(initial=-1) + 1, worse[worse > best].min(initial=len(costs))]
        return replace(condition, low=float(roundest(*as_printed(values[ends]))))
