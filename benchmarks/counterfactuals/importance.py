"""Which features each method puts first: elsewise, LIME and SHAP, given the same treatment.

Each method ranks the features that hold a flagged row in its class. Two things are then measured:
- true %: on models with planted causes, the share of the top k that are the k causes;
- flips %: how often setting the top 3 to their values in a random row of the wanted class flips the model.
No method's own proposed values are used. This is no user study. Needs `lime` and `shap`.

Usage: python benchmarks/counterfactuals/importance.py DATA [--rows 30]
"""

import argparse
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import shap
from cases import Case, load
from lime.lime_tabular import LimeTabularExplainer

import elsewise as ew

TOP, DONORS = 3, 30


@dataclass(frozen=True)
class Planted:
    """Risk rises with three causes of mixed cardinality. The other columns, many two-valued, do nothing."""

    interacting: bool
    causes = ("amount", "shop", "abroad")
    classes_ = np.array(["legit", "fraud"])

    def predict_proba(self, rows: pd.DataFrame) -> np.ndarray:
        signs = np.column_stack(
            [rows["amount"] / 1000, rows["shop"].isin(list("abcdef")), rows["abroad"] == "yes"]
        )
        risk = 9 * signs.prod(axis=1) - 3 if self.interacting else 5 * signs.sum(axis=1) - 6.5
        fraud = 1 / (1 + np.exp(-risk))
        return np.column_stack([1 - fraud, fraud])

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        return self.classes_[self.predict_proba(rows).argmax(axis=1)]


def planted_case(interacting: bool) -> Case:
    rng, count = np.random.default_rng(0), 6000
    data = pd.DataFrame(
        {f"flag {n}": rng.choice(["yes", "no"], count) for n in range(8)}
        | {f"kind {n}": rng.choice(list("abcdefgh"), count) for n in range(2)}
        | {f"size {n}": rng.integers(0, 1000, count) for n in range(3)}
        | {"amount": rng.integers(0, 1000, count), "abroad": rng.choice(["yes", "no"], count)}
        | {"shop": rng.choice(list("abcdefghijklmnopqrst"), count)}
    )
    data = data[list(rng.permutation(data.columns))]
    # In these rows all three causes raise the risk, so all three are true reasons.
    model, test = Planted(interacting), data[4000:]
    flagged = test[(test["amount"] > 600) & test["shop"].isin(list("abcdef")) & (test["abroad"] == "yes")]
    return Case(model, data[:4000], pd.Series(model.predict(data[:4000])), flagged, "legit", None)


def by_elsewise(case: Case, rows: pd.DataFrame, objective: str) -> np.ndarray:
    table = ew.TableExplainer(case.model, case.train)
    result = table.explain(rows, case.target, threshold=case.threshold, objective=objective)
    return np.array([[explanation.importance[name] for name in rows] for explanation in result])


def by_lime(case: Case, rows: pd.DataFrame) -> np.ndarray:
    coded, score = case.coded(case.train), case.coded_scorer()
    lime = LimeTabularExplainer(coded, categorical_features=case.category_places, random_state=0)
    weights = [
        dict(lime.explain_instance(row, score, num_features=len(row)).as_map()[1]) for row in case.coded(rows)
    ]
    return np.array([[weight[place] for place in range(rows.shape[1])] for weight in weights])


def by_shap(case: Case, rows: pd.DataFrame) -> np.ndarray:
    score, background = case.coded_scorer(), shap.sample(case.coded(case.train), 50, random_state=0)
    explainer = shap.PermutationExplainer(lambda coded: score(coded)[:, 1], background, seed=0)
    return explainer(case.coded(rows), silent=True).values


METHODS = {
    "elsewise": partial(by_elsewise, objective="robust"),
    "elsewise, similarity objective": partial(by_elsewise, objective="similarity"),
    "LIME": by_lime,
    "SHAP": by_shap,
}


def judged(case: Case, rows: pd.DataFrame, weights: np.ndarray) -> dict:
    # Ties are broken at random, so that a method gains nothing from the order of the columns.
    order = np.lexsort((np.random.default_rng(0).random(weights.shape), -weights), axis=1)
    donors = case.train[case.meets(case.train)].sample(DONORS, random_state=0)
    figures = {}
    for top in 1, TOP:
        trials = [
            donors.assign(**rows.iloc[place].drop(rows.columns[first]).to_dict())
            for place, first in enumerate(order[:, :top])
        ]
        figures[f"top {top} flips %"] = 100 * case.meets(pd.concat(trials)).mean()
        if causes := getattr(case.model, "causes", None):
            figures[f"top {top} true %"] = (
                100 * np.isin(rows.columns.to_numpy()[order[:, :top]], causes).mean()
            )
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=30)
    options, figures = parser.parse_args(), {}
    cases = {"planted, additive": planted_case(False), "planted, interacting": planted_case(True)}
    cases["vehicle_fraud"] = load(options.data, "vehicle_fraud", "boosting")
    for name, case in cases.items():
        rows = case.refused(options.rows)
        for method, rank in METHODS.items():
            rank(case, rows.head(1))  # Imports and compilation are not timed.
            start = time.process_time()
            weights = rank(case, rows)
            milliseconds = 1000 * (time.process_time() - start) / len(rows)
            figures[name, method] = judged(case, rows, weights) | {"CPU ms/row": milliseconds}
    print(pd.DataFrame.from_dict(figures, orient="index").round(0).to_string())


if __name__ == "__main__":
    main()
