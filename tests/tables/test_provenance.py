import json
import pickle

import lightgbm
import numpy as np
import pytest

import elsewise as ew

CLASSES = {"classes": ["refuse", "grant"]}


def record(model, data, rows, **options):
    return json.loads(ew.TableExplainer(model, data, **CLASSES, **options).explain(rows, "grant").to_json())


def test_fingerprints_tell_the_model_from_the_data(score, data, refused):
    def prints(model=score, reference=data, **options):
        return record(model, reference, refused.head(1), **options)["fingerprints"]

    first = prints()
    assert prints(seed=5) == prints(lambda rows: score(rows) * (1 - 1e-12)) == first
    other_model = prints(lambda rows: score(rows) ** 1.01)
    assert (other_model["model"] == first["model"], other_model["data"] == first["data"]) == (False, True)
    other_data = prints(reference=data.assign(age=[99, *data["age"][1:]]))
    assert (other_data["model"] == first["model"], other_data["data"] == first["data"]) == (True, False)


def test_a_result_is_replayed_from_its_own_record(score, data, refused):
    rows = refused.head(4).reset_index(drop=True)
    first = record(score, data, rows, policy=ew.Policy(freeze=["home"]), threshold=0.6)
    table = ew.TableExplainer(score, data, **CLASSES, policy=ew.Policy(**first["policy"]), seed=first["seed"])
    values = [case["values"] for case in first["cases"]]
    again = table.explain(values, first["target"], effort=ew.Budget(**first["budget"]), **first["options"])
    assert again.to_dict() == first


def test_the_values_leave_out_identifiers_and_other_rows(score, data):
    data = data.assign(customer_id=[f"C{number}" for number in range(len(data))])
    case = ew.TableExplainer(score, data, **CLASSES).explain(data.head(300), why=False, objective="cost")[7]
    assert case.values == data.drop(columns="customer_id").iloc[7].to_dict()
    assert type(pickle.loads(pickle.dumps(case)).values) is dict


def test_the_versions_name_the_models_library(data, labels):
    numbers = data[["income", "debt"]]
    model = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(numbers, labels)
    for given in model, model.predict_proba, lambda rows: model.predict_proba(rows):
        versions = ew.TableExplainer(given, numbers).explain(numbers.head(1)).run.versions
        assert versions["lightgbm"] == lightgbm.__version__


def test_loading_with_another_model_says_so(score, data, tmp_path, recwarn):
    ew.TableExplainer(score, data, **CLASSES, threshold=0.2).save(tmp_path / "saved")
    assert ew.load(tmp_path / "saved", model=lambda rows: score(rows).astype(np.float32)).threshold == 0.2
    assert not recwarn.list
    with pytest.warns(UserWarning, match=r"not the model .* scores \d+ of 256 reference rows differently"):
        ew.load(tmp_path / "saved", model=lambda rows: score(rows.assign(home="rent")))


def test_the_setting_states_what_was_asked(score, data, refused):
    policy = ew.Policy(freeze=["age"], increase=["income"], max_changes=1, labels={"income": "the income"})
    table = ew.TableExplainer(score, data, **CLASSES, policy=policy, threshold=0.2)
    assert table.explain(refused.head(1), "grant", margin=0.1, freeze="home").setting == {
        "Model": "score",
        "Data": "600 reference rows, 5 columns",
        "Target": '"grant"',
        "Cut-off": '"grant" from a probability of 20%',
        "Margin": "at least 10 percentage points beyond the cut-off",
        "Policy": "frozen: age, home; may only rise: the income; at most 1 change",
    }
