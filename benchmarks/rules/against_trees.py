"""Rules for tables against scikit-learn's tree, imodels and an optimal tree, at the same number of rules.

    pip install imodels pystreed
    python benchmarks/rules/against_trees.py FOLDER_OF_TABLES

Every method learns from the model's answers on the same 75% of a table, and is scored on the other 25%.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from imodels import FIGSClassifier, FIGSRegressor, GreedyRuleListClassifier, TaoTreeClassifier
from pystreed import STreeDClassifier, STreeDRegressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import elsewise as ew


def peers(rules, depth, classes):
    """Each makes `rules` rules that do not overlap. The first two share our limit on conditions."""
    # STreeD proves its tree the best on 24 thresholds of each column. Deeper than 3, it takes hours.
    limits = {"max_depth": 3, "max_num_nodes": min(rules - 1, 7), "n_thresholds": 24, "cost_complexity": 0}
    exact = [limits | {"continuous_binarize_strategy": way} for way in ("quantile", "tree")]
    size = {"max_leaf_nodes": rules, "random_state": 0}
    if not classes:
        return {
            **({"optimal tree": [STreeDRegressor(**each) for each in exact]} if depth == 3 else {}),
            "tree, same depth": [DecisionTreeRegressor(max_depth=depth, **size)],
            "tree, any depth": [DecisionTreeRegressor(**size)],
            "imodels": [FIGSRegressor(max_rules=rules - 1, max_trees=1)],
        }
    criteria = ("gini", "entropy")
    return {
        **({"optimal tree": [STreeDClassifier(**each) for each in exact]} if depth == 3 else {}),
        "tree, same depth": [DecisionTreeClassifier(criterion=c, max_depth=depth, **size) for c in criteria],
        "tree, any depth": [DecisionTreeClassifier(criterion=c, **size) for c in criteria],
        "imodels": [
            FIGSClassifier(max_rules=rules - 1, max_trees=1),
            *(
                [GreedyRuleListClassifier(max_depth=rules - 1), TaoTreeClassifier(model_args=size)]
                * (classes == 2)
            ),
        ],
    }


def disagreement(said, wanted, classes):
    """The share of rows that differ or, for a regression, the share of variance left unexplained."""
    said = np.ravel(said)
    return 100 * (np.mean(said != wanted) if classes else np.mean((said - wanted) ** 2) / np.var(wanted))


def trial(table, seed, options):
    rows, labels = table.iloc[:, :-1], table.iloc[:, -1]
    classes = labels.nunique() if labels.nunique() < 20 else 0
    labels = pd.factorize(labels, sort=True)[0] if classes else labels
    train, test, known, _ = train_test_split(rows, labels, test_size=0.25, random_state=seed)
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer(
        (one_hot, list(rows.select_dtypes(exclude="number"))), remainder="passthrough"
    )
    booster = (HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor)(
        random_state=seed
    )
    model = make_pipeline(encoder, booster).fit(train, known)
    taught, wanted = model.predict(train), model.predict(test)

    started = time.process_time()
    explainer = ew.TableExplainer(model, train, seed=seed)
    rules = explainer.rules(**options)
    seconds = time.process_time() - started
    ordered = explainer.rules(form="list", max_depth=3, max_rules=len(rules))
    found = {
        "rules": len(rules),
        "seconds": seconds,
        "as a list": disagreement(ordered.predict(test), wanted, classes),
        "elsewise": disagreement(rules.predict(test), wanted, classes),
    }
    train, test = (np.nan_to_num(encoder.transform(part).astype(float), nan=-1) for part in (train, test))
    for name, variants in peers(len(rules), options["max_depth"], classes).items():
        for peer in variants:
            peer.fit(train, taught)
        # A peer gets the best of its variants, judged on the test rows.
        found[name] = min(disagreement(peer.predict(test), wanted, classes) for peer in variants)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--max-depth", type=int, default=3)
    parser.add_argument("--max-rules", type=int)
    arguments = parser.parse_args()
    options = {"max_depth": arguments.max_depth, "max_rules": arguments.max_rules}
    warnings.simplefilter("ignore")
    results = {}
    for path in sorted(arguments.folder.glob("*.csv")):
        table = pd.read_csv(path, keep_default_na=False, na_values=[""])
        results[path.stem] = pd.DataFrame(
            trial(table, seed, options) for seed in range(arguments.seeds)
        ).mean()
    report = pd.DataFrame(results).T
    print("Disagreement with the model, in %", report.round(2).to_string(), sep="\n")
    for name in report.columns[4:]:
        saved = 1 - report["elsewise"] / report[name]
        print(f"Against {name}: {saved.mean():.0%} less on average, {saved.min():.0%} at worst")


if __name__ == "__main__":
    main()
