import io
import json
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

import elsewise as ew
from elsewise.app.demo import run as demo

from ..serving import serving

EXPLAIN = "explain queue.csv --model model.skops --reference history.csv --label verdict"
RULES = "rules history.csv --model model.skops --label verdict --max-depth 2"


def test_explain_gives_the_librarys_answers_in_every_format(run, fraud):
    done = run(f"{EXPLAIN} --target legit --out a.csv --out a.parquet --out a.json --out a.html --json")
    rows = fraud.queue.drop(columns="listing").reset_index(drop=True)
    wanted = ew.TableExplainer(fraud.model, fraud.features).explain(rows, target="legit").counterfactuals
    assert done.status == 0
    for table in (pd.read_csv("a.csv", dtype={"listing": str}), pd.read_parquet("a.parquet")):
        pd.testing.assert_frame_equal(table[list(rows)], wanted)
        assert table.listing.tolist() == fraud.queue.listing.tolist()
        assert set(fraud.model.predict(table)) == {"legit"}
    assert json.loads(done.out) == json.loads(Path("a.json").read_text())
    assert "INSTEAD OF" in Path("a.html").read_text()


def test_a_spreadsheets_csv_gives_the_same_file(run, fraud):
    retyped = fraud.queue.rename(columns={name: name.upper() for name in fraud.features}).iloc[:, ::-1]
    Path("excel.csv").write_text(
        "Queue;\n;\n" + retyped.to_csv(index=False, sep=";", decimal=","), "utf-8-sig"
    )
    run(f"{EXPLAIN} --out clean.csv")
    run(f"{EXPLAIN.replace('queue', 'excel')} --out messy.csv")
    assert Path("messy.csv").read_bytes() == Path("clean.csv").read_bytes()


def test_a_policy_template_can_be_edited_and_used(run, fraud):
    assert run("policy history.csv --label verdict --out policy.toml").status == 0
    assert run("policy history.csv --out policy.toml").status == 2
    assert run(f"{EXPLAIN} --policy policy.toml").status == 0
    Path("policy.toml").write_text('freeze = ["hours_since_signup"]')
    run(f"{EXPLAIN} --policy policy.toml --target :0.1 --out a.csv")
    answers = pd.read_csv("a.csv")
    assert answers.hours_since_signup.tolist() == fraud.queue.hours_since_signup.tolist()
    assert fraud.model.predict_proba(answers)[:, 1].max() <= 0.1


def test_the_policy_template_lists_relations_ready_to_be_dropped(run, fraud):
    data = fraud.features.copy()
    data['good\n"photos"'] = (data.photos * np.random.default_rng(0).random(len(data))).astype(int)
    data.to_csv("data.csv", index=False)
    text = run("policy data.csv").out
    assert 'is always below "photos"' in text
    for edited, kept in ((text, True), (text.replace("    # [", "    ["), False)):
        table = ew.TableExplainer(lambda rows: rows.photos, data, policy=ew.Policy(**tomllib.loads(edited)))
        assert ("always below" in str(table.schema)) == kept


def test_rules_and_the_fidelity_gate(run, fraud):
    done = run(f"{RULES} --json --out rules.sql --out rules.csv --min-fidelity 0.9")
    rules = ew.RuleSet.from_json(done.out)
    assert (done.status, Path("rules.sql").read_text()) == (0, rules.to_sql())
    assert rules.accuracy > 0.9
    assert len(pd.read_csv("rules.csv")) == len(rules)
    failed = run(f"{RULES} --max-rules 2 --min-fidelity 0.999")
    assert (failed.status, "below the 99.9%" in failed.err) == (1, True)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("explain absent.csv --model model.skops", "absent.csv does not exist"),
        ("explain queue.csv --model absent.skops", "absent.skops does not exist"),
        ("explain queue.csv", "--model is missing"),
        ("explain queue.csv --model broken.skops", "could not be loaded"),
        ("explain queue.csv --model absent:model", "No module named 'absent'"),
        ("explain queue.csv --modle x", "--modle"),
        ("explain short.csv --model model.skops", "no column 'city'"),
        ("explain empty --model model.skops", "takes a table"),
        ("rules history.csv --model model.skops --label verdikt", "Did you mean 'verdict'?"),
        ("rules queue.csv --model model.skops", "same answer 'scam'"),
        ("rules empty", "no images"),
        (f"{RULES} --min-fidelity 90", "from 0 to 1"),
        (f"{EXPLAIN} --target legti", "Did you mean 'legit'?"),
        (f"{EXPLAIN} --out why.pdf", "no known ending"),
        (f"{EXPLAIN} --out empty/../history.csv", "one of the inputs"),
        (f"{EXPLAIN} --out queue.csv/why.html", "cannot be written"),
        (f"{RULES} --max-rules 1", "--max-rules 1 is too few"),
        (f"{EXPLAIN} --save .", "holds other files"),
        ("serve saved --host 0.0.0.0", "needs a token"),
        ("demo --out .", "holds other files"),
    ],
)
def test_bad_input_gets_one_line_and_loses_nothing(run, fraud, command, message):
    Path("empty").mkdir()
    Path("broken.skops").write_text("not a model")
    fraud.queue.drop(columns="city").to_csv("short.csv")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    done = run(command)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err
    assert before == {path: path.read_bytes() for path in Path().glob("*.*")}


def test_a_pickle_needs_trust(run, fraud):
    joblib.dump(fraud.model, "model.joblib")
    command = EXPLAIN.replace(".skops", ".joblib")
    assert "can run any code" in run(command).err
    assert run(f"{command} --trust").out == run(EXPLAIN).out


def test_data_cannot_steer_the_terminal(run, fraud):
    fraud.queue.assign(listing=fraud.queue.listing + "\x1b[2J").to_csv("queue.csv", index=False)
    printed = run(EXPLAIN).out
    assert ("\x1b" in printed, "\\u001b[2J" in printed) == (False, True)


def test_help_loads_no_numerical_library():
    script = "import sys; from elsewise.app.cli import main; main(['explain', '--help']); print(*sys.modules)"
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert "$ elsewise explain" in printed
    assert not {"numpy", "pandas", "pydantic", "torch"} & set(printed.split())


def test_a_table_command_never_loads_torch(run):
    script = f"import sys, elsewise.app.cli as c; print(c.main({EXPLAIN.split()}), 'torch' in sys.modules)"
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert printed.endswith("0 False\n")


def test_ctrl_c_is_clean(run):
    Path("slow.py").write_text("import time\ndef model(rows):\n    print(flush=True)\n    time.sleep(60)")
    command = [
        sys.executable,
        "-m",
        "elsewise",
        "explain",
        "queue.csv",
        "--model",
        "slow:model",
        "--out",
        "a.csv",
    ]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1] == "Stopped. No file was left half written.\n"
    assert (process.returncode, Path("a.csv").exists()) == (130, False)


def test_the_demo_without_torch_runs_its_table_half_and_says_why(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr(demo, "_PAST_LISTINGS", 1500)
    done = run("demo --out tour")
    assert done.status == 0
    assert "generated" in done.out
    assert "The image half did not run. This needs torch" in done.err
    assert sorted(path.name for path in Path("tour").glob("*.html")) == [
        "listings-rules.html",
        "listings-why.html",
    ]
    monkeypatch.chdir("tour")
    assert "INSTEAD OF" in run(done.out.split("elsewise ")[-1]).out
    manual = (Path(__file__).parents[3] / "docs/workbench.md").read_text()
    with serving(Path.cwd(), "--model model.skops") as client:
        (example,) = client.get("/openapi.json").json()["components"]["schemas"]["Request"]["examples"]
        for body in (example, json.loads(manual.partition("/explain --json '")[2].partition("'")[0])):
            assert client.post("/explain", json=body).json()["cases"][0]["status"] == "found"


def test_any_letter_prints_in_any_locale(run, fraud, monkeypatch):
    fraud.queue.assign(listing=[f"東京{n}" for n in range(6)]).to_csv("queue.csv", index=False)
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert run(EXPLAIN).status == 0
    assert "Row 東京0" in out.buffer.getvalue().decode()


def test_the_queue_and_the_reference_may_be_sheets_of_one_workbook(run, fraud):
    with pd.ExcelWriter("both.xlsx") as book:
        fraud.queue.to_excel(book, sheet_name="Today", index=False)
        fraud.history.to_excel(book, sheet_name="Archive", index=False)
    command = "explain both.xlsx --model model.skops --label verdict"
    assert "Name one with --sheet" in run(command).err
    assert run(f"{command} --sheet Today --reference-sheet Archive").out == run(EXPLAIN).out
