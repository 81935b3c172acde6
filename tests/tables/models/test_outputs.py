"""An output is understood or refused, and a model that fails or wavers is not taken at its word."""

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from skl2onnx import to_onnx
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import elsewise as ew

NUMBERS = ["income", "debt", "age"]
CHEAPEST = {"objective": "cost", "why": False}


def test_one_probability_from_predict_is_a_probability(data, score, refused):
    class Fitted:
        def predict(self, rows):
            return pd.Series(score(rows))

    result = ew.TableExplainer(Fitted(), data, threshold=0.7).explain(refused, 1)
    assert (score(result.counterfactuals) >= 0.7).all()


@pytest.mark.parametrize(
    ("other", "message", "output"),
    [
        (lambda p, rows: np.column_stack([p, rows["debt"] / 40]), "several labels", 0),
        (lambda p, rows: np.column_stack([rows["income"], p]), "several amounts", 1),
        (lambda p, rows: (np.ones((len(p), 8)), p), "several outputs", 1),
        (lambda p, rows: {"embedding": np.ones((len(p), 8)), "risk": p}, "several outputs", "risk"),
        (lambda p, rows: pd.DataFrame({"risk": p, "loss": p * 900}), "several amounts", "risk"),
    ],
)
def test_several_outputs_are_refused_until_one_is_picked(data, score, refused, other, message, output):
    def model(rows):
        return other(score(rows), rows)

    with pytest.raises(ew.ElsewiseError, match=f"{message}.*output="):
        ew.TableExplainer(model, data)
    result = ew.TableExplainer(model, data, output=output).explain(refused, (0.6, None), **CHEAPEST)
    assert (score(result.counterfactuals) >= 0.6).all()


def test_estimators_with_several_targets_need_a_pick(data, score):
    both = np.column_stack([data["age"] > 40, score(data) > 0.5]) * 1
    for model, target in (MultiOutputClassifier(LogisticRegression()), 1), (LinearRegression(), (0.5, None)):
        model.fit(data[NUMBERS] / 100, both)
        with pytest.raises(ew.ElsewiseError, match="several"):
            ew.TableExplainer(model, data[NUMBERS] / 100)
        result = ew.TableExplainer(model, data[NUMBERS] / 100, output=1).explain(
            data[NUMBERS][:9] / 100, target
        )
        assert (model.predict(result.counterfactuals)[:, 1] >= 0.5).all()


@pytest.mark.parametrize("count", [600, 2])
def test_rows_and_columns_swapped_are_refused(data, score, count):
    with pytest.raises(ew.ElsewiseError, match="transpose"):
        ew.TableExplainer(lambda rows: np.array([1 - score(rows), score(rows)]), data.head(count))


@pytest.mark.parametrize("option", ["threshold", "margin"])
def test_labels_alone_take_no_cut_off(data, score, option):
    table = ew.TableExplainer(lambda rows: np.where(score(rows) > 0.5, "grant", "refuse"), data)
    with pytest.raises(ew.ElsewiseError, match="only labels"):
        table.explain(data.head(1), "grant", **{option: 0.2})


def test_a_model_that_fails_on_every_change_is_an_error(data, score):
    def model(rows):
        if ((rows["age"] == 99) & (rows["income"] != 10_000)).any():
            raise KeyError("no such tariff")
        return score(rows)

    row = {"income": 10_000, "debt": 39.0, "age": 99, "home": "rent", "region": "east"}
    case = ew.TableExplainer(model, data, policy=ew.Policy(freeze=["age"])).explain(row, 1)[0]
    assert (case.status, "KeyError" in case.error) == ("error", True)


def test_an_outage_stops_the_work_after_few_calls(data, score, refused):
    calls = []

    def model(rows):
        if calls:
            calls.append(1)
            raise ConnectionError("refused")
        return score(rows)

    table = ew.TableExplainer(model, data)
    calls.append(1)
    with pytest.raises(ew.ElsewiseError, match="ConnectionError"):
        table.explain(refused, 1)
    assert len(calls) < 10


def test_a_random_model_gets_room_or_a_refusal(data, score, refused):
    random = np.random.default_rng(0)

    def noisy(size):
        return lambda rows: np.clip(score(rows) + random.normal(0, size, len(rows)), 0, 1)

    answers = ew.TableExplainer(noisy(0.005), data).explain(refused, 1, **CHEAPEST).counterfactuals
    assert score(answers).min() > 0.51
    with pytest.raises(ew.ElsewiseError, match="not repeatable"):
        ew.TableExplainer(noisy(0.2), data)


def test_similarity_proves_nothing():
    data = pd.DataFrame(np.indices((4, 4)).reshape(2, -1).T).loc[[*range(16)] * 6]
    table = ew.TableExplainer(lambda rows: (rows[0] + rows[1]) / 6.5, data)
    proven = [
        table.explain({0: 1, 1: 0}, 1, effort="thorough", objective=objective)[0].answers[0].proven_best
        for objective in ("cost", "similarity")
    ]
    assert proven == [True, False]


def test_a_native_booster_is_called_as_its_predict_is(data, labels):
    rows, wanted = data[NUMBERS], (labels == "grant") * 1
    noise = xgboost.DMatrix(rows, 1 - wanted)
    settings = {"objective": "binary:logistic", "nthread": 1}
    booster = xgboost.train(
        settings,
        xgboost.DMatrix(rows, wanted),
        20,
        evals=[(noise, "v")],
        early_stopping_rounds=5,
        verbose_eval=0,
    )
    scores = [case.score for case in ew.TableExplainer(booster, rows).explain(rows[:9], 1, **CHEAPEST)]
    assert scores == pytest.approx(booster.predict(xgboost.DMatrix(rows[:9])).tolist())


def test_columns_are_matched_by_name_where_the_model_would_not(data, labels):
    model = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(data[NUMBERS], labels)
    result = ew.TableExplainer(model, data[NUMBERS[::-1]]).explain(data[:9], "grant", **CHEAPEST)
    assert [case.outcome for case in result] == model.predict(data[NUMBERS][:9]).tolist()
    with pytest.raises(ew.ElsewiseError, match="'debt', which the reference data lacks"):
        ew.TableExplainer(model, data[NUMBERS].rename(columns={"debt": "dept"}))


def test_rows_are_not_cast_down():
    table = ew.TableExplainer(lambda rows: rows["x"], pd.DataFrame({"x": np.arange(100, dtype="int8")}))
    assert [case.score for case in table.explain([{"x": 2.75}, {"x": 300.0}], (50, 60))] == [2.75, 300]


def test_what_is_encoded_deep_inside_is_a_category():
    data = pd.DataFrame({"branch": np.arange(900) % 30 * 7, "x": np.arange(900) / 9})
    inner = make_column_transformer((make_pipeline(SimpleImputer(), OneHotEncoder()), ["branch"]))
    model = CalibratedClassifierCV(make_pipeline(inner, LinearSVC()), cv=2).fit(data, data["branch"] % 3 == 0)
    assert [feature.kind for feature in ew.TableExplainer(model, data).schema.features] == [
        "category",
        "number",
    ]


def test_a_sparse_matrix_stays_sparse(data, labels):
    matrix, seen = sparse.csr_matrix(data[NUMBERS].where(data[NUMBERS] > 20, 0).to_numpy()), set()
    model = xgboost.XGBClassifier(n_estimators=8, n_jobs=1).fit(matrix, labels == "grant")
    table = ew.TableExplainer(lambda rows: seen.add(type(rows)) or model.predict_proba(rows), matrix)
    assert model.predict(table.explain(matrix[:9], 1).counterfactuals).all()
    assert seen == {sparse.csr_matrix}


@pytest.mark.parametrize("estimator", [LinearSVC, LogisticRegression])
def test_a_binary_linear_model_in_onnx(data, labels, estimator):
    rows = (data[NUMBERS] / data[NUMBERS].std()).to_numpy(np.float32)
    model = estimator().fit(rows, labels)
    session = onnxruntime.InferenceSession(to_onnx(model, rows[:1]).SerializeToString())
    assert set(
        model.predict(ew.TableExplainer(session, rows).explain(rows[:9], "grant").counterfactuals)
    ) == {"grant"}
