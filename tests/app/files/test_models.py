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
from sklearn.ensemble import (
    BaggingClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from elsewise.app.files.models import load_model
from elsewise.errors import ElsewiseError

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


def save_lightgbm(path, coded=CODED):
    model = lightgbm.LGBMClassifier(n_estimators=30, min_data_per_group=5, verbose=-1, n_jobs=1)
    model.fit(ROWS.astype(coded), LABELS).booster_.save_model(path)
    return lambda rows: model.predict(rows.astype(coded))


def save_ordered_lightgbm(path):
    return save_lightgbm(path, CODED | {"grade": pd.CategoricalDtype(["3", "1", "2"], ordered=True)})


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
        ("m.lgb", save_ordered_lightgbm),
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


NUMBERS = RANDOM.normal(size=(200, 4))
SIGNS = NUMBERS[:, 0] > 0


@pytest.mark.parametrize(
    "last",
    [
        RandomForestClassifier(3),
        GradientBoostingClassifier(n_estimators=3),
        HistGradientBoostingClassifier(max_iter=3),
        BaggingClassifier(n_estimators=3, max_features=2),
        KNeighborsClassifier(),
    ],
)
def test_ordinary_parts_load_without_trust(tmp_path, last):
    model = make_pipeline(SelectKBest(k=3), last).fit(NUMBERS, SIGNS)
    skops.io.dump(model, tmp_path / "m.skops")
    assert (load_model(str(tmp_path / "m.skops")).predict(NUMBERS) == model.predict(NUMBERS)).all()


@pytest.mark.parametrize(("field", "index"), [(0, 10**6), (0, 0), (1, -7), (2, 4)])
def test_a_tree_that_points_outside_itself_is_refused(tmp_path, field, index):
    forest = RandomForestClassifier(2).fit(NUMBERS, SIGNS)
    tree = forest.estimators_[1].tree_
    (tree.children_left, tree.children_right, tree.feature)[field][0] = index
    boosted = HistGradientBoostingClassifier(max_iter=2).fit(NUMBERS, SIGNS)
    boosted._predictors[1][0].nodes[("left", "right", "feature_idx")[field]][0] = index % 2**31
    for model in (forest, boosted):
        skops.io.dump(model, tmp_path / "m.skops")
        with pytest.raises(ElsewiseError, match="points outside"):
            load_model(str(tmp_path / "m.skops"))


@pytest.mark.parametrize("native", [False, True])
def test_an_xgboost_file_is_given_its_missing_value(run, native):
    rows = pd.DataFrame({"a": RANDOM.choice([-9, -20, 1, 2, 3], 300), "b": RANDOM.integers(0, 9, 300)})
    labels = rows.a.isin([-9, 3])
    model = xgboost.XGBClassifier(n_estimators=5, missing=-9, n_jobs=1).fit(rows, labels)
    (model.get_booster() if native else model).save_model("m.json")
    rows.to_csv("rows.csv", index=False)
    rows[:12].to_csv("some.csv", index=False)
    assert run("explain some.csv --reference rows.csv --model m.json --missing -9 --out a.csv").status == 0
    assert pd.read_csv("a.csv").score.tolist() == pytest.approx(
        model.predict_proba(rows[:12])[:, 1], abs=1e-6
    )


def test_an_xgboost_file_without_its_categories_needs_parquet(run):
    rows = ROWS.astype(CODED)
    codes = rows.assign(grade=rows.grade.cat.codes, town=rows.town.cat.codes).to_numpy(float)
    options = {"feature_names": list(rows), "feature_types": ["q", "c", "c"], "enable_categorical": True}
    booster = xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(codes, LABELS, **options), 3)
    booster.save_model("m.json")
    rows.to_parquet("rows.parquet")
    rows[:9].to_csv("some.csv", index=False)
    assert "does not hold their categories" in run("explain some.csv --model m.json").err
    assert run("explain some.csv --model m.json --reference rows.parquet --out a.csv").status == 0
    wanted = booster.predict(xgboost.DMatrix(codes[:9], **options))
    assert pd.read_csv("a.csv").score.tolist() == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("trained_on", [" {}", "{}"])
def test_a_space_before_a_category_is_kept_only_if_the_model_knows_it(run, trained_on):
    rows = ROWS.assign(town=ROWS.town.map(trained_on.format))
    model = catboost.CatBoostClassifier(20, cat_features=list(CODED), silent=True, allow_writing_files=False)
    model.fit(rows, LABELS).save_model("m.cbm")
    ROWS.assign(town=" " + ROWS.town)[:30].to_csv("rows.csv", index=False)
    assert run("explain rows.csv --model m.cbm --out a.csv").status == 0
    assert pd.read_csv("a.csv").score.tolist() == pytest.approx(model.predict_proba(rows[:30])[:, 1])


def test_one_of_several_outputs_is_picked(run):
    Path("two.py").write_text("def amounts(rows):\n    return rows[['rent', 'size']] * 1.5")
    command = "explain queue.csv --model two:amounts --reference history.csv --label verdict --target 200:"
    assert "--output" in run(command).err
    assert run(f"{command} --output rent --out a.csv").status == 0
    assert pd.read_csv("a.csv").score.tolist() == (pd.read_csv("queue.csv").rent * 1.5).tolist()
