"""Thorough effort against the optimum that treecf's exact mode proves, over the same allowed values.

Both may use any category, and any whole number within the training range, at pure distance. Rows for
which treecf finishes no proof in the time allowed are left out, and counted. So are rows that start outside
the training range, since treecf must move those into it.

Usage: python benchmarks/counterfactuals/optimum.py DATA [--rows 20] [--seconds 5]
"""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from cases import Case, load
from peers import Trees
from sklearn.base import clone

import elsewise as ew


def unscaled(case: Case) -> Case:
    """The case with trees that see the numbers as they are.

    Splits often lie on a whole number. Once scaled, rounding puts it on different sides for the two tools.
    """
    model = clone(case.model)
    scaler = model[0].fit(case.train).named_transformers_["numbers"]
    scaler.scale_[:], scaler.min_[:] = 1, 0
    model[-1].fit(model[0].transform(case.train), case.labels)
    numbers = case.test[scaler.feature_names_in_]
    inside = ((numbers >= scaler.data_min_) & (numbers <= scaler.data_max_)).all(axis=1)
    return replace(case, model=model, test=case.test[inside])


def compare(case: Case, count: int, seconds: float) -> dict:
    rows, trees = case.refused(count), Trees(case, [], whole=True)
    options = {"backend": "exact", "search": "refine", "time_budget_s": seconds, "seed": 0}
    plans = [trees.tool.explain(row, trees.target, **options) for row in trees.encoded.of(rows)]
    proven = np.array([plan.proof == "optimal" for plan in plans])
    theirs = np.array([getattr(plan, "distance", np.nan) for plan in plans])
    # treecf knows no special codes, so here they are numbers like any other.
    policy = ew.Policy(change_penalty=0, plausible=False, special={"*": []})
    table = ew.TableExplainer(case.model, case.train, policy=policy)
    result = table.explain(
        rows, case.target, threshold=case.threshold, effort="thorough", objective="cost", why=False
    )
    ours = case.differences(rows, result.counterfactuals).sum(axis=1).to_numpy()
    return {
        "proven rows": proven.sum(),
        "optimum": theirs[proven].mean(),
        "elsewise": ours[proven].mean(),
        "excess %": 100 * (ours[proven].sum() / theirs[proven].sum() - 1),
        "rows at the optimum": (np.abs(ours - theirs)[proven] < 1e-6).sum(),
        "rows below it": (ours < theirs - 1e-6)[proven].sum(),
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
        t: compare(unscaled(load(options.data, t, "boosting")), options.rows, options.seconds)
        for t in options.tables
    }
    print(pd.DataFrame(figures).T.round(4).to_string())


if __name__ == "__main__":
    main()
