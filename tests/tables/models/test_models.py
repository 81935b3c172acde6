"""Any model: each library's own decision says whether an answer is valid."""

import catboost
import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
import xgboost
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, IsolationForest, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import LinearSVC

import elsewise as ew

NUMBERS = ["income", "debt", "age"]


def pipeline(estimator):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(
        make_column_transformer((encoder, ["home", "region"]), (StandardScaler(), NUMBERS)), estimator
    )


def answers(model, data, target, rows=None, classes=None, **options):
    result = ew.TableExplainer(model, data, classes=classes).explain(
        data[:30] if rows is None else rows, target, **options
    )
    assert {case.status for case in result} <= {"found", "already"}
    assert any(case.status == "found" for case in result)
    return result.counterfactuals


@pytest.fixture
def coded(data):
    return data.astype({"home": pd.CategoricalDtype(["rent", "own", "other"]), "region": "category"})


BOOSTERS = {
    "xgboost": lambda: xgboost.XGBClassifier(n_estimators=20, enable_categorical=True, n_jobs=1),
    "lightgbm": lambda: lightgbm.LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1),
    "catboost": lambda: catboost.CatBoostClassifier(
        20, cat_features=["home", "region"], verbose=0, allow_writing_files=False, thread_count=1
    ),
}


@pytest.mark.parametrize("library", BOOSTERS)
@pytest.mark.parametrize("classes", [2, 3])
def test_boosters_with_native_categories(coded, score, library, classes, tmp_path):
    model = BOOSTERS[library]().fit(coded, np.minimum(score(coded) * classes, classes - 1).astype(int))
    if library == "catboost":
        model.save_model(tmp_path / "model")
        native = catboost.CatBoost().load_model(tmp_path / "model")
    else:
        native = model.get_booster() if library == "xgboost" else model.booster_
    from_estimator = answers(model, coded, 1)
    assert (model.predict(from_estimator) == 1).all()
    assert (model.predict(answers(native, coded, 1)) == 1).all()
    assert from_estimator.dtypes.equals(coded.dtypes)


def test_catboosts_own_cut_off(coded, labels):
    model = BOOSTERS["catboost"]().fit(coded, labels)
    model.set_probability_threshold(0.2)
    found = answers(model, coded, "grant")
    assert 0.15 < model.predict_proba(found)[:, 1].max() <= 0.2


def test_an_unseen_category_fails_alone_in_a_booster(coded, labels, refused):
    model = BOOSTERS["xgboost"]().fit(coded, labels == "grant")
    rows = refused.head(3).assign(region=["north", "abroad", "south"])
    result = ew.TableExplainer(model, coded).explain(rows, 1)
    assert [result[0].status, result[2].status] == ["found", "found"]


def test_a_booster_for_a_regression(coded):
    booster = lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(coded, coded["income"]), 20)
    assert (booster.predict(answers(booster, coded, (70_000, None))) >= 70_000).all()


@pytest.mark.parametrize("zipmap", [True, False])
def test_onnx_with_an_input_for_each_column(data, labels, zipmap):
    model = pipeline(LogisticRegression()).fit(data, labels)
    sample = data.astype(dict.fromkeys(NUMBERS, "float32") | {"home": object, "region": object})
    session = onnxruntime.InferenceSession(
        to_onnx(model, sample[:1], options={"zipmap": zipmap}).SerializeToString()
    )
    assert (model.predict(answers(session, data, "grant")) == "grant").all()


def test_onnx_with_one_matrix(data, labels):
    matrix = data[NUMBERS].to_numpy("float32")
    model = RandomForestClassifier(9, random_state=0).fit(matrix, labels)
    session = onnxruntime.InferenceSession(to_onnx(model, matrix[:1]).SerializeToString())
    assert (model.predict(answers(session, matrix, "grant")) == "grant").all()


@pytest.mark.parametrize("outputs", [1, 2])
def test_a_torch_module_runs_in_eval_mode_and_is_left_as_it_was(outputs):
    module = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(2, outputs, bias=False))
    module[1].weight.data = torch.tensor([[0.0, 0.0], [3.0, -2.0]])[-outputs:]
    data = np.random.default_rng(0).normal(size=(200, 2)).astype("float32")
    found = answers(module, data, "yes", classes=["no", "yes"], threshold=0.8)
    assert module.training
    assert (torch.sigmoid(torch.tensor(found) @ torch.tensor([3.0, -2.0])) >= 0.8).all()


def test_only_the_columns_that_the_model_knows_reach_it(data, labels):
    model = LogisticRegression().fit(data[["debt", "age"]], labels)
    found = answers(model, data.assign(label=labels), "refuse", data[:30])
    assert (model.predict(found[["debt", "age"]]) == "refuse").all()


def test_numbers_that_the_pipeline_one_hot_encodes_are_categories():
    data = pd.DataFrame({"branch": np.arange(300) % 30 * 7, "x": np.arange(300) % 11})
    columns = make_column_transformer((OneHotEncoder(), ["branch"]), remainder="passthrough")
    model = make_pipeline(columns, LogisticRegression(C=100)).fit(data, data["branch"] == 70)
    case = ew.TableExplainer(model, data).explain(data.head(1), True)[0]
    assert [str(change) for change in case.changes] == ["branch is 0 INSTEAD OF 70"]


def test_many_string_classes_with_a_target_for_each_row(data):
    bands = pd.cut(data["income"], 4, labels=["d", "c", "b", "a"]).astype(str)
    model = pipeline(LogisticRegression()).fit(data, bands)
    result = ew.TableExplainer(model, data).explain(data[:40])
    assert [case.outcome for case in result] == model.predict(data[:40]).tolist()
    assert [case.answers[0].outcome for case in result] == model.predict(result.counterfactuals).tolist()
    assert all(case.outcome != case.answers[0].outcome for case in result)
    assert (model.predict(answers(model, data, "b")) == "b").all()
    with pytest.raises(ew.ElsewiseError, match=r"no class 'A'\. Did you mean 'a'"):
        answers(model, data, "A")


def test_a_cut_off_is_honoured_exactly():
    data = pd.DataFrame({"x": range(100)})
    table = ew.TableExplainer(lambda rows: rows["x"] / 1000, data, classes=["legit", "fraud"])
    result = table.explain(data.iloc[[3, 20, 70]], threshold=0.02, objective="cost", why=False)
    assert [case.outcome for case in result] == ["legit", "fraud", "fraud"]
    assert result.counterfactuals["x"].tolist() == [20, 19, 19]


def test_an_estimator_with_its_own_cut_off(data, labels):
    class Strict:
        classes_ = np.array(["grant", "refuse"])
        predict_proba = pipeline(LogisticRegression()).fit(data, labels).predict_proba

        def predict(self, rows):
            return self.classes_[(self.predict_proba(rows)[:, 1] > 0.1) * 1]

    wrapped = FixedThresholdClassifier(pipeline(LogisticRegression()), threshold=0.1).fit(data, labels)
    for model in Strict(), wrapped:
        found = answers(model, data, "grant", objective="cost", why=False)
        assert (model.predict(found) == "grant").all()
        assert model.predict_proba(found)[:, 1].max() > 0.09


@pytest.mark.parametrize("target", ["grant", "refuse"])
def test_a_forest_that_ties(data, labels, target):
    model = pipeline(RandomForestClassifier(2, random_state=0)).fit(data, labels)
    assert (model.predict_proba(data)[:, 0] == 0.5).any()
    assert (model.predict(answers(model, data, target, data[:100])) == target).all()


def test_the_printed_value_is_the_scored_one():
    data = pd.DataFrame({"x": np.random.default_rng(0).random(300)})
    result = ew.TableExplainer(lambda rows: rows["x"], data).explain(
        data[data["x"] < 0.6][:20], (0.700049, None)
    )
    for case, value in zip(result, result.counterfactuals["x"], strict=True):
        assert float(str(case.changes[0]).split()[-3]) == value >= 0.700049


@pytest.mark.parametrize("said", [("no", "yes"), (False, True), (0, 1), (-1, 1)])
def test_a_function_that_gives_only_labels(data, score, said):
    def model(rows):
        return np.where(score(rows) > 0.5, said[1], said[0])

    assert (model(answers(model, data, said[1])) == said[1]).all()
    assert (model(answers(model, data, None)) != model(data[:30])).all()


def test_a_margin_takes_a_class_or_a_range(data, labels):
    model = pipeline(LinearSVC()).fit(data, labels)
    assert (model.predict(answers(model, data, "grant")) == "grant").all()
    assert (model.decision_function(answers(model, data, (None, -1.5))) <= -1.5).all()


def test_two_columns_that_are_no_probabilities_are_read_as_their_difference(data):
    table = ew.TableExplainer(lambda rows: rows[["debt", "age"]].to_numpy(), data, classes=["no", "yes"])
    case = table.explain([{**data.iloc[0], "debt": 30.0, "age": 25}], margin=2, objective="cost")[0]
    assert (case.outcome, case.score, case.answers[0].outcome, case.answers[0].score) == ("no", -5, "yes", 2)


def test_an_anomaly_score(data):
    model = IsolationForest(n_estimators=20, contamination=0.2, random_state=0).fit(data[NUMBERS])
    assert (model.predict(answers(model, data[NUMBERS], 1)) == 1).all()
    assert (model.decision_function(answers(model, data[NUMBERS], (0.02, None))) >= 0.02).all()


def test_a_regression_with_tiny_targets_and_a_narrow_range(data):
    def model(rows):
        return (rows["debt"] + rows["age"] / 7) * 1e-12

    assert model(answers(model, data, (25e-12, 25.3e-12))).between(25e-12, 25.3e-12).all()


def test_a_regression_needs_a_range(data):
    model = pipeline(HistGradientBoostingRegressor(max_iter=10)).fit(data, data["debt"])
    assert (model.predict(answers(model, data, (None, 15))) <= 15).all()
    with pytest.raises(ew.ElsewiseError, match=r"target=\(low, high\)"):
        answers(model, data, None)


@pytest.mark.parametrize("failure", ["raises", "nan"])
def test_a_failing_row_or_candidate_fails_alone(data, score, refused, failure):
    def model(rows):
        bad = (rows["age"] == 999) | (rows["debt"] == 0)
        if failure == "raises" and bad.any():
            raise RuntimeError("cannot score")
        return np.where(bad, np.nan, score(rows))

    rows = refused.head(4).assign(age=[30, 999, 30, 30])
    result = ew.TableExplainer(model, data).explain(rows, (0.5, None))
    assert [case.status for case in result] == ["found", "error", "found", "found"]
    assert ("RuntimeError: cannot score" if failure == "raises" else "no score") in str(result[1])
    assert result.counterfactuals.iloc[1].equals(rows.iloc[1])


def test_a_score_that_varies_with_the_batch_leaves_no_answer_on_the_edge():
    data = pd.DataFrame({"x": range(101)})

    def model(rows):
        return rows["x"] / 100 + (1e-13 if len(rows) > 1 else -1e-13)

    assert (
        answers(model, data, 1, data.head(3), threshold=0.5, objective="cost", why=False)["x"].tolist()
        == [51] * 3
    )


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (LogisticRegression(), {}, "cannot be scored.*not fitted"),
        (lambda rows: rows["absent"], {}, "KeyError: 'absent'"),
        (lambda rows: 0.5, {}, "shape"),
        (lambda rows: np.ones((len(rows), 3)) / 3, {"classes": ["a", "b"]}, "3 column"),
        ("model.pkl", {}, "is a str"),
    ],
)
def test_an_unusable_model_is_refused_with_the_cause(data, model, options, message):
    with pytest.raises(ew.ElsewiseError, match=message):
        ew.TableExplainer(model, data, **options)


@pytest.mark.parametrize(
    ("numbers", "sparse", "short"),
    [
        (StandardScaler(), False, True),
        ("passthrough", True, True),
        (make_pipeline(SimpleImputer(), PolynomialFeatures()), False, True),
        (FunctionTransformer(lambda frame: frame[["debt", "income"]] / 7), False, False),
    ],
)
def test_a_pipeline_gives_the_same_answers_as_a_function_that_calls_it(data, labels, numbers, sparse, short):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=sparse)
    columns = make_column_transformer((encoder, ["home", "region"]), (numbers, NUMBERS), sparse_threshold=1)
    model = make_pipeline(columns, RandomForestClassifier(9, random_state=0)).fit(data, labels)
    rows = data[:30].assign(region=["abroad", *data["region"][1:30]], debt=[*data["debt"][:29], np.nan])
    direct = ew.TableExplainer(model, data)
    wrapped = ew.TableExplainer(lambda rows: model.predict_proba(rows), data, classes=model.classes_)
    assert (direct.fitted.fast_path is not None) == short
    for some in rows, data[:30]:
        options = {"count": 2, "objective": "cost", "why": False}
        assert list(direct.explain(some, **options)) == list(wrapped.explain(some, **options))
