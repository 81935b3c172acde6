import re

import numpy as np
import pandas as pd
import pytest

import elsewise as ew
from elsewise.results.wording import Style, Term, Wording

ROW = {"savings": 1234.5, "years": 1}


def explained(row=ROW, options=(), **policy):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"savings": random.uniform(0, 9000, 800), "years": random.integers(0, 12, 800)})
    policy = {
        "units": {"savings": "€{}", "years": "years"},
        "labels": {"years": "your time in work"},
    } | policy
    table = ew.TableExplainer(
        lambda rows: ((rows["savings"] >= 3000) & (rows["years"] >= 3)) * 0.8 + 0.1,
        data,
        classes=["declined", "approved"],
        policy=ew.Policy(**policy),
    )
    return table.explain(row, "approved", **dict(options))[0]


def test_a_notice_has_reasons_and_advice_and_no_score():
    lines = explained(reasons={"savings": "R4"}).notice().splitlines()
    assert lines[:2] == ['The outcome is "declined".', "The main reasons are that"]
    assert lines[2] == "  1. your time in work is 1 year instead of 7 years"
    assert re.fullmatch(r"  2\. savings is €1,234\.50 instead of €\d,\d\d0 \[R4]", lines[3])
    assert lines[4:] == [
        "The outcome would be different if, together,",
        "  - your time in work were 3 years or more instead of 1 year",
        "  - savings were €3,000 or more instead of €1,234.50",
    ]


def test_a_notice_without_an_answer_has_the_reason_alone():
    lines = explained(ROW | {"savings": 8000}, freeze=["years"]).notice().splitlines()
    assert (lines[1], len(lines)) == ("The main reason is that", 3)


def test_a_notice_takes_the_policys_words():
    wording = {
        "statement": "{label} ist {old} STATT {new}",
        "notice_outcome": "",
        "notice_reasons": "Gründe:",
    }
    assert (
        explained(wording=wording, units={}, labels={})
        .notice()
        .startswith("Gründe:\n  1. years ist 1 STATT 7")
    )


def test_a_notice_needs_reasons():
    with pytest.raises(ew.ElsewiseError, match="why=True"):
        explained(options={"why": False}).notice()


@pytest.mark.parametrize(
    ("unit", "value", "text"),
    [
        ("{} months", 1, "1 month"),
        ("{} months", 11, "11 months"),
        ("{} months", 0.1, "0.1 months"),
        ("{} late payments", 1, "1 late payment"),
        ("{} inquiries", 1, "1 inquiry"),
        ("{} branches", 1.0, "1 branch"),
        ("{} days past terms", 1, "1 day past terms"),
        ("{} ms", 1, "1 ms"),
        ("{} gross", 1, "1 gross"),
        ("{} child|{} children", 1, "1 child"),
        ("{} child|{} children", 2, "2 children"),
        ("${}", 75984.6, "$75,984.60"),
        ("{} CHF", 12.5, "12.50 CHF"),
        ("€{}", 76000.0, "€76,000"),
        ("{} kg", 12.5, "12.5 kg"),
    ],
)
def test_units_are_written_as_people_write_them(unit, value, text):
    assert Style("", unit=unit).say(value) == text


def test_terms_count_too_but_only_in_english():
    assert Style("", terms=(Term(say="{size} days early", high=0),)).say(-1) == "1 day early"
    french = Wording(statement="{label} est {old} AU LIEU DE {new}", or_more="{value} ou plus")
    assert Style("", french, unit="{} temps").say(1) == "1 temps"
