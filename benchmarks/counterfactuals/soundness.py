"""Whether the reasons are the real ones, and whether the advice holds, makes sense and is steady.

Usage: python benchmarks/counterfactuals/soundness.py DATA [--rows 100]
"""

import argparse
import time
import warnings
from dataclasses import replace
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pandas as pd
from cases import MODELS, Case, load, refitted
from shapley import agreement, contributions

import elsewise as ew

TABLES = "adult", "german_credit", "heloc", "credit_default", "vehicle_fraud"
REFITS = 2
# The way in which any lender would call a column better.
SENSE = {
    "heloc": {
        **dict.fromkeys(["ExternalRiskEstimate", "MSinceOldestTradeOpen", "AverageMInFile"], 1),
        **dict.fromkeys(["NumSatisfactoryTrades", "PercentTradesNeverDelq", "MSinceMostRecentDelq"], 1),
        **dict.fromkeys(["MSinceMostRecentInqexcl7days", "MaxDelq/PublicRecLast12M", "MaxDelqEver"], 1),
        **dict.fromkeys(["NumTrades60Ever/DerogPubRec", "NumTrades90Ever/DerogPubRec", "NumInqLast6M"], -1),
        **dict.fromkeys(["NumInqLast6Mexcl7days", "NetFractionRevolvingBurden"], -1),
        **dict.fromkeys(["NetFractionInstallBurden", "NumBank/NatlTradesWHighUtilization"], -1),
    },
    "credit_default": {
        "LIMIT_BAL": 1,
        **{f"PAY_{month}": -1 for month in (0, 2, 3, 4, 5, 6)},
        **{f"PAY_AMT{month}": 1 for month in range(1, 7)},
        **{f"BILL_AMT{month}": -1 for month in range(1, 7)},
    },
}
CODES = {"heloc": [-9, -8, -7]}


def reasons_right(result: ew.Explanations, truth: pd.DataFrame) -> dict[str, float]:
    named = [[change.feature for change in case.why.changes] if case.why else [] for case in result]
    reasons = [[reason.feature for reason in case.reasons] for case in result]
    return agreement(reasons, truth) | {"driver named": agreement(named, truth)["driver among"]}


def shift(case: Case, rows: pd.DataFrame, answers: pd.DataFrame) -> pd.Series:
    """The percentile points moved, as a share, plus 1 for each other change."""
    total = (rows != answers)[list(case.categories)].sum(axis=1).astype(float)
    for name, column in case.train.select_dtypes("number").items():
        known = np.sort(column)
        before, after = (
            sum(known.searchsorted(t[name], side) for side in ("left", "right")) for t in (rows, answers)
        )
        total += np.abs(after - before) / (2 * len(known))
    return total


def perverse(table: str, rows: pd.DataFrame, answers: pd.DataFrame) -> float:
    if table not in SENSE:
        return np.nan
    sense = pd.Series(SENSE[table])
    moves = (answers[sense.index] - rows[sense.index]).mask(rows[sense.index].isin(CODES.get(table, [])))
    return (moves * sense < 0).any(axis=1).mean()


def broken(table: str, case: Case, rows: pd.DataFrame, answers: pd.DataFrame) -> float:
    """The share of answers with one column above another, or an age outside its band, as no real row has."""
    known, before, after = (t.select_dtypes("number") for t in (case.train, rows, answers))
    known, before, after = (t.mask(t.isin(CODES.get(table, []))) for t in (known, before, after))
    wrong = pd.Series(False, rows.index)
    for low, high in permutations(known, 2):
        overlap = (known[low].to_numpy() > known[high].to_numpy()[::-1]).mean()
        if overlap > 0.01 and not (known[low] > known[high]).any():
            wrong |= (after[low] > after[high]) & ~(before[low] > before[high])
    if table == "vehicle_fraud":
        bands = case.train.groupby("AgeOfPolicyHolder")["Age"].agg(["min", "max"])
        low, high = bands.loc[answers["AgeOfPolicyHolder"]].to_numpy().T
        wrong |= ~answers["Age"].between(low, high)
    return wrong.mean()


def twins(case: Case, rows: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """Each row with one finely graded number moved by one step, and whether its score stayed the same."""
    random, twins = np.random.default_rng(0), rows.copy()
    numbers = case.train.select_dtypes("number")
    fine = numbers.columns[numbers.nunique() > 40]
    for at, name in enumerate(random.choice(fine, len(rows))):
        twins.iloc[at, rows.columns.get_loc(name)] += rows[name].iloc[at] > 0
    same = np.abs(case.model.predict_proba(twins) - case.model.predict_proba(rows))[:, 0] < 0.002
    return twins, same


def steadiness(result: ew.Explanations, other: ew.Explanations, counted: np.ndarray) -> tuple[float, float]:
    def alike(part: str) -> float:
        pairs = zip(result, other, strict=True)
        same = [
            {x.feature for x in getattr(a, part)} == {x.feature for x in getattr(b, part)} for a, b in pairs
        ]
        return np.mean(np.array(same)[counted])

    return alike("reasons"), alike("changes")


def measure(folder: Path, table: str, model: str, count: int) -> dict[str, float]:
    case = load(folder, table, model)
    rows = case.refused(count)
    explainers = [ew.TableExplainer(case.model, case.train, threshold=case.threshold, seed=s) for s in (0, 1)]
    explainers[0].explain(rows.tail(1), case.target)
    start = time.process_time()
    result = explainers[0].explain(rows, case.target)
    seconds = time.process_time() - start
    cheapest = explainers[0].explain(rows, case.target, objective="cost", why=False)
    found = np.array([each.status == "found" for each in result])
    before, after = rows[found], result.counterfactuals[found]
    refits = [replace(case, model=refitted(folder, table, model, seed)) for seed in range(REFITS)]
    near, same = twins(case, rows)
    by_twin = steadiness(result, explainers[0].explain(near, case.target), same)
    by_seed = steadiness(result, explainers[1].explain(rows, case.target), np.ones(len(rows), bool))
    return {
        **reasons_right(result, contributions(folder, table, model, count)),
        "found": found.mean(),
        "fragile": np.mean([each.answers[0].fragile for each in result if each.answers]),
        "holds": np.mean([refit.meets(after) for refit in refits]),
        "cheapest holds": np.mean([refit.meets(cheapest.counterfactuals[found]) for refit in refits]),
        "perverse": perverse(table, before, after),
        "shift": shift(case, before, after).sum()
        / shift(case, before, cheapest.counterfactuals[found]).sum(),
        "changes": np.mean([len(each.changes) for each in result if each.answers]),
        "broken": broken(table, case, before, after),
        **dict(
            zip(
                ["twin reasons", "twin changes", "seed reasons", "seed changes"],
                by_twin + by_seed,
                strict=True,
            )
        ),
        "model rows": np.mean([each.model_rows for each in result]),
        "ms/row": 1000 * seconds / len(rows),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--models", nargs="+", default=MODELS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    cases = product(options.models, options.tables)
    figures = pd.DataFrame({(m, t): measure(options.data, t, m, options.rows) for m, t in cases}).T
    figures.loc[("mean", ""), :] = figures.mean()
    print(figures.round(3).to_string())


if __name__ == "__main__":
    main()
