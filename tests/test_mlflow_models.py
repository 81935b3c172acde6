import os

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import elsewise as ew
from elsewise.app.cli import main

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
mlflow = pytest.importorskip("mlflow")

ROWS = pd.DataFrame(np.random.default_rng(0).integers(0, 50, (200, 2)), columns=["debt", "income"])
REFUSED = np.where(ROWS.debt > ROWS.income, "refused", "granted")
SAVING = {"pip_requirements": []}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())


def scores(model):
    return [case.score for case in ew.TableExplainer(model, ROWS).explain(ROWS[:5])]


def test_a_uri_a_folder_and_a_loaded_model_give_probabilities(store, capsys):
    model = LogisticRegression(C=0.001).fit(ROWS, REFUSED)
    with mlflow.start_run():
        uri = mlflow.sklearn.log_model(model, name="risk", registered_model_name="risk", **SAVING).model_uri
    booster = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(ROWS, REFUSED)
    mlflow.lightgbm.save_model(booster, "folder", serialization_format="cloudpickle", **SAVING)
    for given in (uri, "models:/risk/1", mlflow.pyfunc.load_model(uri)):
        assert scores(given) == scores(model)
    assert scores("folder") == scores(mlflow.pyfunc.load_model("folder")) == scores(booster)

    ROWS.to_csv("rows.csv", index=False)
    command = ["explain", "rows.csv", "--model", "models:/risk/1", "--out", "a.csv"]
    assert (main(command), "add --trust" in capsys.readouterr().err) == (2, True)
    assert main([*command, "--trust"]) == 0
    assert pd.read_csv("a.csv").score.tolist() == pytest.approx(model.predict_proba(ROWS)[:, 1])
    with pytest.raises(ew.ElsewiseError, match="MLflow could not load models:/risk/7"):
        scores("models:/risk/7")


def test_a_model_with_its_own_code_gets_the_types_of_its_signature(store):
    class Risk(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input):
            return 1 / (1 + np.exp((model_input.income - model_input.debt).to_numpy() / 9))

    signature = mlflow.models.infer_signature(ROWS.astype({"debt": "float64", "income": "int32"}))
    mlflow.pyfunc.save_model("own", python_model=Risk(), signature=signature, **SAVING)
    result = ew.TableExplainer("own", ROWS.assign(spare=1), threshold=0.5).explain(ROWS[:5])
    assert [case.score for case in result] == pytest.approx(Risk().predict(None, ROWS[:5]))
    assert {case.status for case in result} == {"found"}
