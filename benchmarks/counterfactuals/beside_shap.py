"""The reasons alone beside SHAP's model-agnostic explainer: agreement with the reference values, and time.

SHAP's permutation explainer runs at its smallest budget, one permutation each way, with several sizes of
background. The reference values and the measures of agreement are those of soundness.py.

Usage: python benchmarks/counterfactuals/beside_shap.py DATA [--rows 20]
"""

import argparse
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import shap
from cases import MODELS, Case, load
from scipy.special import logit
from shapley import agreement, contributions
from soundness import TABLES

import elsewise as ew

BACKGROUNDS, REFERENCE_ROWS = (25, 100), 100


def by_elsewise(case: Case, rows: pd.DataFrame) -> tuple[list, float]:
    table = ew.TableExplainer(case.model, case.train, threshold=case.threshold)
    table.reasons(rows.head(1), case.target)
    start = time.process_time()
    reasons = table.reasons(rows, case.target)
    return [[reason.feature for reason in each] for each in reasons], time.process_time() - start


def by_shap(case: Case, rows: pd.DataFrame, size: int, linear: bool) -> tuple[list, float]:
    def against(coded: np.ndarray) -> np.ndarray:
        scores = case.coded_scorer()(coded)[:, case.wanted]
        return -scores if linear else -logit(scores.clip(1e-9, 1 - 1e-9))

    background = shap.sample(case.coded(case.train), size, random_state=0)
    explainer = shap.PermutationExplainer(against, background, seed=0)
    options = {"max_evals": 2 * rows.shape[1] + 1, "silent": True}
    explainer(case.coded(rows.head(1)), **options)
    start = time.process_time()
    values = pd.DataFrame(explainer(case.coded(rows), **options).values, columns=rows.columns)
    return [list(row[row > 0].nlargest(4).index) for _, row in values.iterrows()], time.process_time() - start


def compare(folder: Path, table: str, model: str, count: int) -> pd.DataFrame:
    case = load(folder, table, model)
    rows, truth = case.refused(REFERENCE_ROWS), contributions(folder, table, model, REFERENCE_ROWS)
    runs = {"elsewise": by_elsewise(case, rows)}
    runs |= {
        f"SHAP, {size}": by_shap(case, rows.head(count), size, model == "forest") for size in BACKGROUNDS
    }
    figures = {
        name: agreement(ranked[:count], truth.head(count)) | {"ms/row": 1000 * seconds / len(ranked)}
        for name, (ranked, seconds) in runs.items()
    }
    return pd.DataFrame(figures).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=20)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    figures = pd.concat(
        {each: compare(options.data, *each, options.rows) for each in product(TABLES, MODELS)}
    )
    summary = figures.groupby(level=2, sort=False).mean()
    summary["ms/row"] = np.exp(np.log(figures["ms/row"]).groupby(level=2, sort=False).mean())
    print(figures.round(2).to_string(), summary.round(3), sep="\n\n")


if __name__ == "__main__":
    main()
