"""`elsewise explain --out DIR/` on a long CSV file of Adult's rows, drawn again and again.

`memory` runs a tenth of the rows and then all of them, in one process; as in a day's transactions, one row in
twenty needs a search. `workers` runs rows that all need one: in one process, on two of joblib's, and on two
of Dask's. Times are those of the whole command.
`library` compares `n_jobs` of 1 and 2 in Python, with the rows in memory.

Usage: python benchmarks/counterfactuals/large_jobs.py DATA memory|workers|library [--rows N] [--model M]
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import pandas as pd
import psutil
from cases import MODELS, Case, load
from distributed import LocalCluster
from threadpoolctl import threadpool_limits

import elsewise as ew

COMMAND = "-m elsewise explain queue.csv --model model.pkl --trust --reference history.csv --target >50K"


def run(case: Case, home: Path, count: int, name: str, options: str = "", searched: float = 1) -> dict:
    meets = case.meets(case.test)
    weights = np.where(meets, (1 - searched) / meets.sum(), searched / (~meets).sum())
    case.test.sample(count, replace=True, weights=weights, random_state=0).to_csv(
        home / "queue.csv", index=False
    )
    command = [sys.executable, *f"{COMMAND} --out {name}/ {options}".split()]
    start, memory = time.perf_counter(), []
    job = psutil.Popen(
        command, cwd=home, env=os.environ | {"OMP_NUM_THREADS": "1"}, stderr=subprocess.DEVNULL
    )
    while job.poll() is None:
        memory.append(job.memory_info().rss / 1e6)
        time.sleep(0.1)
    seconds, half = time.perf_counter() - start, len(memory) // 2
    answers = pd.read_parquet(home / name)
    assert answers["row"].tolist() == list(range(1, count + 1))
    return {
        "rows": count,
        "searched": (answers["status"] != "already").sum(),
        "valid %": 100 * case.meets(answers[list(case.test)]).mean(),
        "seconds": seconds,
        "peak MB, first half": max(memory[:half]),
        "peak MB, second half": max(memory[half:]),
    }


def memory(case: Case, home: Path, count: int) -> pd.DataFrame:
    return pd.DataFrame(
        [run(case, home, rows, f"rows-{rows}", searched=0.05) for rows in (count // 10, count)]
    )


def workers(case: Case, home: Path, count: int) -> pd.DataFrame:
    runs = {"one": run(case, home, count, "one"), "joblib": run(case, home, count, "joblib", "--jobs 2")}
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster:
        runs["dask"] = run(case, home, count, "dask", f"--cluster {cluster.scheduler_address}")
    for name, figures in runs.items():
        figures["speed-up"] = runs["one"]["seconds"] / figures["seconds"]
        figures["same answers"] = pd.read_parquet(home / name).equals(pd.read_parquet(home / "one"))
    return pd.DataFrame.from_dict(runs, orient="index")


def library(case: Case, home: Path, count: int) -> pd.DataFrame:
    table, rows = (
        ew.TableExplainer(case.model, case.train),
        case.refused(len(case.test)).sample(count, replace=True, random_state=0),
    )
    seconds = {}
    for n_jobs in (1, 2):
        with threadpool_limits(1):
            start = time.perf_counter()
            table.explain(rows, case.target, n_jobs=n_jobs)
            seconds[f"n_jobs={n_jobs}"] = time.perf_counter() - start
    return pd.DataFrame({"seconds": seconds, "speed-up": seconds["n_jobs=1"] / pd.Series(seconds)})


def main() -> None:
    measures = {"memory": memory, "workers": workers, "library": library}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--model", choices=MODELS, default="boosting")
    options = parser.parse_args()
    case = load(options.data, "adult", options.model)
    with TemporaryDirectory() as folder:
        joblib.dump(case.model, Path(folder, "model.pkl"))
        case.train.to_csv(Path(folder, "history.csv"), index=False)
        print(measures[options.measure](case, Path(folder), options.rows).round(2).to_string())


if __name__ == "__main__":
    main()
