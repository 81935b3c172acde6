"""Check every answer against the model and the policy, on each table with each model.

Usage: python benchmarks/counterfactuals/guarantees.py DATA [--rows 100] [--tables ...] [--models ...]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from cases import MODELS, TABLES, Case, load

import elsewise as ew


def undoable(case: Case, rows: pd.DataFrame, answers: pd.DataFrame) -> int:
    """The answers that keep the outcome when one of their changes is undone."""
    changed, spare = case.differences(rows, answers) > 0, set()
    for column in rows.columns[changed.any()]:
        undone = answers[changed[column]].assign(**{column: rows[column]})
        spare |= set(undone.index[case.meets(undone)])
    return len(spare)


def false_ranges(case: Case, result: ew.Explanations, rng: np.random.Generator) -> float:
    """The share of 50 random values in each stated range at which the outcome does not hold."""
    probes = []
    for place, explanation in enumerate(result):
        for change in explanation.changes:
            if change.holds and change.holds[0] != change.holds[1]:
                column = case.train[change.feature]
                if len(values := column[column.between(*change.holds)].unique()):
                    copies = result.counterfactuals.iloc[[place] * 50]
                    probes.append(copies.assign(**{change.feature: rng.choice(values, 50)}))
    return 1 - case.meets(pd.concat(probes)).mean() if probes else 0.0


def check(case: Case, count: int, policy: ew.Policy) -> dict:
    rows, table = case.refused(count), ew.TableExplainer(case.model, case.train, policy=policy)
    start = time.process_time()
    result = table.explain(rows, case.target, threshold=case.threshold)
    seconds = time.process_time() - start
    found = np.array([explanation.status == "found" for explanation in result])
    before, after = rows[found], result.counterfactuals[found]
    moves, numbers = case.differences(before, after), case.train.select_dtypes("number")
    outside = (after[numbers.columns].lt(numbers.min()) | after[numbers.columns].gt(numbers.max())) & (
        moves > 0
    )
    sizes = (moves > 0).sum(axis=1)
    broken = (
        outside.any(axis=1) | moves[list(policy.freeze)].any(axis=1) | (sizes > (policy.max_changes or 99))
    )
    cheapest = table.explain(rows, case.target, threshold=case.threshold, objective="cost", why=False)
    cheap = np.array([explanation.status == "found" for explanation in cheapest])
    return {
        "rows": len(rows),
        "found %": 100 * found.mean(),
        "cheapest found %": 100 * cheap.mean(),
        "invalid": int((~case.meets(after)).sum()),
        "outside policy": int(broken.sum()),
        "changed dtypes": int((result.counterfactuals.dtypes != rows.dtypes).sum()),
        "fragile %": 100 * result.to_frame()["fragile"].mean(),
        "cheapest not minimal": undoable(case, rows[cheap], cheapest.counterfactuals[cheap]),
        "cheapest invalid": int((~case.meets(cheapest.counterfactuals[cheap])).sum()),
        "range misses %": 100 * false_ranges(case, result, np.random.default_rng(0)),
        "changes": sizes.mean(),
        "cost": moves.sum(axis=1).mean(),
        "model rows": np.mean([explanation.model_rows for explanation in result]),
        "CPU ms/row": 1000 * seconds / len(rows),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--tables", nargs="+", default=list(TABLES))
    parser.add_argument("--models", nargs="+", default=MODELS)
    options, figures = parser.parse_args(), {}
    for name in options.tables:
        policies = {"none": ew.Policy(), "strict": ew.Policy(freeze=TABLES[name][1], max_changes=3)}
        for model in options.models:
            case = load(options.data, name, model)
            figures |= {
                (kind, name, model): check(case, options.rows, policy) for kind, policy in policies.items()
            }
    print(pd.DataFrame.from_dict(figures, orient="index").sort_index().round(3).to_string())


if __name__ == "__main__":
    main()
