"""Reference values for the reasons, and how far a ranking agrees with them.

They are TreeSHAP's for boosting. For a forest (in probability) and an MLP (in log-odds) they are Shapley
values against the training rows, from 1,000 permutations.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from cases import Case, cache, load
from scipy.special import logit

PERMUTATIONS = 1000


@cache
def contributions(folder: Path, table: str, model: str, count: int) -> pd.DataFrame:
    """How much each column pushes each flagged row away from the target."""
    case = load(folder, table, model)
    rows, wanted = case.refused(count), list(case.model.classes_).index(case.target)
    if model == "boosting":
        return _tree_shap(case, rows) * (-1 if wanted else 1)
    random, width, values = np.random.default_rng(0), rows.shape[1], []
    for own in case.coded(rows):
        others = case.coded(case.train.sample(PERMUTATIONS // 2, random_state=random)).repeat(2, axis=0)
        places = random.random((PERMUTATIONS // 2, width)).argsort(axis=1)
        places = np.stack([places, width - 1 - places], axis=1).reshape(-1, width)
        mixed = np.where(places[:, None] < np.arange(width + 1)[:, None], own, others[:, None])
        scores = case.coded_scorer()(mixed.reshape(-1, width))[:, wanted].reshape(-1, width + 1)
        scores = logit(scores.clip(1e-9, 1 - 1e-9)) if model == "mlp" else scores
        values.append(-np.take_along_axis(np.diff(scores), places, axis=1).mean(axis=0))
    return pd.DataFrame(values, rows.index, rows.columns)


def _tree_shap(case: Case, rows: pd.DataFrame) -> pd.DataFrame:
    import shap

    values = shap.TreeExplainer(case.model[-1]).shap_values(case.model[0].transform(rows))
    names = [name.partition("__")[2] for name in case.model[0].get_feature_names_out()]
    sources = [max((c for c in rows if name == c or name.startswith(f"{c}_")), key=len) for name in names]
    return pd.DataFrame(values, rows.index).T.groupby(sources).sum().T[rows.columns]


def largest(truth: pd.DataFrame) -> list[list[str]]:
    return [list(values[values > 0].nlargest(4).index) for _, values in truth.iterrows()]


def agreement(ranked: list[list[str]], truth: pd.DataFrame) -> dict[str, float]:
    pairs = list(zip(ranked, largest(truth), strict=True))
    return {
        "driver among": np.mean([top[0] in ours for ours, top in pairs]),
        "top four": np.mean([len(set(ours) & set(top)) / len(top) for ours, top in pairs]),
    }
