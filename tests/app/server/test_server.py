import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import elsewise as ew
from elsewise.app.files.models import load_model
from elsewise.app.server.api import create_app
from elsewise.app.server.gate import Limits

from ..serving import serving

# A model that waits while the file `hold` exists, so that a test can fill the queue.
WRAPPER = """
import pathlib, time
from elsewise.app.files.models import load_model
inner = load_model("model.skops")
def model(rows):
    while pathlib.Path("hold").exists():
        time.sleep(0.01)
    return inner.predict_proba(rows)
"""


@pytest.fixture(scope="module")
def folder(fraud, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    (folder / "model.skops").write_bytes((fraud.folder / "model.skops").read_bytes())
    (folder / "wrapper.py").write_text(WRAPPER)
    return folder


@pytest.fixture(scope="module")
def explainer(fraud, folder):
    explainer = ew.TableExplainer(fraud.model.predict_proba, fraud.features, classes=["legit", "scam"])
    explainer.save(folder / "saved")
    return explainer


@pytest.fixture(scope="module")
def client(folder, explainer):
    with serving(folder, "--model wrapper:model --max-rows 8 --max-megabytes 0.05 --max-waiting 2") as client:
        yield client


@pytest.fixture
def rows(fraud):
    return fraud.queue.to_dict("records")


def test_answers_equal_the_librarys(client, explainer, fraud, rows):
    reply = client.post("/explain", json={"rows": rows, "target": "legit", "threshold": 0.3, "count": 2})
    own = explainer.explain(fraud.queue.reset_index(drop=True), "legit", threshold=0.3, count=2)
    assert reply.json() == json.loads(own.to_json())
    assert list(ew.RuleSet.from_json(client.get("/rules?max_depth=1").text)) == list(
        explainer.rules(max_depth=1)
    )
    assert "<td>saved row " in client.get("/rules?max_depth=1&format=html").text
    assert client.base_url.host == "127.0.0.1"


def test_the_schema_has_the_real_columns(client, fraud):
    row = client.get("/openapi.json").json()["components"]["schemas"]["Row"]
    assert row["required"] == list(fraud.features)
    assert "Utrecht" in row["properties"]["city"]["examples"]


def test_a_bad_row_fails_alone_and_is_not_logged(client, folder, rows):
    lacking = {name: value for name, value in rows[1].items() if name != "rent"}
    batch = [{**rows[0], "photos": "SECRET"}, lacking, 7, rows[2], {**rows[3], "size": 41.5, "city": "Delft"}]
    cases = client.post("/explain", json={"rows": batch}).json()["cases"]
    assert [case["status"] for case in cases] == ["error", "error", "error", "found", "found"]
    assert ("'photos'" in cases[0]["error"], "'rent'" in cases[1]["error"]) == (True, True)
    assert (
        cases[3]["answers"] == client.post("/explain", json={"rows": [rows[2]]}).json()["cases"][0]["answers"]
    )
    assert client.post("/explain", json={"rows": [7]}).json()["cases"][0]["status"] == "error"
    assert "SECRET" not in (folder / "server.log").read_text()


def test_bad_requests_are_refused_with_the_cause(client, rows):
    replies = {
        "Did you mean 'legit'": client.post("/explain", json={"rows": rows, "target": "legti"}),
        "body.count": client.post("/explain", json={"rows": rows, "count": 10**6}),
        "limit is 8": client.post("/explain", json={"rows": rows * 2}),
        "50,000 bytes": client.post("/explain", content=b" " * 60_000),
        "Send less": client.post("/explain", content=iter([b" " * 30_000] * 2)),
        "only to localhost": client.get("/rules", headers={"host": "elsewhere.test"}),
    }
    assert [reply.status_code for reply in replies.values()] == [422, 422, 413, 413, 413, 403]
    assert all(cause in reply.json()["detail"] for cause, reply in replies.items())


def test_a_full_queue_refuses_at_once_and_recovers(client, folder, rows):
    (folder / "hold").touch()
    with ThreadPoolExecutor(3) as pool:
        replies = [pool.submit(client.post, "/explain", json={"rows": rows[:1]}) for _ in range(3)]
        while not any(reply.done() for reply in replies):
            time.sleep(0.01)
        health = client.get("/health").json()
        (folder / "hold").unlink()
    assert health == {"status": "ok"}
    assert sorted(reply.result().status_code for reply in replies) == [200, 200, 503]


def test_a_token_guards_all_but_health(folder, explainer, rows, monkeypatch):
    monkeypatch.setenv("ELSEWISE_TOKEN", "open-sesame")
    with serving(folder, "--model wrapper:model") as client:
        assert [client.get(path).status_code for path in ("/health", "/rules", "/openapi.json")] == [
            200,
            401,
            401,
        ]
        for token, status in (("open", 401), ("open-sesame", 200)):
            headers = {"authorization": f"Bearer {token}"}
            assert client.post("/explain", json={"rows": rows}, headers=headers).status_code == status


def test_json_values_reach_the_model_in_the_references_dtypes():
    reference = pd.DataFrame(
        {
            "age": np.arange(100, dtype="int8"),
            "plan": pd.Categorical(["b", "a"] * 50, ["b", "a"]),
            "joined": pd.date_range("2024-01-01", periods=100),
            "member": [True, False] * 50,
        }
    )

    def model(rows):
        assert rows.age.dtype == "int8" and rows.plan.cat.categories[0] == "b" and rows.member.dtype == bool
        return (rows.age + rows.joined.dt.day > 60).to_numpy()

    row = {"age": 20, "plan": "a", "joined": "2024-02-10", "member": True}
    with ThreadPoolExecutor(1) as worker:
        app = create_app(ew.TableExplainer(model, reference), worker, Limits(9, 9999, 1))
        with TestClient(app, base_url="http://localhost") as client:
            batch = [row, {**row, "joined": "2024-02-10T00:00+02:00"}, {**row, "joined": "soon"}]
            cases = client.post("/explain", json={"rows": batch}).json()["cases"]
    assert [(change["feature"], change["new"]) for change in cases[0]["answers"][0]["changes"]] == [
        ("age", 51)
    ]
    assert cases[2]["status"] == "error"


def test_the_schemas_example_is_answered_and_is_nobodys_record():
    count = np.arange(60)
    reference = pd.DataFrame(
        {
            "name": [f"Person {n:03}" for n in count],
            "account_no": 731_004_211 + 37 * count,
            "income": 20_013 + 997 * count,
            "plan": ["basic", "basic", "gold"] * 20,
            "since": pd.date_range("2020-03-07", periods=60, freq="9D").strftime("%d/%m/%Y"),
        }
    )
    table = ew.TableExplainer(lambda rows: rows.income * 0.31, reference)
    with ThreadPoolExecutor(1) as worker:
        client = TestClient(create_app(table, worker, Limits(9, 9999, 1)), base_url="http://localhost")
        schema = client.get("/openapi.json")
        (example,) = schema.json()["components"]["schemas"]["Request"]["examples"]
        assert client.post("/explain", json=example).json()["cases"][0]["status"] in ("found", "already")
    assert not [cell for cell in reference.drop(columns="plan").to_numpy().flat if str(cell) in schema.text]


def test_docs_need_no_other_host_and_ask_for_the_token(explainer):
    app = create_app(explainer, ThreadPoolExecutor(1), Limits(9, 9999, 1, "secret"))
    client = TestClient(app, base_url="http://localhost")
    page = client.get("/docs").text
    assert ("//" in page, "Bearer" in page) == (False, True)
    assert client.get("/assets/swagger/swagger-ui-bundle.js").status_code == 200


def test_a_cut_off_is_saved_and_served(run, rows):
    run("explain queue.csv --model model.skops --reference history.csv --threshold 0.2 --save saved")
    table = ew.load("saved", model=load_model("model.skops"))
    client = TestClient(
        create_app(table, ThreadPoolExecutor(1), Limits(9, 9999, 1)), base_url="http://localhost"
    )
    assert client.post("/explain", json={"rows": rows[:1]}).json()["cutoffs"] == [0.2]
    assert ew.load("saved", model=load_model("model.skops"), threshold=0.7).threshold == 0.7


def test_reasons_come_as_flat_fields_and_a_request_can_freeze_one(client, explainer, fraud, rows):
    (case,) = client.post("/explain", json={"rows": rows[:1]}).json()["cases"]
    own = explainer.explain(fraud.queue[:1])[0]
    assert (case["reason_1"], case["reason_1_share"]) == (own.reasons[0].feature, own.reasons[0].share)
    assert case["fragile"] is own.answers[0].fragile
    frozen = [change.feature for change in own.changes]
    request = {"rows": rows[:1], "freeze": frozen, "why": False, "objective": "cost"}
    (other,) = client.post("/explain", json=request).json()["cases"]
    assert other["reason_1"] is None
    assert other["changes"] and not {change["feature"] for change in other["changes"]} & set(frozen)


def test_what_if_gives_the_models_own_score(client, fraud, rows):
    request = {"rows": [rows[0], 7, rows[1]], "names": ["a", "b", "c"], "changes": {"rent": 71}}
    first, bad, second = client.post("/what-if", json=request).json()["cases"]
    before, after = (fraud.model.predict_proba(x)[:2, 1] for x in (fraud.queue, fraud.queue.assign(rent=71)))
    assert [first["old_score"], second["old_score"]] == pytest.approx(before)
    assert [first["score"], second["score"]] == pytest.approx(after)
    assert (first["name"], "JSON object" in bad["error"]) == ("a", True)
    assert first["reason_1"] in fraud.features
    for changes, cause in (({"rant": 1}, "Did you mean 'rent'"), ({"rent": "much"}, "needs a number")):
        refusal = client.post("/what-if", json={"rows": rows, "changes": changes})
        assert (refusal.status_code, cause in refusal.json()["detail"]) == (422, True)


def test_audits_and_other_formats(explainer, fraud):
    app = create_app(explainer, ThreadPoolExecutor(1), Limits(999, 999_999, 1))
    client = TestClient(app, base_url="http://localhost")
    assert client.get("/audit").text == explainer.audit().to_json()
    request = {"rows": fraud.features.to_dict("records"), "labels": fraud.history.verdict.tolist()}
    counts = pd.crosstab(fraud.history.verdict, fraud.model.predict(fraud.features)).to_numpy().tolist()
    assert client.post("/audit", json=request).json()["confusion"]["counts"] == counts
    assert client.get("/rules?max_depth=1&format=sql").text == explainer.rules(max_depth=1).to_sql()
    assert client.get("/rules?max_depth=1&format=csv").text.startswith("rule,conditions")
