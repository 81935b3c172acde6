"""Faults planted in public tables: what the audit finds beside SliceLine and cleanlab, and what it invents.

    pip install sliceline cleanlab
    python benchmarks/audit/tables.py FOLDER_OF_TABLES

Each model is trained on 60% of a table and audited on the rest.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.rank import get_label_quality_scores
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sliceline.slicefinder import Slicefinder

import elsewise as ew

TABLES = ("adult", "credit_default", "heloc", "vehicle_fraud")
MODELS = {
    "boosting": HistGradientBoostingClassifier(max_iter=60, random_state=0),
    "forest": RandomForestClassifier(50, min_samples_leaf=5, random_state=0),
    "logistic": LogisticRegression(max_iter=300),
}


class Trial:
    """A table in two parts, and a model trained on the first."""

    def __init__(self, path, model):
        table = pd.read_csv(path, keep_default_na=False, na_values=[""])
        rows, labels = table.iloc[:, :-1], pd.factorize(table.iloc[:, -1], sort=True)[0]
        self.train, self.rows, self.taught, self.labels = train_test_split(
            rows, labels, test_size=0.4, random_state=0
        )
        one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        words = list(rows.select_dtypes(exclude="number"))
        encoder = make_column_transformer((one_hot, words), remainder=StandardScaler())
        self.model = make_pipeline(encoder, clone(model)).fit(self.train, self.taught)
        self.explainer = ew.TableExplainer(self.model, self.train)
        self.scores = self.model.predict_proba(self.rows)

    def random_slice(self, random):
        """Two conditions that each matter, on 3% to 8% of the rows."""
        while True:
            tests = [self._test(name, random) for name in random.choice(self.rows.columns, 2, replace=False)]
            first, second = (test(self.rows) for test in tests)
            if 0.03 <= (share := np.mean(first & second)) <= 0.08 and share < 0.6 * min(
                first.mean(), second.mean()
            ):
                return lambda rows, tests=tests: tests[0](rows) & tests[1](rows)

    def _test(self, name, random):
        value, above = self.rows[name].iloc[random.integers(len(self.rows))], random.random() < 0.5
        if isinstance(value, str):
            return lambda rows: (rows[name] == value).to_numpy()
        return lambda rows: ((rows[name] > value) == above).to_numpy()


def of_kind(audit, kind):
    return [finding for finding in audit.findings if finding.kind == kind]


def f1(found, planted):
    return 2 * np.sum(found & planted) / (found.sum() + planted.sum())


def best_f1(audit, kind, rows, planted):
    return max((f1(rows.index.isin(each.cases), planted) for each in of_kind(audit, kind)), default=0)


def sliceline_f1(rows, wrong, planted):
    """The best of its top three slices, over three ways to bin the numbers and two weights of size."""
    scores = [0]
    for bins in (2, 4, 8):
        binned = rows.apply(
            lambda column, bins=bins: (
                pd.qcut(column, bins, labels=False, duplicates="drop")
                if column.dtype.kind in "if" and column.nunique() > bins
                else pd.factorize(column)[0]
            )
        ).fillna(0)
        for alpha in (0.8, 0.95):
            finder = Slicefinder(alpha=alpha, k=3, max_l=2, min_sup=20, verbose=False)
            if len(finder.fit(binned, wrong.astype(float)).top_slices_):
                scores += [f1(inside > 0, planted) for inside in finder.transform(binned).T]
    return max(scores)


def weak_spots(trial, random):
    inside = trial.random_slice(random)
    rows, planted = trial.rows, inside(trial.rows)

    def reversed_inside(table):
        scores = trial.model.predict_proba(table)
        return np.where(inside(table)[:, None], scores[:, ::-1], scores)

    mistaught = clone(trial.model).fit(trial.train, trial.taught ^ inside(trial.train))
    spoiled = trial.labels ^ (planted & (random.random(len(rows)) < 0.5))
    for fault, model, labels in (
        ("half of the labels flipped", trial.model.predict_proba, spoiled),
        ("the model's answers reversed", reversed_inside, trial.labels),
        ("trained on flipped labels", mistaught.predict_proba, trial.labels),
    ):
        audit = ew.TableExplainer(model, trial.train, classes=[0, 1]).audit(rows, labels=labels)
        ours = best_f1(audit, "errors", rows, planted)
        theirs = sliceline_f1(rows, model(rows).argmax(axis=1) != labels, planted)
        yield {
            "fault": fault,
            "F1": ours,
            "found": ours >= 0.8,
            "SliceLine F1": theirs,
            "SliceLine found": theirs >= 0.8,
        }
    ours = best_f1(trial.explainer.audit(rows, against=reversed_inside), "difference", rows, planted)
    yield {"fault": "a second model, reversed", "F1": ours, "found": ours >= 0.8}


def swapped_labels(trial, random):
    swapped = random.random(len(trial.rows)) < 0.02
    labels, count = trial.labels ^ swapped, swapped.sum()
    audit = trial.explainer.audit(trial.rows, labels=labels)
    theirs = np.argsort(get_label_quality_scores(labels, trial.scores), kind="stable")[:count]
    yield {
        "elsewise": swapped[trial.rows.index.isin(audit.suspects[:count])].sum() / count,
        "cleanlab": swapped[theirs].mean(),
        "is a finding": any("probably wrong" in each.text for each in of_kind(audit, "labels")),
    }


def no_fault(trial, random):
    """Labels drawn from the model's own scores, groups drawn by lot, and a nearly equal second model."""

    def jittered(table):
        scores = trial.model.predict_proba(table)[:, 1]
        noise = np.random.default_rng(0).normal(0, 0.01, len(table))
        return np.clip(scores + noise * 4 * scores * (1 - scores), 0, 1)

    count = len(trial.rows)
    labels, groups = (random.random(count) < trial.scores[:, 1]).astype(int), random.choice([*"abc"], count)
    second = ew.TableExplainer(jittered, trial.train, classes=[0, 1])
    audit = trial.explainer.audit(trial.rows, labels=labels, groups=groups, against=second)
    # A table's real near-copies get different labels by this draw, so they are no false alarm.
    kinds = {each.kind for each in audit.findings if "near-copy" not in each.text}
    yield {kind: kind in kinds for kind in ("shortcut", "errors", "labels", "recourse", "difference")}


def shortcuts(trial, random):
    """A column is blanked in 10% of the rows, and an identifier is added. Either may give the label away."""
    name = random.choice(list(trial.rows.select_dtypes("number")))
    rare = int(trial.taught.mean() < 0.5)
    for fault in ("neither", "missing values", "identifier"):

        def planted(rows, labels, fault=fault):
            chance = np.where(labels == rare, 0.4, 0.02) if fault == "missing values" else 0.1
            numbers = random.integers(10**6, size=len(rows))
            numbers += 10**6 * ((labels == rare) & (random.random(len(rows)) < 0.5)) * (fault == "identifier")
            return rows.assign(
                **{name: rows[name].mask(random.random(len(rows)) < chance), "case_id": numbers}
            )

        train, rows = planted(trial.train, trial.taught), planted(trial.rows, trial.labels)
        model = make_pipeline(clone(trial.model[0]), clone(MODELS["boosting"])).fit(train, trial.taught)
        texts = " ".join(
            each.text for each in of_kind(ew.TableExplainer(model, train).audit(rows), "shortcut")
        )
        yield {"fault": fault, "missing values": "is missing" in texts, "identifier": "case_id" in texts}


def seconds(trial, random):
    """100,000 rows, with every keyword."""
    drawn = random.integers(len(trial.rows), size=100_000)
    rows, started = trial.rows.iloc[drawn].reset_index(drop=True), time.process_time()
    groups = random.choice([*"ab"], len(rows))
    trial.explainer.audit(rows, labels=trial.labels[drawn], groups=groups, against=trial.model).to_html()
    yield {"CPU seconds": time.process_time() - started}


def main():
    experiments = {each.__name__: each for each in (weak_spots, swapped_labels, no_fault, shortcuts, seconds)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", choices=experiments, nargs="+", default=list(experiments))
    parser.add_argument("--models", choices=MODELS, nargs="+", default=list(MODELS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    results = {name: [] for name in arguments.only}
    for place, (table, model) in enumerate((table, model) for table in TABLES for model in arguments.models):
        trial = Trial(arguments.folder / f"{table}.csv", MODELS[model])
        for name, records in results.items():
            for seed in range(1 if name == "seconds" else arguments.seeds):
                random = np.random.default_rng([place, seed])
                records += [{"table": table} | record for record in experiments[name](trial, random)]
    for name, records in results.items():
        frame = pd.DataFrame(records).convert_dtypes()
        print(f"\n{name}: {len(frame)} runs")
        for key in frame.columns.intersection(["table", "fault"]):
            print(frame.groupby(key).mean(numeric_only=True).round(3).to_string())


if __name__ == "__main__":
    main()
