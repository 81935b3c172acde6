import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import elsewise as ew

CLASSES = ["good", "bad"]


def applicants(count=4000, seed=0):
    random = np.random.default_rng(seed)
    columns = {
        "income": random.integers(10, 90, count) * 1000,
        "debt": random.uniform(0, 100, count).round(1),
        "age": random.integers(18, 80, count),
        "cover": random.choice(["basic", "full", "fleet", "<b>none</b>"], count),
    }
    return pd.DataFrame(columns, index=[f"A{at}" for at in range(count)])


def risk(rows):
    return expit(0.15 * (rows.debt - 60) - (rows.income - 50_000) / 10_000).to_numpy()


def drawn(scores, seed=0):
    return np.where(np.random.default_rng([seed, 1]).random(len(scores)) < scores, "bad", "good")


def flipped(labels, where):
    return np.where((labels == "bad") ^ where, "bad", "good")


def corner(rows):
    return ((rows.cover == "fleet") & (rows.age <= 30)).to_numpy()


def explainer(model=risk, rows=None, **options):
    return ew.TableExplainer(model, applicants() if rows is None else rows, classes=CLASSES, **options)


def f1(finding, rows, planted):
    found = rows.index.isin(finding.cases)
    return 2 * (found & planted).sum() / (found.sum() + planted.sum())


@pytest.mark.parametrize(("seed", "threshold"), [(0, None), (1, 0.1), (2, 0.8)])
def test_a_sound_model_gets_no_finding_though_it_errs_near_its_cut_off(seed, threshold):
    rows = applicants(seed=seed)
    audit = explainer(threshold=threshold).audit(rows, labels=drawn(risk(rows), seed), against=risk)
    assert audit.findings == []
    assert str(audit).startswith("The audit found nothing wrong")
    assert [check.kind for check in audit.checks if not check.was_made] == ["recourse"]
    assert "would still honour 100%" in audit.checks[-1].text


def test_a_planted_weak_spot_is_stated_as_its_rule():
    rows = applicants()
    planted, random = corner(rows), np.random.default_rng(7)
    labels = pd.Series(flipped(drawn(risk(rows)), planted & (random.random(len(rows)) < 0.6)), rows.index)
    audit = explainer().audit(labels=labels.sample(frac=1, random_state=0))
    (finding,) = audit.findings
    wrong = (risk(rows) > 0.5) != (labels == "bad")
    assert (finding.kind, set(finding.cases)) == ("errors", set(rows.index[planted]))
    assert 'cover is "fleet"' in finding.text
    assert (
        f"wrong on {wrong[planted].mean():.0%}, against {wrong[~planted].mean():.0%} elsewhere"
        in finding.text
    )
    assert finding.size.interval[0] < 0.58 < finding.size.interval[1]
    assert audit.confusion.counts[1][0] == ((labels == "bad") & wrong).sum()


def test_a_model_that_only_guesses_in_a_corner_has_a_weak_spot():
    rows = applicants(8000)
    table = explainer(lambda x: np.where(corner(x), 0.49, risk(x)))
    (finding,) = table.audit(rows, labels=drawn(risk(rows))).findings
    assert "does clearly better" in finding.text
    assert rows.loc[list(finding.cases)].pipe(corner).mean() > 0.9


def test_a_weak_spot_of_a_regression():
    rows, random = applicants(), np.random.default_rng(7)
    table, truth = ew.TableExplainer(lambda x: x.income * 0.1, rows), random.normal(rows.income * 0.1, 100)
    assert table.audit(labels=truth).findings == []
    (finding,) = table.audit(labels=truth + 500 * corner(rows)).findings
    assert f1(finding, rows, corner(rows)) > 0.95
    assert "too low" in finding.text


def test_swapped_labels_are_counted_and_listed_first():
    rows = applicants(8000)
    swapped = np.random.default_rng(7).random(len(rows)) < 0.03
    audit = explainer().audit(rows, labels=flipped(drawn(risk(rows)), swapped))
    (finding,) = audit.findings
    assert finding.kind == "labels"
    assert finding.size.value == pytest.approx(swapped.mean(), abs=0.01)
    assert pd.Series(swapped, rows.index)[list(finding.cases[:80])].mean() > 0.9
    assert finding.cases == audit.suspects[: len(finding.cases)]


def test_an_overconfident_model_does_not_blame_the_labels():
    rows = applicants(8000)
    table = explainer(lambda x: risk(x) ** 3 / (risk(x) ** 3 + (1 - risk(x)) ** 3))
    assert table.audit(rows, labels=drawn(risk(rows))).findings == []


def test_near_copies_with_other_labels():
    random = np.random.default_rng(7)
    rows = applicants(600).assign(**{f"paid{at}": random.integers(9000, size=600) for at in range(6)})
    labels = drawn(risk(rows))
    more = pd.concat(
        [rows, rows[:3].assign(age=99).rename(index=str.lower), rows[3:5].rename(index=str.lower)]
    )
    labels = np.concatenate([labels, flipped(labels[:3], True), labels[3:5]])
    (finding,) = explainer(rows=more).audit(labels=labels).findings
    assert sorted(finding.cases) == ["A0", "A1", "A2", "a0", "a1", "a2"]


def test_reliance_on_an_identifier():
    rows = applicants(1500).assign(case_id=np.arange(1500) + 70_000)
    (finding,) = explainer(lambda x: np.where(x.case_id > 71_200, 0.9, risk(x)), rows).audit().findings
    assert (finding.kind, "relies on case_id" in finding.text) == ("shortcut", True)
    assert explainer(rows=rows).audit().findings == []


def test_reliance_on_a_missing_value_but_not_on_its_imputation():
    rows = applicants(1500)
    rows["debt"] = rows.debt.mask(np.arange(1500) % 8 == 0)
    audit = explainer(lambda x: np.nan_to_num(risk(x), nan=0.95), rows).audit()
    (finding,) = audit.findings
    assert set(finding.cases) == set(rows.index[rows.debt.isna()])
    assert 'are no longer "bad"' in finding.text
    assert explainer(lambda x: risk(x.fillna({"debt": 50})), rows).audit().findings == []


def test_a_group_that_is_refused_more_often():
    rows, random = applicants(), np.random.default_rng(7)
    table, fair = explainer(), random.choice(["north", "south"], len(rows))
    assert table.audit(groups=fair, target="good").findings == []
    groups = np.where(random.random(len(rows)) < np.where(rows.income < 30_000, 0.8, 0.2), "south", "north")
    for target in ("good", None):
        texts = [finding.text for finding in table.audit(groups=groups, target=target).findings]
        share = (risk(rows) > 0.5)[groups == "south"].mean()
        assert any(f'"south", {share:.0%} are scored "bad"' in text for text in texts)


def test_a_group_with_fewer_ways_out_and_one_that_pays_more():
    rows = applicants(1000)
    stuck = explainer(
        lambda x: (x.debt > 50) | ((x.cover == "fleet") & (x.age > 30)),
        policy=ew.Policy(freeze=["age", "cover"]),
    )
    findings = stuck.audit(rows, groups=rows.cover == "fleet", target="good").findings
    assert any('"True"' in each.text and "no allowed way" in each.text for each in findings)
    far = (rows.debt > 75) | (rows.debt < 25)
    (finding,) = explainer(lambda x: x.debt > 50).audit(rows, groups=far, target="good").findings
    assert finding.size.value > 1.5
    assert set(finding.cases) == set(rows.index[rows.debt > 75])


def test_a_gap_is_told_through_the_reason_behind_it_even_if_that_is_frozen():
    rows = applicants(1500)
    table = explainer(
        lambda x: 1 / (1 + np.exp((60 - x.debt) / 10 - 2 * (x.cover == "fleet"))),
        policy=ew.Policy(freeze="cover"),
    )
    finding = table.audit(rows, groups=rows.cover == "fleet", target="good").findings[0]
    assert " is cover for " in finding.text
    assert finding.text.endswith("against 0%.")


def test_where_a_second_model_differs_and_what_it_honours():
    rows = applicants()
    (finding,) = (
        explainer().audit(against=lambda x: np.where(corner(x), 0.9, risk(x)), target="good").findings
    )
    changed = corner(rows) & (risk(rows) <= 0.5)
    assert (finding.kind, 'says "bad" in place of "good"' in finding.text) == ("difference", True)
    assert f1(finding, rows, corner(rows)) > 0.8
    assert rows.index.isin(finding.cases)[changed].mean() > 0.95
    assert "would still honour 9" in finding.text


def test_a_second_model_is_matched_by_its_classes_and_columns():
    rows = applicants(800)
    labels = drawn(risk(rows))
    first = LogisticRegression().fit(rows[["debt"]], labels)
    reverse = ew.TableExplainer(
        lambda x: first.predict_proba(x[["debt"]])[:, ::-1], rows, classes=["good", "bad"]
    )
    table = ew.TableExplainer(first, rows)
    assert table.audit(pl.from_pandas(rows), against=reverse).findings == []
    assert table.audit(rows, against=LogisticRegression().fit(rows[["income"]], labels)).findings
    with pytest.raises(ew.ElsewiseError, match="gives 0, 1, and the first model 'bad', 'good'"):
        table.audit(against=LogisticRegression().fit(rows[["debt"]], (labels == "bad").astype(int)))


def test_the_report_and_the_files():
    rows = applicants()
    planted = ((rows.cover == "<b>none</b>") & (rows.age > 60)).to_numpy()
    audit = explainer().audit(labels=flipped(drawn(risk(rows)), planted))
    page, record, cases = audit.to_html(), json.loads(audit.to_json()), rows.index[planted].tolist()
    assert "<b>none" not in page
    assert "&lt;b&gt;none" in page
    assert record["findings"][0]["cases"] == audit.to_frame().case.tolist() == cases
    assert record["confusion"]["classes"] == CLASSES


@pytest.mark.parametrize("count", [1, 30, 45])
def test_a_handful_of_rows_and_rows_that_fail(count):
    rows = applicants(count + 2).assign(age=[-1, -1, *[40] * count])
    table = explainer(lambda x: np.where(x.age < 0, np.nan, risk(x)))
    audit = table.audit(rows, labels=drawn(risk(rows)), groups=rows.cover, against=risk)
    assert audit.findings == []
    assert "fails on 2" in audit.setting["Data"]
    assert audit.checks[1].was_made == (count > 40)


def test_labels_of_0_and_1_make_a_bare_score_a_probability():
    rows = applicants(600)
    audit = ew.TableExplainer(risk, rows).audit(
        labels=drawn(risk(rows)) == "bad", groups=rows.cover, against=risk
    )
    assert (audit.confusion.classes, audit.findings) == ((0, 1), [])
    assert all(check.was_made for check in audit.checks)


def test_dormant_accounts_are_no_copies_of_each_other():
    random, dormant = np.random.default_rng(7), np.arange(2000) < 200
    paid = {f"paid{at}": np.where(dormant, 0, random.integers(9000, size=2000)) for at in range(18)}
    rows = applicants(2000).assign(debt=50.0, **paid)
    assert explainer(rows=rows).audit(labels=drawn(risk(rows))).findings == []


def test_a_balance_that_stands_still_does_not_make_two_people_copies():
    random, rows = np.random.default_rng(7), applicants(2000)
    paid = random.integers(9000, size=(2000, 8))
    paid[:2] = 1650
    rows = rows.assign(**{f"bill{at}": column for at, column in enumerate(paid.T)})
    rows.iloc[1] = rows.iloc[0]
    rows.loc[rows.index[:2], "age"] = [24, 63]
    labels = drawn(risk(rows))
    labels[:2] = ["good", "bad"]
    assert explainer(rows=rows).audit(labels=labels).findings == []


@pytest.mark.parametrize("side", ["north", "south"])
def test_of_two_categories_a_finding_names_the_one_that_is_meant(side):
    rows = applicants(1500).assign(side=np.where(np.arange(1500) % 3, "north", "south"))
    spoiled = ((rows.side == side) & (rows.age > 55)).to_numpy()
    finding = explainer(rows=rows).audit(labels=flipped(drawn(risk(rows)), spoiled)).findings[0]
    assert f'side is "{side}"' in finding.text
