"""What every check starts from: the cases, their measurements, and what the model said of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from elsewise.arrays import Floats, Ints
from elsewise.outcome import Outcome, Outputs
from elsewise.results.audit import Exhibit
from elsewise.results.conditions import Column, Condition, Conjunction, Measurement, merged, read_columns
from elsewise.results.rules.sentences import amount, measured
from elsewise.results.shares import percent
from elsewise.rules.bins import Bins
from elsewise.rules.examples import Draw, shown_value, spread

ALPHA = 0.01
"""The chance that one check reports a fault that is not there, so that all five stay within 5%."""
FEWEST_CASES = 40
"""With fewer, each part is too small for any test to pass."""
EXHIBITS = 6


@dataclass(frozen=True, eq=False)
class Observations:
    """One row of `table` for each case. Cases on which the model failed take no part."""

    table: pd.DataFrame
    measurements: Sequence[Measurement]
    outcome: Outcome
    outputs: Outputs
    cases: Sequence[Any]
    """The index labels or paths by which findings list their cases."""
    titles: Sequence[str]
    names: Mapping[str, str] = field(default_factory=dict)
    noun: str = "rows"
    seed: int = 0
    clusters: Ints | None = None
    """Cases with one number, such as one patient's images, stay in the same fold."""
    picture: Draw | None = None

    @cached_property
    def rows(self) -> Ints:
        return np.flatnonzero(np.isfinite(self.outputs.scores).all(axis=1))

    def folds(self, count: int) -> list[Ints]:
        """Random parts of the rows, so that what is discovered in some can be confirmed in another."""
        clusters = self.rows if self.clusters is None else self.clusters[self.rows]
        distinct, place = np.unique(clusters, return_inverse=True)
        fold = np.random.default_rng(self.seed).permutation(len(distinct))[place] % count
        return [self.rows[fold == at] for at in range(count)]

    @cached_property
    def halves(self) -> tuple[Ints, Ints]:
        first, second = self.folds(2)
        return first, second

    @cached_property
    def columns(self) -> dict[str | int, Column]:
        return read_columns(self.table, self.measurements)

    @cached_property
    def bins(self) -> Bins:
        """A fault may lie where a thing is absent, or in an odd measurement, so wording hardly counts."""
        neutral = [replace(m, directed=False, plainness=(3 + m.plainness) / 4) for m in self.measurements]
        return Bins(neutral, self.columns, self.rows)

    @cached_property
    def probabilities(self) -> Floats:
        """Margins are put on that scale too. The checks recalibrate both."""
        scores = np.nan_to_num(self.outputs.scores)
        return np.asarray(scores if self.outcome.probabilities else softmax(scores, axis=1))

    def worded(self, conditions: Conjunction) -> Conjunction:
        by_feature = {each.feature: each for each in self.measurements}
        stated = (self._affirmed(each, by_feature[each.feature]) for each in merged(conditions))
        return tuple(by_feature[each.feature].word(each, self.names) for each in stated)

    def _affirmed(self, condition: Condition, measurement: Measurement) -> Condition:
        """A finding speaks of these cases alone, so a negation can name the one category that it leaves."""
        if not (condition.negated and condition.values):
            return condition
        column = self.columns[condition.feature]
        left = pd.unique(column[condition.holds(column)])
        if len(left) != 1 or left[0] not in (measurement.categories or ()):
            return condition
        return replace(condition, values=(left[0],), negated=False, missing=False)

    def where(self, conditions: Conjunction) -> str:
        return " and ".join(map(str, self.worded(conditions)))

    def listed(self, rows: Ints) -> tuple[Any, ...]:
        return tuple(self.cases[row] for row in rows.tolist())

    def count(self, rows: Ints) -> str:
        """So many cases, and their share of all."""
        return f"{len(rows):,} {self.noun}, {percent(len(rows) / len(self.rows))}"

    def said(self, outputs: Outputs, row: int) -> str:
        """A model's answer for one case, in a word or two."""
        if self.outcome.classes is None:
            return amount(outputs.scores[row, -1])
        return str(self.outcome.label(outputs.decisions[row]))

    def exhibits(
        self, rows: Ints, details: Callable[[int], Mapping[str, str]], conditions: Conjunction = ()
    ) -> tuple[Exhibit, ...]:
        """A few of the rows, evenly spaced, with their values for the conditions and some further details."""
        worded = self.worded(conditions)
        tested = [each for each in self.measurements if any(c.feature == each.feature for c in worded)]

        def exhibit(row: int) -> Exhibit:
            values = [
                (
                    each.title(self.names),
                    measured(each, shown_value(each, self.columns[each.feature][row]), worded),
                )
                for each in ([] if self.picture else tested)
            ]
            picture = self.picture(row, worded) if self.picture else None
            return Exhibit(self.titles[row], (*values, *details(row).items()), picture)

        return tuple(map(exhibit, spread(rows, EXHIBITS).tolist()))
