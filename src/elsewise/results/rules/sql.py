"""Rules as a SQL CASE expression."""

from collections.abc import Collection, Sequence
from typing import Literal, TypeAlias, get_args

from elsewise.errors import ElsewiseError, suggest
from elsewise.results.conditions import Condition, Label, day

# MySQL, BigQuery and Spark read double quotes as text, and a backslash in text as an escape.
Dialect: TypeAlias = Literal["standard", "mysql"]


def case(
    rules: Sequence[tuple[Sequence[Condition], Label]], dates: Collection[str | int], dialect: Dialect
) -> str:
    """One WHEN for each rule, and ELSE for the last line of a list. NULL is the missing value."""
    if dialect not in get_args(Dialect):
        raise ElsewiseError(f"There is no SQL dialect {dialect!r}. {suggest(dialect, get_args(Dialect))}")
    lines = [
        f"  WHEN {' AND '.join(_test(c, c.feature in dates, dialect) for c in conditions) or '1 = 1'}"
        f" THEN {_literal(outcome, dialect)}"
        for conditions, outcome in rules
    ]
    if len(rules) > 1 and not rules[-1][0]:
        lines[-1] = f"  ELSE {_literal(rules[-1][1], dialect)}"
    return "\n".join(["CASE", *lines, "END"])


def _test(condition: Condition, is_date: bool, dialect: Dialect) -> str:
    name = _quoted(str(condition.feature), "`" if dialect == "mysql" else '"')
    if condition.values == ():
        return f"{name} IS NOT NULL" if condition.negated else f"{name} IS NULL"
    # A day ends where the next begins, which holds for dates, timestamps and ISO text alike.
    signs = (">=", "<") if is_date else (">", "<=")
    tests = [
        f"{name} {sign} {_literal(day(bound + 1) if is_date else bound, dialect)}"
        for sign, bound in zip(signs, (condition.low, condition.high), strict=True)
        if bound is not None
    ]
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
