"""Thorough effort against the optimum that treecf's exact mode proves, over the same allowed values.

Both may use any category, and any whole number within the training range, at pure distance. Rows for
which treecf finishes no proof in the time allowed are left out, and counted.

Usage: python benchmarks/counterfactuals/optimum.py DATA [--rows 20] [--seconds 5]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from cases import Case, load
from peers import Trees

import elsewise as ew


def compare(case: Case, count: int, seconds: float) -> dict:
    rows, trees = case.refused(count), Trees(case, [], whole=True)
    options = {"backend": "exact", "search": "refine", "time_budget_s": seconds, "seed": 0}
    plans = [trees.tool.explain(row, trees.target, **options) for row in trees.columns.transform(rows)]
    proven = np.array([plan.proof == "optimal" for plan in plans])
    theirs = np.array([getattr(plan, "distance", np.nan) for plan in plans])
    table = ew.TableExplainer(case.model, case.train, policy=ew.Policy(change_penalty=0, plausible=False))
    result = table.explain(rows, case.target, threshold=case.threshold, effort="thorough")
    ours = case.differences(rows, result.counterfactuals).sum(axis=1).to_numpy()
    return {
        "proven rows": proven.sum(),
        "optimum": theirs[proven].mean(),
        "elsewise": ours[proven].mean(),
        "excess %": 100 * (ours[proven].sum() / theirs[proven].sum() - 1),
        "unproven rows: elsewise / treecf": ours[~proven].sum() / theirs[~proven].sum(),
        "model rows": np.mean([explanation.model_rows for explanation in result]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--tables", nargs="+", default=["adult", "german_credit", "heloc", "vehicle_fraud"])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    figures = {
        t: compare(load(options.data, t, "boosting"), options.rows, options.seconds) for t in options.tables
    }
    print(pd.DataFrame(figures).T.round(4).to_string())


if __name__ == "__main__":
    main()
