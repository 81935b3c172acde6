from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier

import elsewise as ew


def loans(count=1500, seed=0):
    random = np.random.default_rng(seed)
    inquiries, age = random.poisson(4, count), random.integers(20, 70, count)
    income, extra = random.uniform(15_000, 120_000, count).round(2), random.integers(0, 30, count)
    return pd.DataFrame(
        {
            "income": income,
            "debt": random.uniform(0, 50, count).round(1),
            "inquiries": inquiries,
            "old_inquiries": random.binomial(inquiries, 0.8),
            "age": age,
            "band": np.array(["young", "middle", "old"])[np.digitize(age, [35, 55])],
            "cards": extra,
            "accounts": extra + inquiries,
        }
    )


def merit(rows):
    return np.asarray((rows["income"] - 70_000) / 20_000 - (rows["debt"] - 25) / 12, float)


def advice(model, data, rows, target=1, options=(), **policy):
    table = ew.TableExplainer(model, data, policy=ew.Policy(**policy))
    return table.explain(rows, target, **dict(options))


def test_advice_ignores_a_spike_and_is_round_with_room():
    def spiky(rows):
        return expit(merit(rows) + 6 * rows["debt"].between(40.0, 40.3).to_numpy())

    data = loans()[["income", "debt"]]
    row = {"income": 61_234.56, "debt": 39.5}
    cheapest = advice(spiky, data, row, options={"objective": "cost", "effort": "thorough"})[0]
    assert 40 <= cheapest.changes[0].new <= 40.3
    answer = advice(spiky, data, row)[0].answers[0]
    assert answer.score > 0.55
    assert not answer.fragile
    for change in answer.changes:
        assert change.new % 1000 == 0 if change.feature == "income" else change.new == int(change.new) < 39


def test_advice_for_a_noisy_booster_goes_the_right_way_and_survives_a_refit():
    data, random = loans(3000)[["income", "debt", "cards"]], np.random.default_rng(0)
    labels = random.random(len(data)) < expit(merit(data))
    model = HistGradientBoostingClassifier(max_iter=60).fit(data, labels)
    drawn = random.integers(len(data), size=len(data))
    refit = HistGradientBoostingClassifier(max_iter=60).fit(data.iloc[drawn], labels[drawn])
    rows = data[~model.predict(data)].head(100)
    robust = advice(model, data, rows, True).counterfactuals
    cheapest = advice(model, data, rows, True, {"objective": "cost", "why": False}).counterfactuals
    assert refit.predict(robust).mean() >= 0.9 > refit.predict(cheapest).mean()
    assert ((robust["income"] >= rows["income"]) & (robust["debt"] <= rows["debt"])).all()


def test_the_threshold_of_a_rule_is_stated_exactly():
    data = loans()[["income", "cards"]].round()
    case = advice(lambda rows: (rows["income"] >= 64_321) * 0.8 + 0.1, data, {"income": 3e4, "cards": 2})[0]
    assert case.changes[0].advice == "income were 64,321 or more INSTEAD OF 30,000"


def test_ranges_hold_together():
    def model(rows):
        return expit(6 * merit(rows) - 40 * ((rows["income"] > 100_000) & (rows["debt"] < 12)))

    data = loans()[["income", "debt"]]
    answer = advice(model, data, {"income": 20_000, "debt": 49.0})[0].answers[0]
    grid = product(*(np.linspace(*change.holds, 9) for change in answer.changes))
    assert len(answer.changes) == 2
    assert (model(pd.DataFrame(grid, columns=[change.feature for change in answer.changes])) > 0.5).all()


def relation_model(rows):
    return expit((rows["age"] - 50) / 10 - rows["inquiries"] + 0.1 * rows["old_inquiries"] + 1).to_numpy()


def test_the_relations_of_the_data_are_shown_and_kept():
    data = loans()
    table = ew.TableExplainer(relation_model, data)
    result = table.explain(data[relation_model(data) < 0.5].head(80), 1)
    new = result.counterfactuals
    assert all(case.status == "found" for case in result)
    assert (new["old_inquiries"] <= new["inquiries"]).all()
    assert (new["accounts"] == new["cards"] + new["inquiries"]).all()
    assert (new["band"] == np.array(["young", "middle", "old"])[np.digitize(new["age"], [35, 55])]).all()
    assert "old_inquiries" in str(table.schema).partition("relations")[2]


def test_a_policy_drops_and_adds_relations():
    data = loans()[["inquiries", "old_inquiries", "age", "cards"]]
    row = {"inquiries": 8, "old_inquiries": 8, "age": 50, "cards": 7}

    def changed(**policy):
        return {
            change.feature for change in advice(relation_model, data, row, freeze="age", **policy)[0].changes
        }

    dropped = {"unrelated": [["inquiries", "old_inquiries"]]}
    assert changed() == {"inquiries", "old_inquiries"}
    assert changed(**dropped) == {"inquiries"}
    assert changed(**dropped, relations=[{"column": "cards", "at_most": "inquiries"}]) == {
        "inquiries",
        "cards",
    }


def test_special_codes_are_found_and_never_proposed():
    data = pd.DataFrame({"burden": [-9, -8] * 50 + list(range(100)) * 4})
    case = advice(lambda rows: expit((20 - rows["burden"]) / 5), data, {"burden": 60})[0]
    assert 0 <= case.changes[0].holds[0] <= case.changes[0].holds[1] < 20


@pytest.mark.parametrize(("cap", "most"), [(10_000, 70_000), ("10%", 66_000)])
def test_a_move_is_capped_from_the_rows_own_value(cap, most):
    data, row = loans()[["income", "debt"]], {"income": 60_000, "debt": 30.0}
    case = advice(lambda rows: expit(merit(rows)), data, row, max_moves={"income": cap, "debt": 14})[0]
    ends = {change.feature: change.holds for change in case.changes}
    assert ends["income"][1] <= most
    assert ends["debt"][0] >= 16


def test_a_gap_is_filled_under_a_direction_only_where_allowed():
    data = loans()[["income"]].mask(lambda rows: rows.index.to_frame().to_numpy() % 9 == 0)

    def status(**policy):
        model = lambda rows: expit(rows["income"].fillna(0) / 10_000 - 6)  # noqa: E731
        return advice(model, data, {"income": None}, increase=["income"], **policy)[0].status

    assert (status(), status(allow_filling=["income"])) == ("not_found", "found")


def test_an_answer_without_room_is_given_and_marked():
    data, row = loans()[["income", "debt"]], {"income": 50_000, "debt": 25.0}
    case = advice(lambda rows: expit(merit(rows)), data, row, freeze="debt", ranges={"income": (0, 71_000)})[
        0
    ]
    assert (case.changes[0].new, case.answers[0].fragile) == (71_000, True)
    assert "fragile" in str(case)
    assert "71,000" not in case.notice()


def test_a_step_in_a_smooth_model_is_stated_exactly():
    def model(rows):
        return expit(4.0 * (rows["income"] >= 64_321) - (rows["debt"] - 25) / 25 - 2)

    case = advice(model, loans()[["income", "debt"]].round(), {"income": 60_000.0, "debt": 20.0})[0]
    assert [change.advice for change in case.changes] == ["income were 64,321 or more INSTEAD OF 60,000"]
