"""Rules as a SQL CASE expression."""

from collections.abc import Sequence
from typing import Literal, TypeAlias, get_args

from elsewise.errors import ElsewiseError, suggest
from elsewise.results.conditions import Condition, Label

# MySQL, BigQuery and Spark read double quotes as text, and a backslash in text as an escape.
Dialect: TypeAlias = Literal["standard", "mysql"]


def case(rules: Sequence[tuple[Sequence[Condition], Label]], dialect: Dialect) -> str:
    """One WHEN for each rule. NULL is the missing value."""
    if dialect not in get_args(Dialect):
        raise ElsewiseError(f"There is no SQL dialect {dialect!r}. {suggest(dialect, get_args(Dialect))}")
    lines = [
        f"  WHEN {' AND '.join(_test(each, dialect) for each in conditions) or '1 = 1'}"
        f" THEN {_literal(outcome, dialect)}"
        for conditions, outcome in rules
    ]
    return "\n".join(["CASE", *lines, "END"])


def _test(condition: Condition, dialect: Dialect) -> str:
    name = _quoted(str(condition.feature), "`" if dialect == "mysql" else '"')
    if condition.values == ():
        return f"{name} IS NOT NULL" if condition.negated else f"{name} IS NULL"
    bounds = ((">", condition.low), ("<=", condition.high))
    tests = [f"{name} {sign} {_literal(bound, dialect)}" for sign, bound in bounds if bound is not None]
    if condition.values:
        values = ", ".join(_literal(value, dialect) for value in condition.values)
        tests.append(f"{name} {'NOT IN' if condition.negated else 'IN'} ({values})")
    test = " AND ".join(tests)
    return f"({test} OR {name} IS NULL)" if condition.missing else test


def _literal(value: Label, dialect: Dialect) -> str:
    if isinstance(value, str):
        return _quoted(value.replace("\\", "\\\\") if dialect == "mysql" else value, "'")
    return str(value).upper().removesuffix(".0")


def _quoted(text: str, mark: str) -> str:
    return mark + text.replace(mark, mark * 2) + mark
