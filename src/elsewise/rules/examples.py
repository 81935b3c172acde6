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
from elsewise.results.conditions import Column, Condition, Measurement, read_columns
from elsewise.results.jsonable import as_python
from elsewise.results.rules import RuleSet
from elsewise.results.rules.evidence import Bar, Example, Examples, SplitExamples
from elsewise.results.rules.tree import passing

Draw: TypeAlias = Callable[[int, tuple[str, ...]], bytes]

_PER_SIDE = 4
_DISAGREEMENTS = 8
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
    """Attach examples taken from `rows`. `picture(row, subjects)` draws a row with those concepts marked."""
    columns = read_columns(to_pandas(table, "rows")[0], rules.measurements)
    truth = None if labels is None else np.asarray(labels, dtype=object)
    cases = _Illustrator(rules, columns, np.asarray(outputs), rules.fired(table), truth, titles, picture)
    rows = np.asarray(rows, dtype=int)
    sides = tuple(
        cases.sides(split.condition, rows[passing(path, columns, len(cases.model))[rows]])
        for split, path in rules.splits()
    )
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

    def sides(self, condition: Condition, rows: Ints) -> SplitExamples:
        column = self.columns[condition.feature]
        if condition.low is not None:
            rows = rows[np.argsort(column[rows], kind="stable")]
        passed = condition.holds(column[rows])
        yes, no = (
            tuple(self._example(row, [condition]) for row in _spread(side, _PER_SIDE))
            for side in (rows[passed][::-1], rows[~passed][::-1])
        )
        intervals = _intervals(self.rules.measurement(condition.feature), condition, column[rows])
        bars = [self._bar(name, rows[inside], passed[inside]) for name, inside in intervals if inside.any()]
        return SplitExamples(yes, no, tuple(bars))

    def disagreements(self, rows: Ints) -> tuple[Example, ...]:
        said = np.array(self.rules.outcomes, dtype=object)[self.fired[rows]]
        if self.rules.classes is None:
            chosen = rows[np.argsort(-np.abs(said - self.model[rows]), kind="stable")[:_DISAGREEMENTS]]
        else:
            wrong = rows[said != self.model[rows]]
            chosen = _spread(wrong[np.argsort(self.fired[wrong], kind="stable")], _DISAGREEMENTS)
        return tuple(self._example(row, self.rules[self.fired[row]].conditions) for row in chosen)

    def _example(self, row: int, conditions: Sequence[Condition]) -> Example:
        measurements = [self.rules.measurement(condition.feature) for condition in conditions]
        subjects = tuple(dict.fromkeys(subject for each in measurements for subject in each.subjects))
        return Example(
            title=str(self.titles[row]) if self.titles is not None else f"row {row + 1}",
            values=tuple((each.feature, _value(self.columns[each.feature][row])) for each in measurements),
            model=as_python(self.model[row]),
            rule=int(self.fired[row]),
            truth=None if self.truth is None else _value(self.truth[row]),
            picture=self.picture(int(row), subjects) if self.picture else None,
        )

    def _bar(self, name: str, rows: Ints, passed: Bools) -> Bar:
        model, classes = self.model[rows], self.rules.classes
        outputs = [model.mean()] if classes is None else [np.sum(model == label) for label in classes]
        return Bar(name, bool(passed[0]), len(rows), tuple(map(float, outputs)))


def _value(cell: Any) -> Any:
    if pd.isna(cell):
        return None
    return float(str(cell)) if isinstance(cell, np.floating) else as_python(cell)


def _spread(rows: Ints, most: int) -> Ints:
    """Evenly spaced rows, so that the examples are typical and not the most flattering."""
    shown = min(most, len(rows))
    return rows.take((2 * np.arange(shown) + 1) * len(rows) // max(2 * shown, 1))


def _intervals(measurement: Measurement, condition: Condition, column: Column) -> list[tuple[str, Bools]]:
    """Named groups of values, none of which straddles the condition."""
    known, passed = ~pd.isna(column), condition.holds(column)
    groups = [("missing", ~known)]
    if measurement.categories is not None:
        for side in (known & ~passed, known & passed):
            common = list(pd.Series(column[side], dtype=object).value_counts().index[:_BARS_PER_SIDE])
            groups += [(measurement.category(value), side & _among(column, [value])) for value in common]
            groups.append(("others", side & ~_among(column, common)))
        return groups
    cuts = {*_quartiles(column[known & passed]), *_quartiles(column[known & ~passed])}
    if condition.low is not None:
        cuts.add(condition.low)
    for low, high in pairwise([None, *sorted(cuts), None]):
        groups.append((_range_name(measurement, low, high), Condition("", low, high).holds(column)))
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
        return "known" if high is None else f"up to {measurement.number(high)}"
    if high is None:
        return f"over {measurement.number(low)}"
    return f"{measurement.number(low)} to {measurement.number(high)}"
