import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
import skops.io

import elsewise as ew
from elsewise.app.demo.listings import train_model

JOB = "explain queue.csv --model model.skops --reference history.csv --label verdict --target legit"
IN_PARTS = f"{JOB} --part-size 2 --out why/"


def assert_same_answers(folder, file):
    parts, whole = pd.read_parquet(folder), pd.read_parquet(file)
    pd.testing.assert_frame_equal(parts.astype(object), whole.astype(object), check_exact=True)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_parts_hold_what_one_file_would(run, fraud, jobs):
    # Most parts have no answer at all, and a column of the input is called like one of the results.
    queue = pd.concat([fraud.history[fraud.history.verdict == "legit"].head(5), fraud.queue])
    queue.assign(score="none", listing=range(11)).to_csv("queue.csv", index=False)
    run(f"{JOB} --out whole.parquet")
    done = run(f"{IN_PARTS} --jobs {jobs}")
    assert (done.status, done.out) == (0, "11 cases: 5 already, 6 found.\n")
    assert sorted(contents("why")) == [
        "_SUCCESS",
        "_job.json",
        *(f"part-000000{n}.parquet" for n in range(6)),
    ]
    assert_same_answers("why", "whole.parquet")


def test_whole_number_classes_stay_whole_in_every_part(run, fraud):
    skops.io.dump(train_model(fraud.features, (fraud.history.verdict == "scam").astype(int)), "model.skops")
    pd.concat([fraud.history[fraud.history.verdict == "legit"].head(3), fraud.queue]).to_csv("queue.csv")
    run(IN_PARTS.replace("legit", "0"))
    assert pd.read_parquet("why").new_outcome.tolist() == [pd.NA] * 3 + [0] * 6


def test_only_lost_or_damaged_parts_are_made_again(run):
    run(IN_PARTS)
    before, kept = contents("why"), Path("why/part-0000000.parquet").stat().st_mtime_ns
    Path("why/part-0000001.parquet").unlink()
    Path("why/part-0000002.parquet").write_bytes(before["part-0000002.parquet"][:-20])
    Path("why/.part-0000001.parquet.0123abcd.draft").write_text("half")
    Path("queue.csv").rename("moved.csv")
    done = run(IN_PARTS.replace("queue", "moved"))
    assert "already holds 2 of 6 rows" in done.err
    assert contents("why") == before
    assert Path("why/part-0000000.parquet").stat().st_mtime_ns == kept


def another_model(fraud):
    skops.io.dump(train_model(fraud.features[:500], fraud.history.verdict[:500]), "model.skops")


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (another_model, "", "another model"),
        (lambda fraud: fraud.queue[::-1].to_csv("queue.csv", index=False), "", "another input"),
        (lambda fraud: fraud.history[1:].to_csv("history.csv", index=False), "", "another reference"),
        (lambda fraud: Path("p.toml").write_text("max_changes = 1"), "--policy p.toml", "another policy"),
        (lambda fraud: None, "--threshold 0.2", "another --threshold"),
        (lambda fraud: None, "--seed 1", "another --seed"),
        (lambda fraud: None, "--objective cost", "another --objective"),
        (lambda fraud: Path("why/_job.json").write_text("{"), "", "is damaged"),
        (lambda fraud: Path("why/_job.json").unlink(), "", "holds other files"),
    ],
)
def test_a_job_does_not_resume_as_another(run, fraud, change, options, cause):
    run(IN_PARTS)
    Path("why/part-0000002.parquet").unlink()
    change(fraud)
    before, refused = contents("why"), run(f"{IN_PARTS} {options}")
    assert (refused.status, contents("why")) == (2, before)
    assert cause in refused.err


def test_a_model_that_its_code_loads_from_elsewhere_is_recognised_by_its_scores(run, fraud):
    Path("fetches.py").write_text("import joblib\nmodel = joblib.load('model.pkl')")
    pd.to_pickle(fraud.model, "model.pkl")
    command = IN_PARTS.replace("model.skops", "fetches:model")
    assert run(command).status == 0
    sys.modules["fetches"].model = train_model(fraud.features[:500], fraud.history.verdict[:500])
    assert "another model" in run(command).err


FLAKY = """
import os, joblib
inner = joblib.load("model.pkl")
def model(rows):
    if (rows["size"] == 999).any() and os.path.exists("down"):
        raise ConnectionError
    return inner.predict_proba(rows)
"""


def test_a_rerun_makes_the_failed_rows_again(run, fraud):
    Path("flaky.py").write_text(FLAKY)
    pd.to_pickle(fraud.model, "model.pkl")
    fraud.queue.assign(size=[20, 30, 40, 999, 50, 60]).to_csv("queue.csv", index=False)
    job = JOB.replace("model.skops", "flaky:model --classes legit,scam --id listing")
    run(f"{job} --out whole.parquet")
    Path("down").touch()
    assert "1 error" in run(f"{job} --out why/ --part-size 3").out
    Path("down").unlink()
    assert "already holds 5 of 6 rows" in run(f"{job} --out why/ --part-size 3").err
    assert_same_answers("why", "whole.parquet")


def test_an_outage_stops_the_job_and_a_rerun_finishes_it(run, fraud):
    Path("flaky_too.py").write_text(
        FLAKY.replace('(rows["size"] == 999).any()', 'os.path.exists("why/_job.json")')
    )
    pd.to_pickle(fraud.model, "model.pkl")
    job = JOB.replace("model.skops", "flaky_too:model --classes legit,scam --id listing")
    run(f"{job} --out whole.parquet")
    Path("down").touch()
    stopped = run(f"{job} --out why/ --part-size 3")
    assert (stopped.status, "ConnectionError" in stopped.err, Path("why/_SUCCESS").exists()) == (
        2,
        True,
        False,
    )
    Path("down").unlink()
    assert "already holds 3 of 6 rows" in run(f"{job} --out why/ --part-size 3").err
    assert_same_answers("why", "whole.parquet")


def test_a_job_of_format_1_resumes_with_the_kind_of_answer_that_it_began_with(run):
    shutil.copytree(Path(__file__).with_name("job-format-1"), ".", dirs_exist_ok=True)
    options = "--classes legit,scam --id listing --policy policy.toml --target legit --part-size 20"
    job = f"explain queue.csv --model arithmetic:scam_score {options} --out why/"
    whole, before = contents("why"), pd.read_parquet("why")
    assert (run(job).status, contents("why")) == (0, whole)
    Path("why/part-0000001.parquet").unlink()
    assert "another --objective" in run(f"{job} --objective robust").err
    assert "another --why" in run(f"{job} --why").err
    assert "already holds 20 of 40 rows" in run(job).err
    after = pd.read_parquet("why")
    pd.testing.assert_frame_equal(after[:20], before[:20])
    pd.testing.assert_frame_equal(after.drop(columns="explanation"), before.drop(columns="explanation"))


def test_a_mistake_leaves_no_job_behind_to_refuse_its_correction(run):
    assert run(IN_PARTS.replace("legit", "legitt")).status == 2
    assert run(IN_PARTS).status == 0


def test_a_bad_cell_is_refused_before_any_part_is_written(run, fraud):
    queue = pd.concat([fraud.queue] * 2000, ignore_index=True).astype(str)
    queue.loc[11_000, "photos"] = "two"
    queue.to_csv("queue.csv", index=False)
    assert "line 11002: 'two' in column 'photos'" in run(IN_PARTS).err
    assert not Path("why").exists()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"{IN_PARTS} --out a.html", "a second --out"),
        (f"{IN_PARTS} --json", "--json"),
        (f"{IN_PARTS} --save why/saved", "overlaps"),
        (f"{JOB} --out ./", "overlaps"),
        (f"{JOB} --part-size 0 --out why/", "1 or more"),
        (f"{JOB} --part-size 5", "--out DIR/"),
        (f"{JOB} --jobs 0", "--jobs 0"),
        (f"{JOB} --cluster nowhere://", "No Dask scheduler"),
        ("rules history.csv --model model.skops --out why/", "Name a file"),
    ],
)
def test_options_that_do_not_fit(run, command, cause):
    done = run(command)
    assert (done.status, cause in done.err) == (2, True)


GATED = """
import os, pathlib, time
HOME = pathlib.Path.cwd()

class Gated:
    "Stands still from the third part on, until it is let go. It spares each process scikit-learn."
    classes_, feature_names_in_ = ["legit", "scam"], ["rent", "size", "photos"]

    def __reduce__(self):
        return opened, ()

    def predict_proba(self, rows):
        while (HOME / "why/part-0000001.parquet").exists() and not (HOME / "go").exists():
            (HOME / f"waiting-{os.getpid()}").touch()
            time.sleep(0.05)
        return 1 / (1 + 1.1 ** (rows["rent"] + 5 * rows["photos"] - 150)).to_numpy()

def opened():
    with (HOME / "opened").open("a") as log:
        print(os.getpid(), file=log)
    return Gated()

model = Gated()
"""
GATED_JOB = JOB.replace("model.skops", "gated:model")


@pytest.fixture
def started(run, fraud, monkeypatch):
    """Starts a job of twelve parts as a process of its own, and waits until it stands still midway."""
    Path("gated.py").write_text(GATED)
    monkeypatch.delitem(sys.modules, "gated", raising=False)
    fraud.history[fraud.history.verdict == "scam"].head(24).to_csv("queue.csv", index=False)
    assert "24 found" in run(f"{GATED_JOB} --out whole.parquet").out
    jobs = []

    def start(options=""):
        command = f"-m elsewise {GATED_JOB} --part-size 2 --out why/ {options}"
        jobs.append(subprocess.Popen([sys.executable, *command.split()], stderr=subprocess.PIPE, text=True))
        while not (waiting := list(Path().glob("waiting-*"))) and jobs[-1].poll() is None:
            time.sleep(0.05)
        assert waiting, jobs[-1].stderr.read()
        return jobs[-1], int(waiting[0].name.removeprefix("waiting-"))

    yield start
    for job in jobs:
        with job:
            job.kill()


def test_a_killed_job_resumes(started):
    job, _ = started()
    job.send_signal(signal.SIGKILL)
    job.wait()
    assert len(pd.read_parquet("why")) == 4
    assert not Path("why/_SUCCESS").exists()
    Path("go").touch()
    job, _ = started()
    assert "already holds 4 of 24 rows" in job.communicate()[1]
    assert_same_answers("why", "whole.parquet")


def test_a_folder_takes_one_job_at_a_time_and_workers_end_with_it(started, run):
    job, _ = started("--jobs 2")
    assert "Another job is writing" in run(f"{GATED_JOB} --part-size 2 --out why/").err
    assert json.loads(Path("why/_job.json").read_text())["version"] == ew.__version__
    workers = psutil.Process(job.pid).children()
    job.kill()
    _, left = psutil.wait_procs(workers, timeout=5)
    assert len(workers) >= 2
    assert not [worker for worker in left if worker.status() != psutil.STATUS_ZOMBIE]


def test_an_input_that_changes_midway_stops_the_job(started):
    job, _ = started()
    Path("queue.csv").write_text("gone")
    Path("go").touch()
    assert "The input changed" in job.communicate()[1]
    assert len(pd.read_parquet("why")) == 4


@pytest.fixture(scope="module")
def cluster():
    """Started before any test has changed folder, so its workers cannot import the user's files."""
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(**options, silence_logs=50) as cluster:
        yield cluster


def test_a_cluster_that_loses_a_worker_loses_no_row(cluster, started):
    job, worker = started(f"--cluster {cluster.scheduler_address}")
    os.kill(worker, signal.SIGKILL)
    Path("go").touch()
    errors = job.communicate()[1]
    assert job.returncode == 0, errors
    assert_same_answers("why", "whole.parquet")
    opened = Path("opened").read_text().split()
    assert str(worker) in opened
    assert 1 < len(opened) == len(set(opened))


def test_a_cluster_gives_the_same_json(cluster, run):
    here, there = run(f"{JOB} --json"), run(f"{JOB} --json --cluster {cluster.scheduler_address}")
    assert json.loads(there.out) == json.loads(here.out)
