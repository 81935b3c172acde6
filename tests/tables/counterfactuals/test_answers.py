"""What every answer promises: valid, minimal, plausible, repeatable and near the optimum."""

import itertools
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import elsewise as ew

HIGH = (0.5, None)


def rugged(seed, sizes):
    """A small discrete table, and a model with interactions that is monotone in nothing."""
    rng = np.random.default_rng(seed)
    grid = np.array(list(itertools.product(*map(range, sizes))))
    merit = sum(rng.normal(size=size)[grid[:, f]] for f, size in enumerate(sizes))
    for a, b in itertools.combinations(range(len(sizes)), 2):
        merit = merit + 0.6 * rng.normal(size=(sizes[a], sizes[b]))[grid[:, a], grid[:, b]]
    merit = (merit - np.quantile(merit, 0.93)).reshape(sizes)
    data = pd.DataFrame(grid).astype({0: str, 1: str})
    return data, lambda rows: merit[tuple(rows.astype(int).to_numpy().T)]


def costs(data, row):
    numbers = data.iloc[:, 2:]
    return (data.iloc[:, :2] != row.iloc[:2]).sum(axis=1) + (
        (numbers - row.iloc[2:]).abs() / numbers.max()
    ).sum(axis=1)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("penalty", [0, 0.05])
def test_thorough_matches_brute_force(seed, penalty):
    data, model = rugged(seed, (3, 4, 5, 6, 4))
    policy = ew.Policy(change_penalty=penalty, max_changes=3, increase=[4])
    rows = data[model(data) < 0].sample(6, random_state=seed)
    result = ew.TableExplainer(model, data, policy=policy).explain(
        rows, (0, None), effort="thorough", objective="cost", why=False
    )
    for case, (_, row) in zip(result, rows.iterrows(), strict=True):
        changes = (data != row).sum(axis=1)
        allowed = (model(data) >= 0) & (changes <= 3) & (data[4] >= row[4])
        assert (case.status == "found") == allowed.any()
        for answer in case.answers:
            best = (costs(data, row) + penalty * changes)[allowed].min()
            assert answer.cost + penalty * len(answer.changes) == pytest.approx(best)
            assert answer.proven_best


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("objective", ["cost", "similarity"])
def test_answers_are_valid_minimal_and_hold_over_their_ranges(seed, objective):
    data, merit = rugged(seed, (3, 3, 7, 6, 5, 4))

    def model(rows):
        return 1 / (1 + np.exp(-merit(rows)))

    rows = data[model(data) < 0.5].sample(15, random_state=seed)
    table = ew.TableExplainer(model, data, policy=ew.Policy(freeze=[seed], decrease=[5]), seed=seed)
    result = table.explain(rows, 1, objective=objective, count=2)
    allowed = data[model(data) > 0.5]
    solvable = [((allowed[seed] == row[seed]) & (allowed[5] <= row[5])).any() for _, row in rows.iterrows()]
    assert sum(case.status == "found" for case in result) >= max(sum(solvable) - 1, 11)
    for case, (_, row) in zip(result, rows.iterrows(), strict=True):
        for answer in case.answers:
            new = row.to_dict() | {change.feature: change.new for change in answer.changes}
            assert model(pd.DataFrame([new]))[0] == answer.score > 0.5
            assert new[seed] == row[seed]
            assert new[5] <= row[5]
            for change in answer.changes:
                assert model(pd.DataFrame([new | {change.feature: change.old}]))[0] <= 0.5
                for value in range(change.holds[0], change.holds[1] + 1) if change.holds else ():
                    assert model(pd.DataFrame([new | {change.feature: value}]))[0] > 0.5


def test_an_answer_with_many_changes_is_minimal():
    data = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (3000, 20)))
    table = ew.TableExplainer(lambda rows: (rows.iloc[:, :8].sum(axis=1) == 8) * 1.0, data)
    case = table.explain(np.zeros(20, int), HIGH)[0]
    assert sorted(change.feature for change in case.changes) == list(range(8))


@pytest.mark.parametrize(
    ("wanted", "statement"),
    [
        (lambda x: x >= 40, "40 or more"),
        (lambda x: x <= 7, "7 or less"),
        (lambda x: x.between(40, 43) | (x > 60), "40 to 43"),
        (lambda x: (x >= 40) & (x != 88), "40 to 87"),
        (lambda x: x == 40, "40"),
    ],
)
def test_or_more_is_said_only_where_it_is_so(wanted, statement):
    data = pd.DataFrame({"x": range(100)})
    result = ew.TableExplainer(lambda rows: wanted(rows["x"]) * 1.0, data).explain(
        {"x": 20}, HIGH, effort="thorough", objective="cost", why=False
    )
    assert str(result[0].changes[0]) == f"x is 20 INSTEAD OF {statement}"


def test_a_range_ends_where_the_policy_does():
    data, policy = pd.DataFrame({"x": range(100)}), ew.Policy(ranges={"x": (0, 60)})
    change = (
        ew.TableExplainer(lambda rows: rows["x"], data, policy=policy)
        .explain({"x": 20}, (40, None), objective="cost", why=False)[0]
        .changes[0]
    )
    assert (change.holds, change.open_end) == ((40, 60), None)


def test_a_nearest_miss_is_nobodys_record():
    data = pd.DataFrame(np.random.default_rng(0).random((300, 8)).round(3))
    case = ew.TableExplainer(lambda rows: rows.sum(axis=1), data).explain(data.head(1), (9, None))[0]
    assert (case.status, len(case.nearest_miss.changes)) == ("not_found", 3)


def test_a_margin_asks_for_room(data, score, refused):
    result = ew.TableExplainer(score, data).explain(refused, 1, margin=0.2)
    assert 0.7 <= score(result.counterfactuals).min() < 0.71


@pytest.fixture
def households():
    rng = np.random.default_rng(0)
    married = rng.random(800) < 0.5
    role = np.where(married, "husband", rng.choice(["child", "alone"], 800))
    return pd.DataFrame(
        {"status": np.where(married, "married", "single"), "role": role, "hours": rng.integers(0, 81, 800)}
    )


def test_a_ruled_out_pair_is_avoided_and_not_padded(households):
    def model(rows):
        return ((rows["role"] == "husband") | (rows["hours"] >= 80)) * 1.0

    row = {"status": "single", "role": "alone", "hours": 0}
    for plausible, expected in (True, ["hours"]), (False, ["role"]):
        policy = ew.Policy(weights={"hours": 5}, plausible=plausible)
        case = ew.TableExplainer(model, households, policy=policy).explain(row, HIGH, effort="thorough")[0]
        assert [change.feature for change in case.changes] == expected


def test_a_third_change_does_not_excuse_a_padded_pair(households):
    def model(rows):
        return ((rows["role"] == "husband") & ((rows["status"] == "married") | (rows["hours"] == 0))) * 1.0

    table = ew.TableExplainer(model, households)
    case = table.explain({"status": "single", "role": "alone", "hours": 0}, HIGH, effort="thorough")[0]
    assert case.status == "not_found"


def test_two_categories_move_together_when_the_model_needs_both(households):
    table = ew.TableExplainer(
        lambda rows: ((rows["role"] == "husband") & (rows["status"] == "married")) * 1.0, households
    )
    case = table.explain({"status": "single", "role": "alone", "hours": 0}, HIGH)[0]
    assert {change.new for change in case.changes} == {"married", "husband"}


def test_typicality_tells_a_common_answer_from_an_odd_one():
    x = np.random.default_rng(0).random(1000)
    table = ew.TableExplainer(lambda rows: rows["x"], pd.DataFrame({"x": x, "y": x + np.sin(x * 999) / 20}))
    near, far = table.explain(pd.DataFrame({"x": [0.79, 0.1], "y": [0.8, 0.1]}), (0.8, None))
    assert far.answers[0].typicality == 0 < near.answers[0].typicality


def test_several_answers_change_different_features(data, score):
    row = {"income": 50_000, "debt": 20.0, "age": 30, "home": "rent", "region": "north"}
    case = ew.TableExplainer(score, data).explain(row, HIGH, count=5, objective="cost", why=False)[0]
    assert [[change.feature for change in answer.changes] for answer in case.answers] == [
        ["income"],
        ["debt"],
        ["home"],
    ]


@pytest.mark.parametrize("objective", ["cost", "similarity"])
def test_importance_covers_every_feature_and_orders_the_statements(data, score, refused, objective):
    for case in ew.TableExplainer(score, data).explain(refused, 1, objective=objective):
        assert set(case.importance) == set(data)
        weights = [change.importance for change in case.changes]
        assert weights == [case.importance[change.feature] for change in case.changes]
        assert np.all(np.diff(weights) < 1e-9)


def test_planted_causes_of_any_cardinality_outrank_two_valued_noise():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({f"noise{i}": rng.choice(["a", "b"], 3000) for i in range(6)})
    data = data.assign(
        amount=rng.random(3000), shop=rng.choice(list("abcdefghijkl"), 3000), flag=rng.random(3000) < 0.5
    )

    def model(rows):
        return (1.0 * (rows["amount"] > 0.7) + rows["shop"].isin(["a", "b"]) + rows["flag"]) / 3

    for case in ew.TableExplainer(model, data).explain(data[model(data) == 0].head(20), (1, None)):
        assert set(list(case.importance)[:3]) == {"amount", "shop", "flag"}


def test_the_articles_fitness_has_the_published_form(data):
    row = {"income": 50_000, "debt": 20.0, "age": 30, "home": "rent", "region": "north"}

    def model(rows):
        return np.select([rows["home"] == "own", rows["home"] == "other"], [0.95, 0.6], 0.1)

    for wanted, home in (1.0, "own"), (0.6, "other"):
        case = ew.TableExplainer(model, data).explain(row, 1, objective=ew.Similarity(wanted=wanted))[0]
        assert case.changes[0].new == home
        assert case.importance["home"] == pytest.approx(1 / 3)


def test_a_row_gets_the_same_answer_in_any_batch(data, score):
    table, rows = ew.TableExplainer(score, data, policy=ew.Policy(max_changes=2)), data.head(300)
    together = table.explain(rows, count=2)
    assert list(table.explain(rows[::-1], count=2))[::-1] == list(together)
    assert list(table.explain(rows, count=2, n_jobs=2)) == list(together)
    again = ew.TableExplainer(score, data, policy=ew.Policy(max_changes=2))
    assert [again.explain(rows.iloc[[row]], count=2)[0] for row in range(12)] == list(together[:12])


def test_workers_give_the_same_what_if(data, score):
    table = ew.TableExplainer(score, data)
    alone = table.what_if(data, {"debt": 30}, 1)
    pd.testing.assert_frame_equal(table.what_if(data, {"debt": 30}, 1, n_jobs=2), alone)


def test_a_chunk_of_rows_takes_seven_model_calls(data, score):
    calls = []
    table = ew.TableExplainer(lambda rows: calls.append(len(rows)) or score(rows), data)
    calls.clear()
    result = table.explain(
        data[score(data).clip(0.05, 0.95) == score(data)].head(200), objective="cost", why=False
    )
    assert len(calls) <= 7
    assert sum(calls) == sum(case.model_rows for case in result)


def test_a_range_without_a_finite_end_is_refused(data):
    with pytest.raises(ew.ElsewiseError, match="is no range"):
        ew.TableExplainer(lambda rows: rows["income"], data).explain(data, (-np.inf, np.inf))


def test_the_json_records_a_replay(data, score, refused):
    policy = ew.Policy(freeze=["age"], ranges={"debt": (5, None)})
    result = ew.TableExplainer(score, data, policy=policy, seed=3).explain(refused, 1, threshold=0.7, count=2)
    record = json.loads(result.to_json())
    assert (record["format"], record["cutoffs"]) == (1, [0.7])
    assert {"elsewise", "numpy"} <= set(record["versions"])
    table = ew.TableExplainer(score, data, policy=ew.Policy(**record["policy"]), seed=record["seed"])
    replay = table.explain(
        refused, record["target"], effort=ew.Budget(**record["budget"]), **record["options"]
    )
    assert replay.to_json() == result.to_json()


def test_tables_never_import_torch():
    program = """
import sys, pandas as pd, elsewise as ew
data = pd.DataFrame({"x": range(50)})
ew.TableExplainer(lambda rows: rows["x"], data).explain(data, (40, None)).to_html()
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
