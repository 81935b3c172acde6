import os
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "hours per week": RANDOM.integers(1, 60, 400).astype(float),
        # Text that looks like numbers, with categories in an order of their own.
        "grade": RANDOM.choice(["3", "1", "2"], 400),
        "town": RANDOM.choice(["Ulm", "None", "Bonn"], 400),
    }
)
LABELS = ((ROWS["hours per week"] > 45) | ((ROWS.grade == "2") & (ROWS.town == "None"))).astype(int)
CODED = {"grade": pd.CategoricalDtype(["3", "1", "2"]), "town": pd.CategoricalDtype(["Ulm", "None", "Bonn"])}


def pipeline():
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["grade", "town"]), remainder="passthrough"
    )
    return make_pipeline(encoder, LogisticRegression(max_iter=500)).fit(ROWS, LABELS)


def save_skops(path):
    skops.io.dump(model := pipeline(), path)
    return model.predict


def save_onnx(path):
    example = ROWS[:1].astype({"hours per week": "float32", "grade": object, "town": object})
    Path(path).write_bytes(to_onnx(model := pipeline(), example).SerializeToString())
    return model.predict


def save_xgboost(path):
    model = xgboost.XGBClassifier(n_estimators=10, enable_categorical=True, n_jobs=1).fit(
        ROWS.astype(CODED), LABELS
    )
    model.save_model(path)
    return lambda rows: model.predict(rows.astype(CODED))


def save_lightgbm(path):
    model = lightgbm.LGBMClassifier(n_estimators=30, min_data_per_group=5, verbose=-1, n_jobs=1)
    model.fit(ROWS.astype(CODED), LABELS).booster_.save_model(path)
    return lambda rows: model.predict(rows.astype(CODED))


def save_catboost(path):
    model = catboost.CatBoostClassifier(20, cat_features=list(CODED), silent=True, allow_writing_files=False)
    model.fit(ROWS, LABELS).save_model(path)
    return model.predict


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("m.skops", save_skops),
        ("m.onnx", save_onnx),
        ("m.json", save_xgboost),
        ("m.ubj", save_xgboost),
        ("m.txt", save_lightgbm),
        ("m.cbm", save_catboost),
    ],
)
def test_each_model_file_scores_a_csv_as_the_model_itself_does(run, name, save):
    predict = save(name)
    ROWS.assign(label=LABELS).iloc[:, ::-1].to_csv("rows.csv", index=False)
    ROWS[:40].to_csv("some.csv", index=False)
    done = run(f"explain some.csv --reference rows.csv --model {name} --label label --out a.parquet")
    assert done.status == 0, done.err
    answers = pd.read_parquet("a.parquet")
    assert answers.outcome.tolist() == predict(ROWS[:40]).tolist()
    assert (predict(answers[list(ROWS)]) != answers.outcome).all()


def test_a_function_in_the_users_own_file(run):
    Path("my_scorer.py").write_text("def score(rows):\n    return (rows.rent < 80) * 0.3")
    done = run("rules history.csv --model my_scorer.py:score --classes fine,cheap --threshold 0.2")
    assert "IF rent is at most 79 THEN cheap" in done.out


def test_a_skops_file_that_names_foreign_code_needs_trust(run):
    skops.io.dump(FunctionTransformer(os.getcwd), "odd.skops")
    done = run("explain queue.csv --model odd.skops")
    assert (done.status, "getcwd" in done.err, "--trust" in done.err) == (2, True, True)
