"""Reasons, what-if and actions for a queue."""

import json
from pathlib import Path

import pandas as pd
import pytest

import elsewise as ew

FILES = "queue.csv --model model.skops --reference history.csv --label verdict"


@pytest.fixture
def table(fraud):
    return ew.TableExplainer(fraud.model, fraud.features)


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("", {}),
        ("--objective cost --no-why", {"objective": "cost", "why": False}),
        ("--compare cutoff --freeze rent,photos", {"compare": "cutoff", "freeze": ["rent", "photos"]}),
    ],
)
def test_the_options_are_the_librarys(run, fraud, table, options, keywords):
    run(f"explain {FILES} {options} --out a.parquet")
    wanted = (
        table.explain(fraud.queue, names=fraud.queue.listing, **keywords).to_frame().reset_index(drop=True)
    )
    written = pd.read_parquet("a.parquet")
    assert ("reason_1" in written) == keywords.get("why", True)
    pd.testing.assert_frame_equal(written[list(wanted)].astype(object), wanted.astype(object))


def test_the_cut_off_is_saved(run, fraud):
    assert "the cut-off is 20%" in run(f"explain {FILES} --threshold 0.2 --save saved").out
    assert ew.load("saved", model=fraud.model).threshold == 0.2


def test_only_refused_rows_get_a_notice_in_every_format(run, fraud, table):
    queue = pd.concat([fraud.history[fraud.history.verdict == "legit"].head(2), fraud.queue])
    queue.to_csv("queue.csv", index=False)
    command = f"explain {FILES} --target legit --notice"
    wanted = [None, None, *(case.notice() for case in table.explain(fraud.queue, "legit"))]
    assert wanted[2] in run(f"{command} --out a.csv --out a.json").out
    run(f"{command} --out parts/ --part-size 2")
    for rows in (pd.read_csv("a.csv"), pd.read_parquet("parts")):
        assert [None if pd.isna(text) else text for text in rows.notice] == wanted
    assert [case["notice"] for case in json.loads(Path("a.json").read_text())["cases"]] == wanted


def test_set_gives_the_models_own_scores(run, fraud):
    done = run(f"explain {FILES} --set rent=104 --set system=iOS --set photos= --out a.csv --json")
    edited = fraud.queue.assign(rent=104, system="iOS", photos=float("nan"))
    for rows in (pd.read_csv("a.csv", dtype={"listing": str}), pd.DataFrame(json.loads(done.out)["rows"])):
        assert rows.listing.tolist() == fraud.queue.listing.tolist()
        assert rows.score.tolist() == pytest.approx(fraud.model.predict_proba(edited)[:, 1])
        assert rows.outcome.tolist() == fraud.model.predict(edited).tolist()
    turned = (fraud.model.predict(fraud.queue.assign(rent=104)) == "legit").sum()
    assert (
        f'Of 6 rows, {turned} would go from "scam" to "legit".' in run(f"explain {FILES} --set rent=104").out
    )


def test_actions_are_the_librarys(run, fraud, table):
    done = run(f"actions {FILES} --target legit --freeze rent --count 2 --out a.csv --out a.json")
    assert done.out == f"{table.actions(fraud.queue, 'legit', count=2, freeze='rent')}\n"
    rows = pd.read_csv("a.csv", dtype={"listing": str})
    assert (fraud.model.predict(rows) == "legit").tolist() == rows.action.notna().tolist()
    turned = {
        case for action in json.loads(Path("a.json").read_text())["actions"] for case in action["cases"]
    }
    assert turned == set(rows.listing[rows.action.notna()]) != set()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"explain {FILES} --notice", "Name it with --target"),
        (f"explain {FILES} --notice --target legit --no-why", "cannot go with --no-why"),
        (f"explain {FILES} --set rent", "COLUMN=VALUE"),
        (f"explain {FILES} --set rnet=3", "Did you mean 'rent'?"),
        (f"explain {FILES} --set rent=low", "needs a number"),
        (f"explain {FILES} --set rent=1 --set rent=2", "twice"),
        (f"explain {FILES} --set rent=1 --count 2", "cannot go with --count"),
        (f"explain {FILES} --set rent=1 --out why/", "Name a file"),
        (f"explain {FILES} --freeze rnet", "--freeze names 'rnet'"),
        ("actions history.csv --model model.skops", "as the --target"),
    ],
)
def test_bad_input(run, command, message):
    done = run(command)
    assert (done.status, message in done.err) == (2, True)
