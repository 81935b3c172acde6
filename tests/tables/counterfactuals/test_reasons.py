from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import elsewise as ew

CLASSES = ["refuse", "grant"]


def parts(rows):
    """The terms of an additive model, in log-odds."""
    return pd.DataFrame(
        {
            "income": (rows["income"] - 70_000) / 20_000,
            "debt": -(((rows["debt"] - 5) / 20) ** 2),
            "age": np.minimum(rows["age"], 40) / 20 - 1,
            "home": 1.5 * (rows["home"] == "own"),
            "region": 0.0,
        }
    )


def additive(rows):
    return expit(parts(rows).sum(axis=1).to_numpy())


@pytest.mark.parametrize("compare", ["all", "cutoff"])
def test_the_shares_of_an_additive_model_are_its_contributions(data, compare):
    scores = pd.Series(additive(data))
    granted = scores[scores > 0.5].sort_values()
    group = data if compare == "all" else data.loc[granted.index[: max(len(granted) // 5, 30)]]
    rows = data[scores < 0.3].head(40)
    against = (parts(group).mean() - parts(rows)).clip(lower=0)
    result = ew.TableExplainer(additive, data, classes=CLASSES).explain(rows, "grant", compare=compare)
    for case, (_, truth) in zip(result, against.div(against.sum(axis=1), axis=0).iterrows(), strict=True):
        assert case.importance == pytest.approx(truth.to_dict(), abs=0.02)
        assert [reason.share for reason in case.reasons] == list(case.importance.values())[
            : len(case.reasons)
        ]
        assert all(truth[reason.feature] > 0 for reason in case.reasons)


def test_pairwise_interactions_are_shared_as_shapley_does():
    data = pd.DataFrame(np.random.default_rng(0).integers(0, 3, (2000, 4)), columns=list("abcd"))

    def model(rows):
        return expit(
            rows["a"] * rows["b"] * 0.7 + rows["c"] * 0.5 + rows["c"] * rows["d"] * 0.2 - 2
        ).to_numpy()

    def worth(row, known):
        return logit(model(data.assign(**row[list(known)]))).mean()

    def shapley(row, name):
        others = [other for other in data if other != name]
        subsets = [subset for size in range(4) for subset in combinations(others, size)]
        return sum((worth(row, (*s, name)) - worth(row, s)) / (4 * comb(3, len(s))) for s in subsets)

    rows = data[model(data) < 0.25].drop_duplicates().head(8)
    for case, (_, row) in zip(ew.TableExplainer(model, data).explain(rows, 1), rows.iterrows(), strict=True):
        against = pd.Series({name: max(-shapley(row, name), 0) for name in data})
        assert case.importance == pytest.approx((against / against.sum()).to_dict(), abs=0.06)


def test_a_category_or_a_gap_is_blamed_before_a_cheaper_number():
    random = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "fault": random.choice(["holder", "other"], 900, p=[0.3, 0.7]),
            "witness": np.where(random.random(900) < 0.2, np.nan, random.integers(0, 50, 900)),
            "age": random.integers(18, 80, 900),
        }
    )

    def model(rows):
        return expit(3.0 * (rows["fault"] == "holder") + 3.0 * rows["witness"].isna() - rows["age"] / 50 - 2)

    rows = [{"fault": "holder", "witness": 3, "age": 45}, {"fault": "other", "witness": None, "age": 45}]
    result = ew.TableExplainer(model, data, classes=["legit", "fraud"]).explain(rows, "legit")
    assert [[change.feature for change in case.why.changes] for case in result] == [["fault"], ["witness"]]
    assert str(result[0].reasons[0]) == 'fault is "holder" INSTEAD OF "other"'
    assert result[1].reasons[0].value is None


def test_because_is_the_fewest_reasons_and_the_model_scored_it(data):
    rows = data[additive(data) < 0.5].head(60)
    result = ew.TableExplainer(additive, data, classes=CLASSES).explain(rows, "grant")
    assert sum(case.why is not None for case in result) >= 58
    for case, (_, row) in zip(result, rows.iterrows(), strict=True):
        changes = {change.feature: change.new for change in case.why.changes} if case.why else {}
        assert list(changes) == [reason.feature for reason in case.reasons][: len(changes)]
        if changes:
            assert additive(pd.DataFrame([row.to_dict() | changes]))[0] == case.why.score > 0.5
            changes.popitem()
            assert additive(pd.DataFrame([row.to_dict() | changes]))[0] <= 0.5


def test_reasons_need_no_answer_and_say_what_the_policy_allows(data):
    policy = ew.Policy(freeze=["income", "home", "debt"], decrease=["age"], reasons={"income": "R1"})
    row = {"income": 12_000, "debt": 10.0, "age": 19, "home": "own", "region": "east"}
    table = ew.TableExplainer(additive, data, classes=CLASSES, policy=policy)
    case = table.explain(row, "grant")[0]
    assert case.status == "not_found"
    assert [(r.feature, r.code, r.changeable) for r in case.reasons] == [
        ("income", "R1", False),
        ("age", None, False),
    ]
    assert table.reasons(row, "grant") == [case.reasons]


def test_frames_and_the_summary_carry_the_reasons(data):
    result = ew.TableExplainer(additive, data, classes=CLASSES).explain(data.head(30), "grant")
    frame, firsts = result.to_frame(), [case.reasons[0] for case in result if case.reasons]
    assert frame["reason_1"].dropna().tolist() == [reason.feature for reason in firsts]
    assert frame["reason_1_share"].dropna().tolist() == [reason.share for reason in firsts]
    assert frame["reason_1"].isna().tolist() == [case.status == "already" for case in result]
    counted = {each.feature: each.first.hits for each in result.summary().reasons if each.first.hits}
    assert counted == frame["reason_1"].value_counts().to_dict()


def test_what_if_gives_the_new_scores_and_reasons(data):
    table = ew.TableExplainer(additive, data, classes=CLASSES, policy=ew.Policy(freeze=["debt"]))
    rows, changed = data.tail(20), data.tail(20).assign(debt=39.0, home="rent")
    frame = table.what_if(rows, {"debt": 39, "home": "rent"}, "grant")
    assert frame.index.equals(rows.index)
    assert (frame["score"].tolist(), frame["old_score"].tolist()) == (
        additive(changed).tolist(),
        additive(rows).tolist(),
    )
    assert frame["reason_1"].tolist() == table.explain(changed, "grant").to_frame()["reason_1"].tolist()
    with pytest.raises(ew.ElsewiseError, match="Did you mean 'debt'"):
        table.what_if(rows, {"dept": 1})
    with pytest.raises(ew.ElsewiseError, match="debt"):
        table.what_if(rows, {"debt": "much"})
