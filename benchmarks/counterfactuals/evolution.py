"""What each part of the search earns: generations, the scanned start, and the two objectives.

Usage: python benchmarks/counterfactuals/evolution.py DATA [--rows 100]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from cases import MODELS, Case, load

import elsewise as ew

TABLES = ("adult", "german_credit", "heloc", "vehicle_fraud")
CHEAPEST = {"objective": "cost", "why": False}
VARIANTS = {
    "default": {},
    "no generations": {"effort": ew.Budget(generations=0, patience=0)},
    "random start": {"effort": ew.Budget(start="random")},
    "random start, no generations": {"effort": ew.Budget(start="random", generations=0, patience=0)},
    "similarity objective": {"objective": "similarity"},
    "similarity objective, random start": {"objective": "similarity", "effort": ew.Budget(start="random")},
}


def compare(case: Case, count: int) -> pd.DataFrame:
    """Each variant against the default, on the rows that both answer."""
    rows, table, figures = case.refused(count), ew.TableExplainer(case.model, case.train), {}
    for name, options in VARIANTS.items():
        result = table.explain(rows, case.target, threshold=case.threshold, **CHEAPEST | options)
        found = np.array([explanation.status == "found" for explanation in result])
        costs = case.differences(rows, result.counterfactuals).sum(axis=1)
        default = figures["default"]["costs"] if figures else costs
        figures[name] = {
            "costs": costs,
            "found %": 100 * found.mean(),
            "cost / default": costs[found].mean() / default[found].mean(),
            "changes": result.to_frame()["changes"][found].mean(),
            "typicality": result.to_frame()["typicality"][found].mean(),
            "model rows": np.mean([explanation.model_rows for explanation in result]),
        }
    return pd.DataFrame(figures).drop("costs").T.astype(float)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=100)
    options = parser.parse_args()
    figures = pd.concat(
        [compare(load(options.data, t, model), options.rows) for t in TABLES for model in MODELS]
    )
    print(figures.groupby(level=0, sort=False).mean().round(2).to_string())


if __name__ == "__main__":
    main()
