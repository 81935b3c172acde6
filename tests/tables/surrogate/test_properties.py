"""On generated tables, the printed rules are the rules: by hand, in SQL and after JSON."""

import operator
import re
import sqlite3
from contextlib import closing
from datetime import date
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import elsewise as ew

from ..generated import CATEGORIES, DATES, NUMBERS, as_numbers, model_for, table_of, tables

SIGNS = {"more than": operator.gt, "at most": operator.le, "after": operator.gt, "on or before": operator.le}


def by_hand(text, row, had_gaps):
    """What a reader of the manual makes of one printed condition, for a row of values as they print."""
    name, _, claim = text.removeprefix("(").partition(" is ")
    value, or_missing = row[name], text.endswith(f" or {name} is missing)")
    if claim in ("missing", "not missing"):
        return (value is None) == (claim == "missing")
    claim = claim.removesuffix(f" or {name} is missing)").removesuffix(f" and {name} is not missing")
    if value is None and name in had_gaps:
        return or_missing
    if name not in CATEGORIES:
        bounds = re.findall(rf"({'|'.join(SIGNS)}) ([-\d,.]+)", claim)
        assert bounds, text
        read = date.fromisoformat if name in DATES else lambda number: Decimal(number.replace(",", ""))
        return all(SIGNS[s](0, 1) if value is None else SIGNS[s](value, read(bound)) for s, bound in bounds)
    if value is None and claim == "False":
        return True
    listed = re.findall(r'"[^"]*"|True|False|\d+', claim)
    if claim.endswith(" or higher"):
        listed = [f'"{grade}"' for grade in "EDCBA" if f'"{grade}"' <= listed[0]]
    return ((f'"{value}"' if isinstance(value, str) else str(value)) in listed) != claim.startswith("not ")


def as_printed(rows):
    def values(name, column):
        if name in NUMBERS:
            return [Decimal(str(number)) for number in as_numbers(column)]
        return column.dt.date if name in DATES else column.astype(object)

    columns = [
        [None if gone else value for value, gone in zip(values(name, column), column.isna(), strict=True)]
        for name, column in rows.items()
    ]
    return [dict(zip(rows, row, strict=True)) for row in zip(*columns, strict=True)]


def in_sql(sql, printed):
    """The answers of SQLite, and of DuckDB unless a column has mixed types."""
    names = list(printed[0])
    cells = [[float(v) if isinstance(v, Decimal) else v for v in row.values()] for row in printed]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"""CREATE TABLE cases ({", ".join(f'"{name}"' for name in names)})""")
        texts = [[str(v) if isinstance(v, date) else v for v in row] for row in cells]
        database.executemany(f"INSERT INTO cases VALUES ({', '.join('?' * len(names))})", texts)
        yield database.execute(f"SELECT {sql} FROM cases").fetchall()
    if "object" not in names:
        with duckdb.connect() as database:
            database.register("cases", pd.DataFrame(cells, columns=names))
            yield database.execute(f"SELECT {sql} FROM cases").fetchall()


def with_edge_cases(data, rules):
    """The rows, new ones with gaps anywhere, and ones that lie exactly on a threshold."""
    fresh = table_of(list(data), 100)
    gapped = [name for name in fresh if name not in ("bool", "object") and name not in DATES]
    parts = [
        data,
        fresh.assign(**{n: fresh[n].mask(fresh.index % 3 == at % 3) for at, n in enumerate(gapped)}),
    ]
    for branch in rules.branches():
        name, cut = branch.condition.feature, branch.condition.low
        if cut is not None and name in NUMBERS:
            parts.append(fresh.head(20).assign(**{name: cut}))
    return parts


@settings(max_examples=settings().max_examples // 3)
@given(tables(), st.sampled_from([2, 3, None]), st.integers(1, 4))
def test_the_printed_rules_are_the_rules(data, classes, depth):
    score = model_for(data)
    bars = np.quantile(score(data), np.linspace(0, 1, (classes or 2) + 1)[1:-1])
    model = score if classes is None else lambda rows: np.array([*"xyz"])[np.digitize(score(rows), bars)]
    assume(pd.Series(model(data)).value_counts().iloc[0] < 0.9 * len(data))
    rules = ew.TableExplainer(model, data).rules(depth, max_rules=6)
    again, had_gaps = ew.RuleSet.from_json(rules.to_json()), data.columns[data.isna().any()]
    assert all(len(rule.conditions) <= depth for rule in rules)
    for rows in with_edge_cases(data, rules):
        printed, predicted = as_printed(rows), rules.predict(rows).tolist()
        fired = [
            [rule.outcome for rule in rules if all(by_hand(str(c), row, had_gaps) for c in rule.conditions)]
            for row in printed
        ]
        assert fired == [[outcome] for outcome in predicted]
        assert again.predict(rows).tolist() == predicted
        for answers in in_sql(rules.to_sql(), printed):
            assert [answer if classes else float(answer) for (answer,) in answers] == predicted
