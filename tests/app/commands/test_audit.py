import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io

from elsewise.app.demo.listings import make_listings, train_model

AUDIT = "audit recent.csv --model model.skops --id listing"


@pytest.fixture
def recent(run, fraud):
    """Listings labelled as the model scores them, except for a corner in which it is always wrong."""
    rows = make_listings(1500, seed=5).rename(columns={"description_length": "text length"})
    planted = (rows.rent > 110) & (rows["text length"] > 400)
    rows["verdict"] = np.where((fraud.model.predict(rows) == "scam") ^ planted, "Scam", "Legit")
    rows["listing"], rows["region"] = "=" + rows.listing.astype(str), np.tile(["north", "south"], 750)
    rows.to_csv("recent.csv", index=False, sep=";", decimal=",")
    return rows[planted]


def test_a_weak_spot_fails_the_job_and_its_cases_are_written(run, recent):
    done = run(f"{AUDIT} --label verdict --fail-on errors,shortcut --out a.csv --out a.json --out a.html")
    assert (done.status, "Weak spot: Where" in done.out) == (1, True)
    (finding,) = json.loads(Path("a.json").read_text())["findings"]
    assert len(set(finding["cases"]) ^ set(recent.listing)) < 0.1 * len(recent)
    assert pd.read_csv("a.csv").case.tolist() == [f"'{case}" for case in finding["cases"]]
    assert "Weak spot" in Path("a.html").read_text()
    assert run(f"{AUDIT} --label verdict --fail-on labels").status == 0


def test_groups_and_a_second_model(run, recent, fraud):
    skops.io.dump(
        train_model(fraud.features, fraud.history.verdict.where(fraud.features.rent < 110, "scam")), "b.skops"
    )
    done = run(f"{AUDIT} --by region --target legit --against b.skops --fail-on any --json")
    findings = json.loads(done.out)["findings"]
    assert (done.status, {finding["kind"] for finding in findings}) == (1, {"difference"})
    assert "rent is more than 1" in findings[0]["text"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--fail-on errors", "cannot be judged: it needs the true labels"),
        ("--fail-on eror", "Did you mean 'errors'"),
        ("--by regoin", "Did you mean 'region'"),
        ("--label region", "The labels hold 'north', 'south'"),
    ],
)
def test_a_job_never_passes_by_mistake(run, recent, options, message):
    done = run(f"{AUDIT} {options}")
    assert (done.status, message in done.err) == (2, True)
