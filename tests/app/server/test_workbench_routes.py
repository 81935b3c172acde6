"""A row that has been to the browser and back is still the file's row."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from html import unescape

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import elsewise as ew
from elsewise.app.server.api import create_app
from elsewise.app.server.gate import Limits
from elsewise.app.server.workbench import queue_file

COUNT = np.arange(120)
REFERENCE = pd.DataFrame(
    {
        "small": (COUNT % 50).astype("int8"),
        "single": (COUNT / 7).astype("float32"),
        "nullable": pd.array([None, 3, 8] * 40, "Int64"),
        "price": [Decimal(f"{n}.125") for n in COUNT],
        "code": ["01", "1", "None"] * 40,
        "plan": pd.Categorical(["gold", "basic"] * 60, ["gold", "basic"], ordered=True),
        "member": [True, False] * 60,
        "joined": pd.date_range("2024-01-01 09:30", periods=120, tz="Europe/Amsterdam"),
        "constant": 5,
        "red": COUNT % 2,
        "blue": 1 - COUNT % 2,
    }
)


def model(rows):
    numbers = rows[["small", "single", "nullable", "price", "member", "constant", "red"]].astype(float)
    return (
        numbers.fillna(-9).sum(axis=1) + rows.joined.dt.hour + 20 * (rows.code == "01") + rows.plan.cat.codes
    )


@pytest.fixture(scope="module")
def client():
    table = ew.TableExplainer(model, REFERENCE, policy=ew.Policy(one_hot={"colour": ["red", "blue"]}))
    return TestClient(
        create_app(table, ThreadPoolExecutor(1), Limits(99, 99_999, 9)), base_url="http://localhost"
    )


def upload(client, rows):
    return client.post(
        "/workbench/queue", files={"file": ("a.parquet", rows.to_parquet())}, data={"options": "{}"}
    )


def ask(client, path, records, **options):
    reply = client.post(f"/workbench/{path}", json={"rows": records, "target": [400, None], **options})
    assert reply.status_code == 200, reply.text
    return reply


def test_every_type_of_column_keeps_its_value(client):
    records = [case["record"] for case in upload(client, REFERENCE[:6]).json()["cases"]]
    scores = [entry["score"] for entry in ask(client, "entries", records).json()]
    assert scores == pytest.approx(model(REFERENCE[:6]).tolist())


def test_each_field_of_the_form_can_be_sent_back_as_it_is_or_changed(client):
    row = REFERENCE.iloc[[3]]
    records = [case["record"] for case in upload(client, row).json()["cases"]]
    fields = re.findall(
        r'<(\w+) [^>]*data-feature="(.*?)" data-own="(.*?)"', ask(client, "case/values", records).text
    )
    own = {
        name: unescape(value) if tag == "select" else json.dumps(value or None) for tag, name, value in fields
    }
    assert own.keys() == {*REFERENCE, "colour"} - {"red", "blue"}
    changes = {"code": '"1"', "colour": '"blue"', "nullable": '"8"', "constant": '"6"', "member": "true"}
    changed = row.assign(code="1", red=0, nullable=8, constant=6, member=True)
    for sent, meant in ((own, row), (own | changes, changed)):
        assert f"<b>{model(meant).item():.1f}</b>" in ask(client, "case/what_if", records, changes=sent).text


def test_an_edit_mends_a_row_that_the_model_fails_on_and_classes_stay_whole_numbers():
    table = ew.TableExplainer(
        lambda x: (x.age / 100).where(x.age < 100), pd.DataFrame({"age": range(100)}), classes=[0, 1]
    )
    client = TestClient(
        create_app(table, ThreadPoolExecutor(1), Limits(9, 999, 9)), base_url="http://localhost"
    )
    records = ['{"age": 700}', '{"age": 20}']
    assert ["error" in entry for entry in ask(client, "entries", records, target=0).json()] == [True, False]
    assert "error" in ask(client, "entries", records[:1], target=0).json()[0]
    for record in records:
        shown = ask(client, "case/what_if", [record], target=0, changes={"age": "70"}).text
        assert '"1" (70% class 1)' in unescape(shown)


def test_a_file_beyond_the_limit_is_refused_by_its_own_name(client, monkeypatch):
    monkeypatch.setattr(queue_file, "MOST_ROWS", 100)
    assert upload(client, REFERENCE).json()["detail"].startswith("a.parquet has 120 rows")
