"""A policy's limits hold, its words are used, and its mistakes are named."""

import re
import tomllib

import numpy as np
import pandas as pd
import pytest

import elsewise as ew
from elsewise.tables.policy_template import policy_template

HIGH = (0.5, None)
ROW = {"income": 50_000, "debt": 20.0, "age": 30, "home": "rent", "region": "north"}


@pytest.fixture
def explain(data, score):
    def explain(row=ROW, model=score, reference=data, options=None, **policy):
        table = ew.TableExplainer(model, reference, policy=ew.Policy(**policy))
        return table.explain(row, HIGH, **{"objective": "cost", "why": False, **(options or {})})[0]

    return explain


def moved(case):
    return {change.feature: change.new for change in case.changes}


def test_each_limit_moves_the_answer_to_the_next_best(explain):
    assert moved(explain()) == {"income": 70_000}
    assert moved(explain(freeze=["income"])) == {"debt": 4.1}
    assert moved(explain(decrease=["income"], increase=["debt"])) == {"home": "own"}
    assert moved(explain(weights={"income": 3})) == {"debt": 4.1}
    assert moved(explain(ranges={"income": (75_000, None)})) == {"income": 75_000}
    assert moved(explain(steps={"income": 8000})) == {"income": 72_000}
    assert moved(explain(allowed={"income": [30_000, 71_000]})) == {"income": 71_000}
    assert moved(explain(ranges={"income": (0, 60_000)}, max_changes=1)) == {"debt": 4.1}


def test_without_an_answer_the_nearest_miss_and_the_obstacles_are_given(explain):
    case = explain(freeze=["debt"], ranges={"income": (0, 65_000)}, allowed={"home": ["rent", "other"]})
    assert case.status == "not_found"
    assert [(change.feature, change.new) for change in case.nearest_miss.changes] == [("income", 65_000)]
    assert case.obstacles == ("income may not be 70,000",)
    assert case.model_rows < 1000
    assert "In the way: income may not be 70,000." in str(case)


def test_everything_frozen_and_nothing_possible(explain, data):
    assert explain(freeze=list(data)).obstacles == ("income is frozen",)
    assert explain(model=lambda rows: np.zeros(len(rows))).obstacles == (ew.Policy().wording.data_range,)


def test_why_names_a_frozen_cause_beside_what_to_do(explain):
    case = explain(
        ROW | {"income": 30_000, "debt": 10.0},
        freeze=["income"],
        reasons={"debt": "D2"},
        options={"why": True},
    )
    assert [change.feature for change in case.why.changes] == ["income"]
    assert str(case).splitlines() == [
        "Row 0 is scored 0.061 (the target is 0.5 or more) because",
        "  income is 30,000 INSTEAD OF 83,000",
        "With that changed it is 0.93.",
        "Lesser reasons: home.",
        "Within the policy, it would be 0.5001 if",
        '  home were "own"       INSTEAD OF "rent"',
        "  debt were 4.1 or less INSTEAD OF 10 [D2]",
    ]


def test_a_special_code_is_a_state_and_never_an_answer(explain):
    data = pd.DataFrame({"months": [-9, -8] * 20 + list(range(60))})
    low = {"model": lambda rows: (rows["months"] < 5) * 1.0, "reference": data, "special": {"*": [-9, -8]}}
    case = explain({"months": 30}, **low)
    assert (str(case.changes[0]), case.answers[0].cost) == ("months is 30 INSTEAD OF 4 or less", 26 / 59)
    high = low | {"model": lambda rows: (rows["months"] > 5) * 1.0}
    assert explain({"months": -9}, **high).answers[0].cost == 1
    assert explain({"months": -9}, increase=["months"], **high).status == "not_found"


@pytest.mark.parametrize(
    "formula", [{"ratio": ["debt", "income"]}, lambda rows: rows["debt"] / rows["income"]]
)
def test_a_derived_column_follows_its_inputs(data, formula):
    data = data.assign(burden=data["debt"] / data["income"])
    policy = ew.Policy(derived={"burden": formula})
    rows = data[data["burden"] > 0.0004].head(10)
    result = ew.TableExplainer(lambda rows: rows["burden"], data, policy=policy).explain(rows, (None, 0.0003))
    answers = result.counterfactuals
    assert (answers["burden"] == answers["debt"] / answers["income"]).all()
    assert (answers["burden"] <= 0.0003).all()
    assert {change.feature for case in result for change in case.changes} <= {"debt", "income"}
    assert "(so burden would be" in str(result[0])


def test_more_education_means_more_age(explain):
    schools = ["school", "college", "doctorate"]
    data = pd.DataFrame({"education": schools * 50, "age": np.arange(150) % 50 + 18})
    settings = {
        "model": lambda rows: (rows["education"] != "school") * 1.0,
        "reference": data,
        "order": {"education": schools},
        "links": [{"when": "education", "then": "age", "by": 3}],
    }
    assert moved(explain({"education": "school", "age": 20}, **settings)) == {
        "education": "college",
        "age": 23,
    }
    too_old = explain({"education": "school", "age": 66}, **settings)
    assert (too_old.status, too_old.obstacles) == ("not_found", ("education is linked to age",))


ARTICLE = """
[phrases]
hours = "It has been published {old} INSTEAD of {new}"
price_gap = "Item's Price is {old} INSTEAD of {new}"
system = "It has been published using {old} INSTEAD of {new}"
month = "It has been posted in {old} INSTEAD of {new}"
description.statement = "Item's description is {old} INSTEAD of {new}"
description.or_more = "being at least {value} characters long"

[formats]
description = ".0f"

[terms]
hours = [{ high = 1, say = "right after user's registration" }, { low = 168, say = "after a week" }]
price_gap = [
  { high = -50, say = "{size}$ cheaper than average" },
  { low = -49, high = 49, say = "having a value similar to average" },
]
description = [{ value = 0, say = "empty" }]
system = [{ value = "?", say = "an unknown OS" }]
month = [{ value = 7, say = "July" }, { value = 1, say = "January" }]
"""


def test_the_articles_sentences(tmp_path):
    rng = np.random.default_rng(0)
    spans = {"hours": (0, 400), "price_gap": (-300, 300), "description": (0, 3000), "month": (1, 13)}
    data = pd.DataFrame({name: rng.integers(*span, 3000) for name, span in spans.items()})
    data["system"] = rng.choice(["?", "Mac-OS"], 3000)

    def legit(rows):
        signs = [
            rows["hours"] >= 168,
            rows["price_gap"] > -50,
            rows["description"] >= 1000,
            rows["month"] == 1,
        ]
        return (sum(signs) + (rows["system"] == "Mac-OS")) / 5

    (tmp_path / "policy.toml").write_text(ARTICLE)
    table = ew.TableExplainer(legit, data, policy=ew.Policy.load(tmp_path / "policy.toml"))
    row = {"hours": 0, "price_gap": -200, "description": 0, "month": 7, "system": "?"}
    case = table.explain(row, (1, None), effort="thorough", objective="cost", why=False)[0]
    assert set(map(str, case.changes)) == {
        "It has been published right after user's registration INSTEAD of after a week",
        "Item's Price is 200$ cheaper than average INSTEAD of having a value similar to average",
        "Item's description is empty INSTEAD of being at least 1000 characters long",
        "It has been published using an unknown OS INSTEAD of Mac-OS",
        "It has been posted in July INSTEAD of January",
    }
    assert case.text(top=2).splitlines()[3] == "More changes are needed (3 not shown). With all 5 it is 1.00."


def test_another_language(explain):
    wording = {
        "subject": "Antrag {name}",
        "found": "{subject} erhält {scored}, denn",
        "statement": "{label} ist {old} STATT {new}",
        "or_more": "mindestens {value}",
        "changed_one": "So geändert: {scored}.",
        "decimal_mark": ",",
        "thousands_mark": ".",
    }
    case = explain(wording=wording, labels={"income": "das Einkommen"}, units={"income": "€"})
    assert str(case).splitlines() == [
        "Antrag 0 erhält 0,12, denn",
        "  das Einkommen ist 50.000 € STATT mindestens 70.000 €",
        "So geändert: 0,503.",
    ]


def test_a_value_is_never_finer_than_its_format_shows(explain):
    case = explain(freeze=["income"], formats={"debt": ".0f"})
    assert (moved(case), str(case.changes[0])) == ({"debt": 4}, "debt is 20 INSTEAD OF 4 or less")


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"freeze": ["incme"]}, "freeze names 'incme'.*Did you mean 'income'"),
        ({"freze": ["age"]}, "no option 'freze'. Did you mean 'freeze'"),
        ({"wording": {"or_mor": ""}}, "Did you mean 'or_more'"),
        ({"links": [{"when": "age", "then": "debt", "bye": 1}]}, "Did you mean 'by'"),
        ({"links": [{"when": "home", "then": "debt"}]}, "'home' to go up or down"),
        ({"phrases": {"age": "{lable}"}}, "Did you mean 'label'"),
        ({"allowed": {"home": ["Own"]}}, "Did you mean 'own'"),
        ({"order": {"home": ["rent", "own"]}}, "leaves out 'other'"),
        ({"increase": ["home"]}, "no direction"),
        ({"increase": ["age"], "decrease": ["age"]}, "both increase and decrease"),
        ({"ranges": {"age": (60, 20)}}, "runs backwards"),
        ({"ranges": {"age": (200, 300)}}, "outside its data"),
        ({"ranges": {"age": ("20", 60)}}, "needs a number"),
        ({"max_changes": 0}, "max_changes is 0"),
        ({"steps": {"age": 0.5}}, "whole numbers"),
        ({"allow_missing": ["age"]}, "nullable"),
        ({"one_hot": {"group": ["age", "debt"]}}, "needs 0 or 1"),
        ({"derived": {"age": {"sum": ["debt", "income"]}}}, "only 0% of the reference rows"),
        ({"derived": {"age": {"sum": ["debt"]}, "debt": {"sum": ["age"]}}}, "depend on each other"),
        ({"derived": {"age": "debt + 1"}}, "derived.age is 'debt"),
    ],
)
def test_a_mistake_is_named_in_one_line(explain, policy, message):
    with pytest.raises(ew.ElsewiseError, match=message) as caught:
        explain(**policy)
    assert "\n" not in str(caught.value)


def test_a_template_cannot_reach_into_values(explain):
    case = explain(phrases={"income": "{old.__class__} {new}"})
    assert str(case.changes[0]) == "{old.__class__} 70,000 or more"


def test_an_unreadable_policy_file(tmp_path):
    (tmp_path / "bad.toml").write_text("freeze = [age]")
    (tmp_path / "big.toml").write_text("#" * 1_000_001)
    (tmp_path / "blank.toml").write_text("")
    causes = {"bad": "not valid TOML.*line 1", "big": "limit", "absent": "Cannot read", "blank": "is empty"}
    for name, message in causes.items():
        with pytest.raises(ew.ElsewiseError, match=message):
            ew.Policy.load(tmp_path / f"{name}.toml")


def test_the_starter_file_works_as_it_is_and_with_every_line_in_use(data, score):
    data = data.assign(**{'odd "name"\n[x]': ["a,\n b", "c"] * 300, "months": [-9, *range(59)] * 10})
    text = policy_template(data)
    in_use = tomllib.loads(re.sub(r'(?m)^# (?=\S+ = |".* = )', "", text))
    assert in_use["special"] == {"months": [-9]}
    assert in_use["ranges"]["age"] == [18, 70]
    for settings in tomllib.loads(text), in_use:
        table = ew.TableExplainer(score, data, policy=ew.Policy(**settings))
        assert {case.status for case in table.explain(data.head(5), HIGH)} <= {"found", "already"}
