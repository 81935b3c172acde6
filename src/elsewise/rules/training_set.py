"""What a search for rules is given: binned rows, a criterion, and limits on size."""

from collections.abc import Iterable, Set
from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from elsewise.arrays import Floats, Ints
from elsewise.results.conditions import Column, Condition
from elsewise.rules.bins import Bins, CandidateSplits
from elsewise.rules.criteria import Criterion

# What the least plain condition must gain, as a share of the loss of having no rules.
_PRICE_OF_COMPLEXITY = 0.01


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

    @cached_property
    def root_loss(self) -> float:
        return float(self.criterion.loss(self.sums(self.rows)))

    @property
    def price(self) -> float:
        """With few rows a gain may well be chance, so it must be larger."""
        return max(_PRICE_OF_COMPLEXITY * self.root_loss, sqrt(max(self.root_loss, 0)) / 3)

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

    def divide(self, condition: Condition, rows: Ints) -> tuple[Ints, Ints]:
        passed = condition.holds(self.columns[condition.feature][rows])
        return rows[passed], rows[~passed]
