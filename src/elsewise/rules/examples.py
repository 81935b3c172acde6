"""Cases to show beside the rules: both sides of every split, and where rules and model disagree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from elsewise.arrays import Bools, Ints
from elsewise.frames import to_pandas
from elsewise.numeric import as_printed, roundest
from elsewise.results.conditions import Column, Condition, Conjunction, Measurement, passing, read_columns
from elsewise.results.jsonable import as_python
from elsewise.results.rules import RuleSet
from elsewise.results.rules.evidence import UNLISTED, Bar, BranchExamples, Example, Examples
from elsewise.results.rules.rule_set import Branch

Draw: TypeAlias = Callable[[int, Conjunction], bytes]

# A picture costs a pass through the network, so only a few cases get one. A line of a list is about the
# cases that it takes, and the next lines show the others.
_PER_SIDE, _PICTURED_DISAGREEMENTS = 4, 6
# A regression differs from its rules everywhere, so only the largest differences are told.
_LARGEST_DIFFERENCES = 20
_BARS_PER_SIDE = 4
# How far a bar's edge may be from its quartile, to be a round number.
_SLACK = 0.08


def illustrate(
    rules: RuleSet,
    table: Any,
    outputs: Any,
    *,
    rows: Ints,
    picture: Draw | None = None,
    titles: Sequence[str] | None = None,
    labels: Any = None,
) -> RuleSet:
    """Attach examples taken from `rows`. `picture(row, conditions)` draws a row with their regions."""
    columns = read_columns(to_pandas(table, "rows")[0], rules.measurements)
    truth = None if labels is None else np.asarray(labels, dtype=object)
    cases = _Illustrator(rules, columns, np.asarray(outputs), rules.fired(table), truth, titles, picture)
    rows = np.asarray(rows, dtype=int)
    sides = tuple(cases.sides(branch, rows) for branch in rules.branches())
    return replace(rules, examples=Examples(sides, cases.disagreements(rows)))


@dataclass(frozen=True)
class _Illustrator:
    rules: RuleSet
    columns: dict[str | int, Column]
    model: Column
    fired: Ints
    truth: Column | None
    titles: Sequence[str] | None
    picture: Draw | None

    def sides(self, branch: Branch, rows: Ints) -> BranchExamples:
        reached = passing(branch.path, self.columns, len(self.fired)) & (self.fired >= branch.first_rule)
        condition, column, rows = (
            branch.condition,
            self.columns[branch.condition.feature],
            rows[reached[rows]],
        )
        if condition.values is None:
            rows = rows[np.argsort(column[rows], kind="stable")]
        passed, in_list = condition.holds(column[rows]), bool(self.rules.lines)
        shown = (condition, *branch.path) if in_list else (condition,)
        yes, no = (
            tuple(self._example(row, shown) for row in spread(side[::-1], most))
            for side, most in (
                (rows[passed], _PER_SIDE),
                (rows[~passed], 0 if in_list and self.picture else _PER_SIDE),
            )
        )
        intervals = _intervals(self.rules.measurement(condition.feature), condition, column[rows])
        bars = [self._bar(name, rows[inside], passed[inside]) for name, inside in intervals if inside.any()]
        return BranchExamples(yes, no, tuple(bars))

    def disagreements(self, rows: Ints) -> tuple[Example, ...]:
        said = np.array(self.rules.outcomes, dtype=object)[self.fired[rows]]
        if self.rules.classes is None:
            wrong = rows[np.argsort(-np.abs(said - self.model[rows]), kind="stable")[:_LARGEST_DIFFERENCES]]
        else:
            wrong = rows[said != self.model[rows]]
            wrong = wrong[np.argsort(self.fired[wrong], kind="stable")]
        pictured = set(spread(wrong, _PICTURED_DISAGREEMENTS))
        # The last line of a list has no conditions, so its cases show what the other lines ask of them.
        asked = tuple(condition for rule in self.rules for condition in rule.line)
        return tuple(
            self._example(row, self.rules[self.fired[row]].line or asked, row in pictured) for row in wrong
        )

    def _example(self, row: int, conditions: Conjunction, pictured: bool = True) -> Example:
        features = dict.fromkeys(condition.feature for condition in conditions)
        worded = tuple(map(self.rules.worded, conditions)) if self.picture and pictured else ()
        return Example(
            title=str(self.titles[row]) if self.titles is not None else f"row {row + 1}",
            values=tuple(
                (feature, shown_value(self.rules.measurement(feature), self.columns[feature][row]))
                for feature in features
            ),
            model=as_python(self.model[row]),
            rule=int(self.fired[row]),
            truth=None if self.truth is None else _value(self.truth[row]),
            picture=self.picture(int(row), worded) if self.picture and pictured else None,
        )

    def _bar(self, name: str, rows: Ints, passed: Bools) -> Bar:
        model, classes = self.model[rows], self.rules.classes
        outputs = [model.mean()] if classes is None else [np.sum(model == label) for label in classes]
        return Bar(name, bool(passed[0]), len(rows), tuple(map(float, outputs)))


def shown_value(measurement: Measurement, cell: Any) -> Any:
    """A cell as a Python value, unless it could identify somebody."""
    value = _value(cell)
    return value if value is None or measurement.may_show(value) else UNLISTED


def _value(cell: Any) -> Any:
    if pd.isna(cell):
        return None
    return float(str(cell)) if isinstance(cell, np.floating) else as_python(cell)


def spread(rows: Ints, most: int) -> Ints:
    """Evenly spaced rows, so that the examples are typical and not the most flattering."""
    shown = min(most, len(rows))
    return rows.take((2 * np.arange(shown) + 1) * len(rows) // max(2 * shown, 1))


def _intervals(measurement: Measurement, condition: Condition, column: Column) -> list[tuple[str, Bools]]:
    """Named groups of values, none of which straddles the condition."""
    known, passed = ~pd.isna(column), condition.holds(column)
    groups = [("missing", ~known)]
    if measurement.categories is not None:
        for side in (known & ~passed, known & passed):
            by_count = pd.Series(column[side], dtype=object).value_counts().index
            common = list(filter(measurement.may_show, by_count))[:_BARS_PER_SIDE]
            groups += [(measurement.category(value), side & _among(column, [value])) for value in common]
            groups.append(("others", side & ~_among(column, common)))
        return groups
    groups += [(f"code {code:g}", column == code) for code in measurement.codes]
    known &= ~np.isin(column, measurement.codes)
    cuts = {*_quartiles(column[known & passed]), *_quartiles(column[known & ~passed])}
    cuts |= {bound for bound in (condition.low, condition.high) if bound is not None}
    least, most = measurement.amounts or (-np.inf, np.inf)
    for low, high in pairwise([None, *sorted(cut for cut in cuts if least <= cut < most), None]):
        groups.append((_range_name(measurement, low, high), known & Condition("", low, high).holds(column)))
    return groups


def _among(column: Column, values: list[Any]) -> Bools:
    return Condition("", values=tuple(values)).holds(column)


def _quartiles(values: Column) -> list[float]:
    values = values[np.isfinite(values)]
    if len(values) < 5 * _BARS_PER_SIDE:
        return []
    around = np.quantile(values, np.add.outer([-_SLACK, _SLACK], [0.25, 0.5, 0.75]), method="lower")
    return list(roundest(*map(as_printed, around)).tolist())


def _range_name(measurement: Measurement, low: float | None, high: float | None) -> str:
    if len(measurement.unit) > len("{} km"):
        measurement = replace(measurement, unit="{}")
    if low is None:
        return "any amount" if high is None else f"up to {measurement.number(high)}"
    if high is None:
        return f"over {measurement.number(low)}"
    return f"{measurement.number(low)} to {measurement.number(high)}"
