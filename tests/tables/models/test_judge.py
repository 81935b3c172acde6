"""Whatever the model, its wrapper and its table, nothing is shown that its own `predict` contradicts."""

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import elsewise as ew

FAMILIES = {
    "logistic": LogisticRegression,
    "ridge": RidgeClassifier,
    "svm": LinearSVC,
    "bayes": GaussianNB,
    "neighbours": lambda: KNeighborsClassifier(4),
    "tree": lambda: DecisionTreeClassifier(max_depth=4, random_state=0),
    "forest": lambda: RandomForestClassifier(6, random_state=0),
    "boosting": lambda: HistGradientBoostingClassifier(max_iter=8),
    "xgboost": lambda: xgboost.XGBClassifier(n_estimators=6, n_jobs=1),
    "lightgbm": lambda: lightgbm.LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1),
}


class Vetoed(Pipeline):
    """A business rule on top of the scores."""

    def predict(self, rows):
        return super().predict(rows) * (self[0].transform(rows)[:, -1] < 0.8)


def cut(model, **options):
    return FixedThresholdClassifier(model, threshold=0.7, **options)


WRAPPERS = {
    "plain": lambda first, model: make_pipeline(first, model),
    "cut inside": lambda first, model: make_pipeline(first, cut(model)),
    "cut outside": lambda first, model: cut(make_pipeline(first, model)),
    "cut on the first class": lambda first, model: make_pipeline(first, cut(model, pos_label=0)),
    "tuned": lambda first, model: TunedThresholdClassifierCV(make_pipeline(first, model), scoring="f1", cv=2),
    "calibrated": lambda first, model: CalibratedClassifierCV(make_pipeline(first, model), cv=2),
    "searched": lambda first, model: GridSearchCV(make_pipeline(first, cut(model)), {}, cv=2),
    "voted": lambda first, model: make_pipeline(first, VotingClassifier([("a", model), ("b", GaussianNB())])),
    "vetoed": lambda first, model: Vetoed([("first", first), ("model", model)]),
}
CONTAINERS = {
    "pandas": lambda frame: frame,
    "categories": lambda frame: frame.astype({"home": "category", "debt": "float32"}),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "numpy": lambda frame: frame[["income", "debt", "age"]].to_numpy(),
    "sparse": lambda frame: sparse.csr_matrix(frame[["income", "debt", "age"]].to_numpy()),
}
DRAWN = [
    (family, wrapper, list(CONTAINERS)[(3 * row + column) % len(CONTAINERS)])
    for row, wrapper in enumerate(WRAPPERS)
    for column, family in enumerate(np.random.default_rng(row).permutation(list(FAMILIES))[:4].tolist())
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("family", "wrapper", "container"), DRAWN)
def test_predict_bears_out_all_that_is_shown(data, score, family, wrapper, container):
    make, labels = CONTAINERS[container], (np.random.default_rng(0).random(len(data)) < score(data)) * 1
    first = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["home", "region"]),
        (StandardScaler(), ["income", "debt", "age"]),
    )
    if container in ("numpy", "sparse"):
        dense = make_column_transformer((MaxAbsScaler(), [0, 1, 2]), sparse_threshold=0)
        first, names = dense, {0: "income", 1: "debt", 2: "age"}
    else:
        names = {name: name for name in data}
    model = WRAPPERS[wrapper](first, FAMILIES[family]()).fit(make(data), labels)
    table, rows = ew.TableExplainer(model, make(data)), data.head(12)
    for objective in "robust", "cost":
        result = table.explain(make(rows), 1, objective=objective, count=2)
        assert [case.outcome for case in result] == model.predict(make(rows)).tolist()
        assert [case.status in ("found", "already") for case in result] == [True] * len(rows)
        assert model.predict(result.counterfactuals).all()
        shown = [
            row.to_dict() | {names[change.feature]: change.new for change in answer.changes}
            for case, (_, row) in zip(result, rows.iterrows(), strict=True)
            for answer in (*case.answers, *filter(None, [case.why]))
        ]
        assert model.predict(make(pd.DataFrame(shown))).all()


@pytest.mark.parametrize("share", [0.3, 0.002])
def test_a_veto_is_obeyed_though_predict_is_probed_on_part_of_a_large_reference(share):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"merit": random.normal(size=3000).round(2), "risk": random.random(3000) * 0.7})
    data.loc[data.nlargest(int(share * len(data)), "merit").index, "risk"] = 0.9
    first = make_column_transformer(("passthrough", ["merit", "risk"]))
    model = Vetoed([("first", first), ("model", LogisticRegression())]).fit(data, (data["merit"] > 0) * 1)
    rows = data.nlargest(3, "merit")
    result = ew.TableExplainer(model, data).explain(rows, 1, objective="cost")
    assert [(case.outcome, case.status) for case in result] == [(0, "found")] * 3
    assert model.predict(result.counterfactuals).all()
