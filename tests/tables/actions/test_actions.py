import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings

import elsewise as ew

from ..counterfactuals.test_properties import problems
from ..generated import model_for

CLASSES = ["refuse", "grant"]


def explainer(model, data, **policy):
    return ew.TableExplainer(model, data, classes=CLASSES, policy=ew.Policy(**policy))


def by_hand(rows, action):
    rows = rows.copy()
    for step in action.steps:
        column = rows[step.feature]
        rows[step.feature] = {
            "at_least": lambda column=column, step=step: column.clip(lower=step.value),
            "at_most": lambda column=column, step=step: column.clip(upper=step.value),
            "fill": lambda column=column, step=step: column.fillna(step.value),
            "set": lambda step=step: step.value,
        }[step.kind]()
    return rows


def steps_of(actions):
    return {(step.feature, step.kind, step.value) for action in actions for step in action.steps}


def test_the_shares_are_what_the_model_gives_for_the_steps_as_stated(data, score):
    actions = explainer(score, data).actions(data, "grant")
    refused = data[score(data) <= 0.5]
    turned = [score(by_hand(refused, action)) > 0.5 for action in actions]
    for action, hits in zip(actions, turned, strict=True):
        assert (action.turned.hits, action.turned.total) == (hits.sum(), len(refused))
        assert list(action.cases) == refused.index[hits].tolist()
        pd.testing.assert_frame_equal(action.apply(refused), by_hand(refused, action))
        assert abs(action.held_out.value - action.turned.value) < 0.1
    assert actions.turned.hits == np.any(turned, axis=0).sum() > 0.95 * len(refused)
    assert sum(action.best_for for action in actions) == actions.turned.hits
    assert len(refused) / 3 <= actions.held_out.total < len(refused)
    ways = {step[:2] for step in steps_of(actions)}
    assert ways <= {("income", "at_least"), ("debt", "at_most"), ("home", "set")}
    frame = actions.to_frame()
    assert ((score(actions.counterfactuals) > 0.5) == (frame.status != "not_found")).all()
    assert np.allclose(frame.new_score.dropna(), score(actions.counterfactuals)[frame.status == "found"])
    assert json.loads(actions.to_json())["actions"][0]["turned"]["hits"] == turned[0].sum()


def test_each_of_three_planted_obstacles_is_lifted_at_its_exact_threshold(data):
    def model(rows):
        passes = {"north": rows.income >= 63_000, "south": rows.debt <= 12.3}
        return 0.1 + 0.8 * np.select(
            [rows.region == name for name in passes], passes.values(), rows.home == "own"
        )

    actions = explainer(model, data, freeze="region", max_changes=1).actions(data, "grant")
    assert steps_of(actions) == {
        ("income", "at_least", 63_000),
        ("debt", "at_most", 12.3),
        ("home", "set", "own"),
    }
    assert actions.turned.value == 1


def test_steps_that_only_work_together_are_found_for_a_model_of_labels(data):
    def model(rows):
        return np.where((rows.income >= 70_000) & (rows.debt <= 15) & (rows.home == "own"), "grant", "refuse")

    (action,) = ew.TableExplainer(model, data).actions(data, "grant", count=1)
    assert (action.turned.value, len(action.steps)) == (1, 3)


def test_actions_keep_to_the_policy(data, score):
    limits = {"ranges": {"debt": (10, None)}, "max_moves": {"income": 15_000}, "max_changes": 2}
    actions = explainer(score, data, **limits).actions(data, "grant", freeze="home")
    assert "by 15,000 at most" in str(actions)
    for action in actions:
        after = action.apply(data)
        assert (after.home == data.home).all()
        assert (after.income - data.income).between(0, 15_000).all()
        assert (after.debt[after.debt != data.debt] >= 10).all()
        assert ((score(after) > 0.5) & (score(data) <= 0.5)).sum() == action.turned.hits > 0


def test_a_related_column_follows(data, score):
    data = data.assign(overdue=(data.debt * np.random.default_rng(0).random(len(data))).round(1))
    for action in explainer(score, data, freeze=["income", "home"]).actions(data, "grant"):
        after = action.apply(data)
        assert (after.overdue <= after.debt).all()
        assert action.follows == ("overdue",)


def test_a_missing_number_is_filled_in_only_by_a_step_that_says_so(data, score):
    data = data.assign(income=data.income.mask(np.arange(len(data)) % 3 == 0))
    table = explainer(lambda rows: np.nan_to_num(score(rows), nan=0.02), data)
    actions = table.actions(data[data.income.isna()], "grant", count=1)
    assert "where income is missing, fill in" in str(actions)
    pd.testing.assert_frame_equal(actions[0].apply(data), by_hand(data, actions[0]))


def test_a_short_queue_is_tested_on_other_reference_rows(data, score, refused):
    actions = explainer(score, data).actions(refused)
    others = data[score(data) <= 0.5].drop(refused.index)
    assert "other rows from the reference data" in actions.notes[1]
    assert actions.wanted == '"grant"'
    assert abs(actions[0].held_out.value - (score(by_hand(others, actions[0])) > 0.5).mean()) < 0.06


def test_an_amount_and_an_array(data):
    numbers = data[["income", "debt"]].to_numpy()
    table = ew.TableExplainer(lambda rows: rows[:, 0] / 1000 - rows[:, 1], numbers)
    after = table.actions(numbers, (50, None)).counterfactuals
    assert np.mean(after[:, 0] / 1000 - after[:, 1] >= 50) > 0.95


def test_with_nothing_to_do_or_nothing_allowed_it_says_so(data, score, refused):
    table = explainer(score, data)
    for rows in (refused, refused[:0]):
        assert str(table.actions(rows, "refuse")) == 'No row needs an action to reach "refuse".'
    stuck = table.actions(refused, "grant", freeze=["income", "debt", "home"])
    assert (len(stuck), set(stuck.to_frame().status)) == (0, {"not_found"})
    assert str(stuck).startswith("No allowed action was found")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [({}, "opposite ways"), ({"count": 0}, "from 1 to 10"), ({"freeze": "incom"}, "Did you mean 'income'")],
)
def test_bad_input(data, score, keywords, message):
    with pytest.raises(ew.ElsewiseError, match=message):
        explainer(score, data).actions(data, **keywords)


@settings(max_examples=8)
@given(problems())
def test_on_any_table_and_policy_the_model_bears_out_every_figure(problem):
    data, policy = problem
    assume(data.nunique().max() > 1)
    model = model_for(data)
    bar = np.quantile(model(data), 0.8)
    assume(bar > model(data).min())
    actions = ew.TableExplainer(model, data, policy=policy).actions(data, (bar, None), count=2)
    for action in actions:
        after = action.apply(data)
        assert list(action.cases) == data.index[(model(after) >= bar) & (model(data) < bar)].tolist()
        pd.testing.assert_frame_equal(after[list(policy.freeze)], data[list(policy.freeze)])
        assert after.dtypes.equals(data.dtypes)
    assert (model(actions.counterfactuals) >= bar).sum() == (model(data) >= bar).sum() + actions.turned.hits
    assert len(json.loads(actions.to_json())["actions"]) == len(actions)
