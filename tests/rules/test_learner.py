from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier

from elsewise.errors import ElsewiseError
from elsewise.numeric import roundest
from elsewise.results.concepts import ConceptEvidence
from elsewise.results.conditions import Landmark, Measurement
from elsewise.results.rules import RuleSet
from elsewise.results.shares import Share
from elsewise.rules import Partition, learn_rules


def uniform(rows, names, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).uniform(0, 100, (rows, len(names))), columns=list(names))


def thirds(rows):
    return Partition(*np.split(np.arange(rows), [rows * 6 // 10, rows * 3 // 4]))


def learn(table, outputs, measurements=None, **options):
    measurements = measurements or [
        Measurement(name, categories=None if column.dtype.kind in "if" else tuple(column.dropna().unique()))
        for name, column in table.items()
    ]
    options.setdefault("classes", sorted(set(outputs)))
    return learn_rules(table, measurements, outputs, thirds(len(table)), **options)


def sentences(rules):
    return {str(rule) for rule in rules}


def test_a_planted_rule_is_recovered_with_its_round_thresholds():
    table = uniform(4000, "abcde")
    rules = learn(table, np.where((table.a > 37) & (table.c <= 80), "bad", "good"))
    assert (len(rules), rules.fidelity) == (3, 1)
    (bad,) = (rule for rule in rules if rule.outcome == "bad")
    assert sorted(map(str, bad.conditions)) == ["a is more than 37", "c is at most 80"]


def test_looking_ahead_solves_what_a_greedy_tree_cannot():
    table = uniform(3000, "abcdef")
    outputs = ((table.a > 50) ^ (table.b > 50)).to_numpy()
    assert DecisionTreeClassifier(max_depth=2, random_state=0).fit(table, outputs).score(table, outputs) < 0.8
    assert learn(table, outputs, max_depth=2).fidelity == 1


def test_eight_classes_fit_in_three_levels():
    table = uniform(3000, "abcdef")
    outputs = np.where(
        table.a > 50, 4 + 2 * (table.b > 20) + (table.c > 70), np.digitize(table.d, [10, 30, 80])
    )
    rules = learn(table, outputs)
    assert sorted(rule.outcome for rule in rules) == list(range(8))
    assert rules.fidelity > 0.99


@pytest.mark.parametrize("seed", range(4))
def test_the_tree_is_as_good_as_brute_force_finds(seed):
    random = np.random.default_rng(seed)
    cells = np.array(list(product(range(3), repeat=3)))
    values = np.repeat(cells, 8, axis=0)
    outputs = np.repeat(random.integers(3, size=len(cells)), 8)

    def fewest_errors(rows, depth):
        errors = rows.sum() - np.bincount(outputs[rows], minlength=1).max()
        sides = [values[:, column] > cut for column in range(3) for cut in (0, 1)] if depth else []
        return min(
            [
                errors,
                *(fewest_errors(rows & s, depth - 1) + fewest_errors(rows & ~s, depth - 1) for s in sides),
            ]
        )

    rows = np.arange(len(values))
    measurements = [Measurement(column) for column in range(3)]
    rules = learn_rules(
        values, measurements, outputs, Partition(rows, rows[:0], rows), classes=[0, 1, 2], every_class=False
    )
    assert (rules.predict(values) != outputs).sum() <= fewest_errors(np.ones(len(values), dtype=bool), 3)


def test_noise_does_not_buy_rules():
    table = uniform(6000, "abcdef")
    flipped = np.random.default_rng(1).random(len(table)) < 0.05
    rules = learn(table, (table.a > 60).to_numpy() ^ flipped)
    assert len(rules) == 2
    assert [size.rules for size in rules.evidence.sizes][:3] == [1, 2, 3]
    assert rules.evidence.sizes[1].held_out == rules.fidelity


def test_held_out_rows_play_no_part_in_fitting():
    table = uniform(2000, "ab")
    outputs = (table.a + table.b > 100).to_numpy()
    spoiled = np.where(np.arange(2000) < 1500, outputs, ~outputs)
    honest, tested = learn(table, outputs), learn(table, spoiled)
    assert sentences(honest) == sentences(tested)
    assert tested.fidelity == pytest.approx(1 - honest.fidelity)
    assert str(tested).startswith("These rules fit the model poorly")


def test_a_rare_class_gets_a_rule_even_where_it_is_never_the_majority():
    table = uniform(8000, "ab")
    rare = (table.a > 96) & (np.random.default_rng(1).random(len(table)) < 0.25)
    rules = learn(table, np.where(rare, "rare", "usual"))
    assert {rule.outcome for rule in rules} == {"rare", "usual"}
    assert rules.evidence.baseline.value > 0.98
    assert rules.evidence.classes[0].agreement.value > 0.3
    assert rules.verdict.grade == "poor"


def test_bounds_on_one_feature_merge_and_siblings_differ():
    table = uniform(3000, "ab")
    rules = learn(table, np.digitize(table.a, [5, 10, 60]))
    assert sentences(rules) == {
        "IF a is at most 5 THEN 0",
        "IF a is more than 5 and a is at most 10 THEN 1",
        "IF a is more than 10 and a is at most 60 THEN 2",
        "IF a is more than 60 THEN 3",
    }


def messy(rows, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": random.normal(0, 0.01, rows),
            "y": random.integers(0, 30, rows).astype(np.float32) / 10,
            "kind": pd.Series(random.choice(np.array(["01", "1", 1, "NA", None], dtype=object), rows)),
        }
    )
    table.loc[random.random(rows) < 0.2, "x"] = np.nan
    effects = dict(zip(["01", "1", 1, "NA", None], random.normal(size=5), strict=True))
    score = (
        table.x.fillna(random.normal() / 50) * 100 + np.sin(table.y * 2) + [effects[k] for k in table.kind]
    )
    return table, np.digitize(score, np.quantile(score, [0.3, 0.7]))


@pytest.mark.parametrize("seed", range(5))
def test_every_input_fires_exactly_one_rule(seed):
    rules = learn(*messy(800, seed), max_depth=4)
    values = [np.nan, -np.inf, np.inf, *np.linspace(-0.03, 0.03, 25)]
    grid = product(values, [np.nan, *np.arange(31) / 10], ["01", "1", 1, "NA", None, "unseen"])
    rows = pd.DataFrame(grid, columns=["x", "y", "kind"])
    fires = np.array(
        [np.all([c.holds(rows[c.feature].to_numpy()) for c in r.conditions], axis=0) for r in rules]
    )
    assert (fires.sum(axis=0) == 1).all()
    assert (fires.argmax(axis=0) == rules.fired(rows)).all()
    assert all(len({c.feature for c in rule.conditions}) == len(rule.conditions) <= 4 for rule in rules)


def test_the_printed_rules_are_the_rules():
    table = uniform(3000, "ab") / 7777
    measurements = [
        Measurement(name, at_most="{0} <= {value}", above="{0} > {value}", unit="{}e-2", scale=100)
        for name in "ab"
    ]
    rules = learn(table, (table.a > table.b).to_numpy(), measurements)
    by_hand = pd.Series(index=table.index, dtype=object)
    for rule in rules:
        by_hand[table.query(" and ".join(map(str, rule.conditions))).index] = rule.outcome
    assert len(rules) > 4
    assert by_hand.tolist() == rules.predict(table).tolist()


@pytest.mark.parametrize("narrow", [np.float32, np.float16])
def test_narrow_floats_compare_as_they_read(narrow):
    table = pd.DataFrame({"a": np.tile(narrow([0.09, 0.1, 0.1001, 0.11]), 100)})
    rules = learn(table, np.tile([0, 0, 1, 1], 100))
    assert "IF a is at most 0.1 THEN 0" in sentences(rules)
    assert rules.fidelity == 1


def test_category_sets_and_missing_values_are_stated():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"city": random.choice([*"ABCDEF", None], 900), "debt": random.choice([1, 9, np.nan], 900)}
    )
    rules = learn(table, table.city.isin(["B", "E"]).to_numpy())
    (chosen,) = (rule for rule in rules if rule.outcome)
    assert set(chosen.conditions[0].values) == {"B", "E"}
    assert "IF debt is missing THEN True" in sentences(learn(table, table.debt.isna().to_numpy()))
    high_or_missing = ~(table.debt < 5).to_numpy()
    assert "IF (debt is more than 5 or debt is missing) THEN True" in sentences(learn(table, high_or_missing))


def test_the_plainest_condition_that_does_the_job_wins_and_names_can_change():
    area = np.maximum(uniform(2000, "a").a.to_numpy() - 50, 0) / 100
    table = pd.DataFrame({"perimeter": np.sqrt(area), "area": area})
    present = Landmark(0, "no {0}", "{0} is present")
    measurements = [
        Measurement("perimeter", ("c1",), 0.2),
        Measurement("area", ("c1",), landmarks=(present,)),
    ]
    rules = learn(table, area > 0.0002, measurements, names={"c1": "tie"})
    assert sentences(rules) == {"IF no tie THEN False", "IF tie is present THEN True"}
    assert "IF no scarf THEN False" in sentences(rules.rename({"tie": "scarf"}))
    with pytest.raises(ElsewiseError, match="Did you mean 'tie'"):
        rules.rename({"tei": "scarf"})


def test_condensed_wording():
    table = uniform(500, "a")
    rules = learn(
        table, (table.a > 30).to_numpy(), [Measurement("a", brief=("{0} is small", "{0} is large"))]
    )
    assert sentences(rules.condensed()) == {"IF a is small THEN False", "IF a is large THEN True"}


def test_fitting_to_labels_still_reports_fidelity():
    table = uniform(2000, "ab")
    model, truth = np.where(table.a > 50, "x", "y"), np.where(table.b > 50, "x", "y").astype(object)
    truth[::10] = None
    rules = learn(table, model, labels=truth, fit_to="labels")
    assert (rules.accuracy, rules.evidence.accuracy.total) == (1, 450)
    assert rules.fidelity == (model == np.where(table.b > 50, "x", "y"))[1500:].mean()


def test_regression_with_tiny_targets():
    table = uniform(2000, "ab")
    rules = learn(table, np.where(table.a > 40, 3e-7, 1e-7) + (table.b > 90) * 5e-7, classes=None)
    assert sorted(rule.outcome for rule in rules) == [1e-7, 3e-7, 6e-7, 8e-7]
    assert rules.fidelity == pytest.approx(1)


def test_json_round_trip_keeps_types_and_answers():
    table, outputs = messy(800, 0)
    concept = ConceptEvidence("c1", 0.3, 0.0, (0.2, 0.4), pictures=(b"\xff",))
    rules = learn(table, outputs)
    rules = RuleSet(**{**vars(rules), "concepts": (concept,)})
    again = RuleSet.from_json(rules.to_json())
    assert (again, str(again)) == (rules, str(rules))
    assert (again.predict(table) == rules.predict(table)).all()
    assert rules.to_frame().cases.sum() == 200


def test_any_kind_of_frame_is_matched_by_name():
    table = uniform(500, "ab")
    rules = learn(table, (table.a > 30).to_numpy())
    other = pl.from_pandas(table[["b", "a"]])
    assert (
        rules.predict(other).tolist() == rules.predict(other.to_arrow()).tolist() == (table.a > 30).tolist()
    )
    assert len(rules.predict(table[:0])) == 0
    with pytest.raises(ElsewiseError, match="Did you mean 'A'"):
        rules.predict(table.rename(columns=str.upper))


def test_one_class_is_refused():
    with pytest.raises(ElsewiseError, match="same answer 'x'"):
        learn(uniform(100, "a"), ["x"] * 100)


def test_wilson_interval_has_its_textbook_value():
    assert Share(81, 263).interval == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert (str(Share(999, 1000)), str(Share(1, 1000))) == ("99%", "<1%")


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(5013, 7298, 6000), (0.0871, 0.0934, 0.09), (30, 31, 30), (-3, 2, 0), (-1, 0, -1), (1.42, 1.48, 1.45)],
)
def test_roundest(low, high, expected):
    assert roundest(low, high) == expected
