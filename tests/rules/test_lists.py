from itertools import product

import numpy as np
import pandas as pd
import pytest

from elsewise.errors import ElsewiseError
from elsewise.results.conditions import Condition, Landmark, Measurement
from elsewise.results.rules import RuleSet
from elsewise.rules import illustrate

from .test_learner import learn, messy, uniform


def lines(rules):
    return [str(rule) for rule in rules]


def seen(rows, concludes, seed=0, share=0.25):
    """Things that are absent from most images, each as evidence for a class."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {name: (random.random(rows) < share) * random.uniform(1, 2, rows) for name in concludes}
    )
    present = Landmark(0, "no {0}", "{0} is present")
    return table, [
        Measurement(name, landmarks=(present,), directed=True, concludes=label)
        for name, label in concludes.items()
    ]


def test_each_defect_is_told_by_its_own_evidence_and_the_sound_class_comes_last():
    table, measurements = seen(900, {"rust": "rusty", "crack": "cracked", "dent": "dented"})
    outputs = np.select(
        [table.crack > 0, table.rust > 0, table.dent > 0], ["cracked", "rusty", "dented"], "sound"
    )
    rules = learn(table, outputs, measurements, form="list")
    assert lines(rules) == [
        "IF crack is present THEN cracked",
        "ELSE IF rust is present THEN rusty",
        "ELSE IF dent is present THEN dented",
        "OTHERWISE sound",
    ]
    assert [str(c) for c in rules[2].conditions] == ["dent is present", "no crack", "no rust"]
    assert rules.to_frame().line[1] == "ELSE IF rust is present"
    assert rules.to_sql().endswith("THEN 'dented'\n  ELSE 'sound'\nEND")


def test_a_sound_class_comes_last_even_if_it_is_not_the_commonest():
    table, measurements = seen(900, {"rust": "rusty"}, share=0.7)
    rules = learn(table, np.where(table.rust > 0, "rusty", "sound"), measurements, form="list")
    assert lines(rules) == ["IF rust is present THEN rusty", "OTHERWISE sound"]


def test_neither_of_two_classes_is_told_only_by_absence():
    table, measurements = seen(1500, {"snout": "dog", "whiskers": "cat"}, share=0.5)
    table["whiskers"] = np.where((table.snout == 0) & (np.arange(1500) % 10 > 0), 1.0, 0.0)
    rules = learn(table, np.where(table.snout > 0, "dog", "cat"), measurements, form="list")
    assert {(str(rule.line[0]), rule.outcome) for rule in rules[:-1]} == {
        ("snout is present", "dog"),
        ("whiskers is present", "cat"),
    }
    assert rules.fidelity == 1


def test_a_rare_class_gets_lines_with_their_precision_and_share_caught():
    table = uniform(20_000, "abcdef")
    first, second = (table.a > 90) & (table.b <= 20), (table.c > 80) & (table.d > 80) & (table.e <= 25)
    rules = learn(table, np.where(first | second, "fraud", "legit"), form="list")
    assert {frozenset(map(str, rule.line)) for rule in rules} == {
        frozenset(["a is more than 90", "b is at most 20"]),
        frozenset(["c is more than 80", "d is more than 80", "e is at most 25"]),
        frozenset(),
    }
    assert sum(rule.evidence.caught.value for rule in rules[:2]) == pytest.approx(1)
    assert f"agrees 100%, catches {rules[0].evidence.caught} of fraud" in str(rules)
    assert rules.verdict.grade == "good"


@pytest.mark.parametrize("form", ["list", "tree"])
def test_a_handful_of_cases_proves_nothing(form):
    table = uniform(4000, "ab")
    rules = learn(table, np.where(table.a > 99.3, "fraud", "legit"), form=form)
    assert rules.fidelity == 1
    assert rules.verdict.grade == "unproven"
    assert f'only {(table.a[3000:] > 99.3).sum()} of them "fraud"' in rules.verdict.reason


@pytest.mark.parametrize(("seed", "depth"), [(0, 1), (1, 2), (2, 3), (3, 3)])
def test_each_rule_of_a_list_is_complete_by_itself(seed, depth):
    rules = learn(*messy(800, seed), form="list", max_depth=depth)
    values = [np.nan, -np.inf, np.inf, *np.linspace(-0.03, 0.03, 25)]
    grid = product(values, [np.nan, *np.arange(31) / 10], ["01", "1", 1, "NA", None, "unseen"])
    rows = pd.DataFrame(grid, columns=["x", "y", "kind"])
    fires = np.array([np.all([c.holds(rows[c.feature]) for c in r.conditions], axis=0) for r in rules])
    assert (fires.sum(axis=0) == 1).all()
    assert (fires.argmax(axis=0) == rules.fired(rows)).all()
    assert max(len(rule.line) for rule in rules) <= depth
    assert depth > 1 or all(isinstance(c, Condition) for rule in rules for c in rule.conditions)
    again = RuleSet.from_json(rules.to_json())
    assert (again, str(again)) == (rules, str(rules))


def test_a_file_whose_lines_were_edited_is_refused():
    table = uniform(500, "a")
    text = learn(table, (table.a > 30).to_numpy(), form="list").to_json()
    with pytest.raises(ElsewiseError, match="sentences differ"):
        RuleSet.from_json(text.replace('"line": "IF a', '"line": "IF b'))


def test_a_list_for_a_regression():
    table = uniform(2000, "ab")
    rules = learn(
        table, np.select([table.a > 80, table.b > 50], [900.0, 300.0], 100.0), classes=None, form="list"
    )
    assert rules.fidelity == pytest.approx(1)
    assert sorted(rule.outcome for rule in rules) == [100, 300, 900]


def test_the_report_of_a_list_gives_every_disagreement():
    table = uniform(2000, "ab")
    outputs = np.where(table.a + table.b > 100, "high", "low")
    rules = learn(table, outputs, form="list", max_rules=3)
    rows, titles = np.arange(1500, 2000), [f"<case {at}>" for at in range(2000)]
    rules = illustrate(rules, table, outputs, rows=rows, titles=titles)
    page, wrong = rules.to_html(), rows[(rules.predict(table) != outputs)[rows]]
    assert len(wrong) > 20
    assert all(f"&lt;case {at}&gt;" in page for at in wrong)
    assert "OTHERWISE" in page
    assert set(rules.figures()) == {"tree", "sizes", "question 1", "question 2"}
