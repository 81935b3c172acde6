import re
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import elsewise as ew

HOSTILE = 'debt"; DROP TABLE cases; --'
QUOTED = "it's \\ `odd` {0} %s"


def applicants(rows=900, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": random.integers(10, 90, rows) * 1000,
            "used": random.integers(0, 100, rows) / 100,
            "job": random.choice(["clerk", "nurse", "pilot", "none"], rows),
            "customer_id": [f"C{number:05}" for number in range(rows)],
        }
    )


def risk(rows):
    return 0.05 + 0.3 * (rows.income <= 30_000) + 0.6 * ((rows.used > 0.6) & rows.job.isin(["none", "clerk"]))


def test_rules_speak_in_the_policys_labels_and_units_and_honour_the_cut_off():
    policy = ew.Policy(labels={"used": "credit in use"}, units={"income": "€{}"}, formats={"used": ".0%"})
    explainer = ew.TableExplainer(risk, applicants(), policy=policy, classes=["good", "bad"])
    usual, strict = explainer.rules(), explainer.rules(threshold=0.2)
    fresh = applicants(seed=1)
    assert (usual.predict(fresh) == np.where(risk(fresh) > 0.5, "bad", "good")).all()
    assert (strict.predict(pl.from_pandas(fresh)) == np.where(risk(fresh) >= 0.2, "bad", "good")).all()
    assert "credit in use is more than 60%" in str(usual)
    assert "income is at most €30,000" in str(strict)
    assert set(re.findall(r"\bC\d{5}\b", strict.to_html())) == set()
    assert "customer_id" in strict.notes[0]


def test_a_regression_on_an_array():
    rows = np.random.default_rng(0).integers(0, 100, (700, 3)).astype(float)
    rules = ew.TableExplainer(lambda x: 100 + 50.0 * (x[:, 2] > 70), rows).rules()
    assert [str(rule) for rule in rules] == [
        "IF column 2 is more than 70 THEN 150",
        "IF column 2 is at most 70 THEN 100",
    ]
    assert rules.predict(np.array([[0, 0, 71.0]])).tolist() == [150]


def test_ordered_categories_and_one_hot_groups():
    random = np.random.default_rng(0)
    grades = ["E", "D", "C", "B", "A"]
    rows = pd.get_dummies(pd.DataFrame({"colour": random.choice(["red", "green", "blue"], 600)}))
    rows["grade"] = pd.Categorical(random.choice(grades, 600), grades, ordered=True)
    policy = ew.Policy(one_hot={"colour": list(rows)[:3]})
    rules = ew.TableExplainer(lambda x: (x.grade >= "C") & x.colour_red, rows, policy=policy).rules()
    (chosen,) = (rule for rule in rules if rule.outcome)
    assert sorted(map(str, chosen.conditions)) == ['colour is "red"', 'grade is "C" or higher']


def test_evidence_comes_from_real_rows_alone_and_reruns_agree():
    rows = applicants()
    labels = np.where(rows.used > 0.6, "bad", "good")
    explainer = ew.TableExplainer(risk, rows, classes=["good", "bad"])
    rules = explainer.rules(labels=labels)
    assert rules.evidence.count == rules.evidence.accuracy.total == pytest.approx(180, abs=2)
    assert rules.accuracy == pytest.approx(0.8, abs=0.08)
    assert rules == explainer.rules(labels=labels)
    with pytest.raises(ew.ElsewiseError, match="5 values for 900"):
        explainer.rules(labels=labels[:5])


def test_rows_that_the_model_cannot_score_are_left_out():
    explainer = ew.TableExplainer(lambda x: risk(x).where(x.job != "pilot"), applicants(), classes=[0, 1])
    rules = explainer.rules()
    assert rules.fidelity == 1
    assert f"failed on {(applicants().job == 'pilot').sum()} rows" in str(rules)


def awkward(rows, seed, unseen=()):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            HOSTILE: random.normal(0, 1e-7, rows),
            "select": random.choice([QUOTED, "'); --", "01", "NULL", None, *unseen], rows),
            "größe ?": random.integers(-5, 6, rows).astype(float),
            "flag": random.random(rows) < 0.5,
        }
    )
    table.loc[random.random(rows) < 0.15, HOSTILE] = np.nan
    if unseen:
        table.loc[random.random(rows) < 0.1, "größe ?"] = np.nan
    return table


def in_sqlite(sql, cases):
    with sqlite3.connect(":memory:") as database:
        cases.to_sql("cases", database, index=False)
        return [answer for (answer,) in database.execute(f"SELECT {sql} FROM cases")]


def in_duckdb(sql, cases):
    return [answer for (answer,) in duckdb.connect().execute(f"SELECT {sql} FROM cases").fetchall()]


@pytest.mark.parametrize("classes", [["it's", 'a "no"'], None])
def test_sql_agrees_with_predict_in_real_engines(classes):
    def model(rows):
        signs = [
            ~(rows[HOSTILE] < 4e-8),
            rows["select"].isin([QUOTED, "01"]),
            rows["größe ?"].abs() < 3,
            rows.flag,
        ]
        return sum(signs) / (4.1 if classes else 0.3)

    rules = ew.TableExplainer(model, awkward(600, 0), classes=classes).rules(max_depth=4)
    assert len(rules.measurements) == 4
    cases = awkward(2000, 1, unseen=["new"])
    for run in (in_sqlite, in_duckdb):
        answers = run(rules.to_sql(), cases)
        assert (answers if classes else list(map(float, answers))) == rules.predict(cases).tolist()
    assert f"`{HOSTILE}`" in rules.to_sql("mysql")
    assert "'it''s \\\\ `odd`" in rules.to_sql("mysql")


@pytest.mark.parametrize("as_text", [False, True])
def test_dates_are_tested_by_the_day(as_text):
    rows = pd.DataFrame({"opened": pd.date_range("2024-02-01", periods=600, freq="3h")})
    rows = rows.astype(str) if as_text else rows
    rules = ew.TableExplainer(lambda x: pd.to_datetime(x.opened) >= "2024-03-02", rows).rules()
    assert [str(rule) for rule in rules] == [
        "IF opened is after 2024-03-01 THEN True",
        "IF opened is on or before 2024-03-01 THEN False",
    ]
    wanted = [False] * 240 + [True] * 360
    assert in_sqlite(rules.to_sql(), rows) == in_duckdb(rules.to_sql(), rows) == wanted
    assert rules.predict(rows).tolist() == wanted
