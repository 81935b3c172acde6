"""elsewise beside PACE, cfnow, NICE, DiCE and treecf: the same models, rows and single thread, in one run.

elsewise explains up to 1,000 rows at once. The others take one row at a time, or spread them over threads,
so their time for a row is taken from fewer. Every ratio of quality is over the rows that both tools answer.

Usage: python benchmarks/counterfactuals/side_by_side.py DATA [--rows 20] [--out DIR]
"""

import argparse
import os
import signal
import time
import warnings
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from cases import MODELS, TABLES, Case, load, remoteness
from matplotlib.figure import Figure
from peers import TOOLS
from threadpoolctl import threadpool_limits

USUAL = "adult", "german_credit", "heloc", "vehicle_fraud"
CASES = {name: (name, []) for name in USUAL} | {"adult, frozen": ("adult", TABLES["adult"][1])}
OURS = ("elsewise", "elsewise, function", "elsewise, cost")
BATCH, LONE_ROWS, SECONDS = 1000, 8, 3


@dataclass
class Counted:
    """The pipeline, with a count of its calls, its rows and its time."""

    pipeline: object
    calls: int = 0
    rows: int = 0
    seconds: float = 0.0

    def __enter__(self) -> "Counted":
        score = type(self.pipeline).predict_proba.__get__(self.pipeline)

        def counted(rows):
            start, scores = time.process_time(), score(rows)
            self.calls, self.rows = self.calls + 1, self.rows + len(rows)
            self.seconds += time.process_time() - start
            return scores

        self.pipeline.__dict__["predict_proba"] = counted
        return self

    def __exit__(self, *error: object) -> None:
        del self.pipeline.__dict__["predict_proba"]


def timed(job, *arguments) -> tuple:
    start = time.process_time()
    return job(*arguments), time.process_time() - start


def one_by_one(explain, rows: pd.DataFrame) -> tuple[pd.DataFrame, list[float]]:
    """As many rows as fit in the time allowed. A row that takes twice as long has no answer."""

    def give_up(*_):
        raise TimeoutError

    signal.signal(signal.SIGPROF, give_up)
    answers, times = [], []
    while len(answers) < len(rows) and sum(times) < SECONDS:
        row, start = rows.iloc[[len(answers)]], time.process_time()
        signal.setitimer(signal.ITIMER_PROF, 2 * SECONDS)
        try:
            answers.append(explain(row))
        except TimeoutError:
            answers.append(row)
        signal.setitimer(signal.ITIMER_PROF, 0)
        times.append(time.process_time() - start)
    return pd.concat(answers), times


def run(
    name: str, case: Case, frozen: list[str], rows: pd.DataFrame, count: int
) -> tuple[dict, pd.DataFrame] | None:
    with Counted(case.model[-1]) as counted:
        explain, setup = timed(TOOLS[name], case, frozen)
        if explain is None:
            return None
        batched = BATCH if name in OURS else count if name == "treecf" else None
        if batched:
            setup += timed(explain, rows.tail(1))[1]
            lone = one_by_one(explain, rows.head(LONE_ROWS))[1]
            batched = batched if name in OURS else int(np.clip(SECONDS / np.median(lone), 2, count))
        counted.calls = counted.rows = counted.seconds = 0
        if batched:
            answers, seconds = timed(explain, rows.head(batched))
        else:
            answers, lone = one_by_one(explain, rows.head(count))
            seconds = sum(lone)
        figures = {
            "ms/row": 1000 * seconds / len(answers),
            "ms, one row": 1000 * np.median(lone[:LONE_ROWS]),
            "set-up s": setup,
            "calls/row": counted.calls / len(answers),
            "model rows": counted.rows / len(answers),
            "outside model %": 100 * (1 - counted.seconds / seconds),
        }
    answers = answers.head(count)
    moves = case.differences(rows.loc[answers.index], answers)
    valid = case.meets(answers) & ~moves[frozen].any(axis=1)
    quality = {
        "cost": moves.sum(axis=1),
        "changes": (moves > 1e-12).sum(axis=1),
        "remoteness": remoteness(case.train, answers),
    }
    quality = pd.DataFrame(quality)[valid]
    return figures | {"valid %": 100 * valid.mean(), **quality.mean()}, quality


def compare(case: Case, frozen: list[str], count: int, tools: list[str]) -> pd.DataFrame:
    rows = replace(case, test=pd.concat([case.test, case.train])).refused(BATCH)
    runs = {name: found for name in [*OURS, *tools] if (found := run(name, case, frozen, rows, count))}
    for figures, quality in runs.values():
        for ours in OURS:
            our_figures, our_quality = runs[ours]
            both = quality.index.intersection(our_quality.index)
            figures[f"{ours}: speed-up"] = figures["ms/row"] / our_figures["ms/row"]
            figures[f"{ours}: speed-up, one row"] = figures["ms, one row"] / our_figures["ms, one row"]
            for name in ("cost", "changes") if ours != "elsewise, function" else ():
                figures[f"{ours}: {name} / its"] = our_quality[name][both].mean() / quality[name][both].mean()
    return pd.DataFrame({name: figures for name, (figures, _) in runs.items()}).T


def summarised(figures: pd.DataFrame) -> pd.DataFrame:
    """Geometric means over the cases; plain means for shares, and for counts that can be zero."""
    by_tool = figures.groupby(level="tool", sort=False)
    plain = ["valid %", "outside model %", "calls/row", "model rows"]
    summary = by_tool.agg(lambda values: np.exp(np.log(values).mean()))
    summary[plain] = by_tool[plain].mean()
    summary["worst cost ratio"] = by_tool["elsewise, cost: cost / its"].max()
    black_box = figures.drop([*OURS, "treecf"], level="tool", errors="ignore").filter(like="speed-up")
    fastest = np.exp(np.log(black_box.groupby(level=["table", "model"]).min()).mean())
    return pd.concat([summary, fastest.to_frame("fastest black box").T]).T


def plot(figures: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    labels = {"xlabel": "milliseconds a row", "ylabel": "cost, as a multiple of elsewise's cheapest"}
    axes = figure.subplots(subplot_kw={"xscale": "log", "yscale": "log", **labels})
    for (tool, points), marker in zip(figures.groupby(level="tool", sort=False), "o.*Xhs^vDP", strict=False):
        axes.scatter(
            points["ms/row"], 1 / points["elsewise, cost: cost / its"], label=tool, marker=marker, alpha=0.8
        )
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=20, help="rows for each peer")
    parser.add_argument("--cases", nargs="+", default=USUAL, choices=CASES)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--peers", nargs="+", default=[name for name in TOOLS if name not in OURS])
    parser.add_argument("--out", type=Path, default=Path("bench-results"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ["RAYON_NUM_THREADS"] = "1"
    threadpool_limits(1)
    options.out.mkdir(exist_ok=True)
    parts = {}
    for name, model in product(options.cases, options.models):
        parts[name, model] = compare(
            load(options.data, CASES[name][0], model), CASES[name][1], options.rows, options.peers
        )
        figures = pd.concat(parts, names=["table", "model", "tool"])
        figures.to_csv(options.out / "side_by_side.csv")
        print(f"{name}, {model}: done", flush=True)
    plot(figures).savefig(options.out / "side_by_side.png", dpi=150)
    print(figures.round(3).to_string(), summarised(figures).round(3).to_string(), sep="\n\n")


if __name__ == "__main__":
    main()
