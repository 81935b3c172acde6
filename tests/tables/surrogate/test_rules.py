import re
import sqlite3
from datetime import timedelta, timezone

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


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York", timezone(timedelta(hours=-3)), "UTC"])
def test_days_begin_in_the_columns_own_time_zone(zone):
    rows = pd.DataFrame({"opened": pd.date_range("2024-02-01", periods=600, freq="3h", tz=zone)})
    rules = ew.TableExplainer(lambda x: x.opened >= pd.Timestamp("2024-03-02", tz=zone), rows).rules()
    rules, wanted = ew.RuleSet.from_json(rules.to_json()), [False] * 240 + [True] * 360
    elsewhere = rows.assign(opened=rows.opened.dt.tz_convert("Asia/Kolkata"))
    assert rules.predict(rows).tolist() == rules.predict(elsewhere).tolist() == wanted
    assert in_sqlite(rules.to_sql(), rows) == in_duckdb(rules.to_sql(), elsewhere) == wanted


@pytest.mark.parametrize("name", [1.5, 7, ("a", "b"), pd.Timestamp("2024-01-01"), "{0} {x}", ""])
def test_any_name_of_a_column_survives_json(name):
    rows = applicants(200)[["used", "income"]].set_axis(pd.Index([name, "b"], tupleize_cols=False), axis=1)
    rules = ew.TableExplainer(lambda x: x.iloc[:, 0] > 0.5, rows).rules(1)
    again = ew.RuleSet.from_json(rules.to_json())
    assert again == rules
    assert again.predict(rows).tolist() == (rows.iloc[:, 0] > 0.5).tolist()


def test_one_row_as_a_dict_or_a_series():
    rows = applicants(300)
    rules = ew.TableExplainer(risk, rows, classes=["good", "bad"]).rules()
    row = {"income": 50_000, "used": 0.9, "job": "clerk"}
    assert rules.predict(row).tolist() == rules.predict(pd.Series(row)).tolist() == ["bad"]
    assert rules.predict(row | {"used": None}).tolist() == ["good"]


@pytest.mark.parametrize("failure", [np.nan, np.inf])
def test_a_regression_that_fails_on_one_row(failure):
    rows = applicants(200).assign(debt=[-1, *[0] * 199])
    rules = ew.TableExplainer(lambda x: np.where(x.debt < 0, failure, 5.5 + (x.used > 0.5)), rows).rules(1)
    assert sorted(rule.outcome for rule in rules) == [5.5, 6.5]
    assert "failed on 1 row," in str(rules)


def test_labels_are_matched_and_cases_are_named_by_the_index():
    rows = applicants().set_index("customer_id")
    labels = pd.Series(np.where(risk(rows) >= 0.2, "bad", "good"), rows.index).sample(frac=1, random_state=0)
    rules = ew.TableExplainer(risk, rows, classes=["good", "bad"], threshold=0.2).rules(1, labels=labels)
    assert rules.evidence.model_accuracy.value == 1
    for case in rules.examples.disagreements:
        assert rules.predict(rows.loc[case.title])[0] != labels[case.title] == case.model
    assert len(rules.examples.disagreements) == rules.evidence.count - rules.evidence.fidelity.hits > 0
    assert rules.setting == {
        "Model": "risk",
        "Data": "900 reference rows, 3 columns",
        "Cut-off": '"bad" from a probability of 20%',
    }


@pytest.mark.parametrize("form", ["tree", "list"])
@pytest.mark.parametrize("ordered", [False, True])
def test_a_value_that_few_rows_share_is_never_shown(form, ordered):
    emails = [f"person{at}@example.org" for at in range(120)] + ["none given"] * 500 + ["withheld"] * 280
    rows = applicants().assign(email=pd.Categorical(emails, ordered=ordered))
    model = lambda x: (x.email.astype(str) < "q") & (x.email != "none given") & (x.used > 0.1)  # noqa: E731
    rules = ew.TableExplainer(model, rows).rules(1, form=form)
    assert rules[0].conditions[0].feature == "email"
    assert "person" not in rules.to_html() + rules.to_json() + rules.to_sql()


@pytest.mark.parametrize(
    ("model", "sentence"),
    [
        (lambda x: x.months < 0, "months is the code -9 or -7"),
        (lambda x: x.months > -9, "months is not the code -9"),
        (lambda x: x.months <= 20, "(months is at most 20 or the code -9 or -7)"),
        (lambda x: x.months.between(0, 20), "months is at most 20, but not the code -9 or -7"),
        (lambda x: x.months.between(-7, 20), "(months is at most 20 or the code -7, but not the code -9)"),
        (lambda x: x.months > 20, "(months is more than 20 or the code 999)"),
    ],
)
def test_special_codes_are_told_as_codes(model, sentence):
    rows = pd.DataFrame({"months": np.tile([-9, -9, -7, -7, 999, *range(41)], 10)})
    rules = ew.TableExplainer(model, rows, policy=ew.Policy(special={"months": [-9, -8, -7, 999]})).rules(2)
    assert rules.fidelity == 1
    assert [str(rule) for rule in rules if rule.outcome] == [f"IF {sentence} THEN True"]
