"""Rules as a SQL CASE expression."""

from collections.abc import Sequence
from typing import Literal, TypeAlias, get_args

import pandas as pd

from elsewise.errors import ElsewiseError, suggest
from elsewise.results.conditions import Condition, Label, Measurement, day

# MySQL, BigQuery and Spark read double quotes as text, and a backslash in text as an escape.
Dialect: TypeAlias = Literal["standard", "mysql"]


def case(
    rules: Sequence[tuple[Sequence[Condition], Label]], measurements: Sequence[Measurement], dialect: Dialect
) -> str:
    """One WHEN for each rule, and ELSE for the last line of a list. NULL is the missing value."""
    if dialect not in get_args(Dialect):
        raise ElsewiseError(f"There is no SQL dialect {dialect!r}. {suggest(dialect, get_args(Dialect))}")
    tested = {each.feature: each for each in measurements}
    lines = [
        f"  WHEN {' AND '.join(_test(c, tested[c.feature], dialect) for c in conditions) or '1 = 1'}"
        f" THEN {_literal(outcome, dialect)}"
        for conditions, outcome in rules
    ]
    if len(rules) > 1 and not rules[-1][0]:
        lines[-1] = f"  ELSE {_literal(rules[-1][1], dialect)}"
    return "\n".join(["CASE", *lines, "END"])


def _test(condition: Condition, measurement: Measurement, dialect: Dialect) -> str:
    name = _quoted(str(condition.feature), "`" if dialect == "mysql" else '"')
    if condition.values == ():
        return f"{name} IS NOT NULL" if condition.negated else f"{name} IS NULL"
    # A day ends where the next begins, which holds for dates, timestamps and ISO text alike.
    signs = (">=", "<") if measurement.dates else (">", "<=")
    tests = [
        f"{name} {sign} {_literal(_day_after(bound, measurement) if measurement.dates else bound, dialect)}"
        for sign, bound in zip(signs, (condition.low, condition.high), strict=True)
        if bound is not None
    ]
    if condition.values:
        values = ", ".join(_literal(value, dialect) for value in condition.values)
        tests.append(f"{name} {'NOT IN' if condition.negated else 'IN'} ({values})")
    test = " AND ".join(tests)
    return f"({test} OR {name} IS NULL)" if condition.missing else test


def _day_after(days: float, measurement: Measurement) -> str:
    """In a time zone, its midnight with the offset, lest a database read it in its own zone."""
    if (zone := measurement.zone) is None:
        return day(days + 1)
    return str(pd.Timestamp(day(days + 1)).tz_localize(zone, ambiguous=True, nonexistent="shift_forward"))


def _literal(value: Label, dialect: Dialect) -> str:
    if isinstance(value, str):
        return _quoted(value.replace("\\", "\\\\") if dialect == "mysql" else value, "'")
    return str(value).upper().removesuffix(".0")


def _quoted(text: str, mark: str) -> str:
    return mark + text.replace(mark, mark * 2) + mark
