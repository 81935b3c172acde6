import json
from datetime import date, time
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import elsewise as ew

HIGH = (0.5, None)


def awkward(data):
    extras = {
        "mixed": pd.Series(["01", 1, None, np.nan, Decimal("1.50"), date(2020, 1, 1)] * 100, dtype=object),
        "grade": pd.Categorical([3, 1, 2] * 200, [3, 9, 2, 1], ordered=True),
        "arrow": pd.Series(["a", None] * 300, dtype=pd.ArrowDtype(pa.string())),
        "nullable": pd.Series([1, None] * 300, dtype="Int8"),
        "when": pd.date_range("2020", periods=600, tz="UTC"),
        "band": pd.cut(data["debt"], 3),
        "codes": pd.Categorical(["a", 1, 2.5] * 200),
        "coded": pd.Series(["a", "b"] * 300, dtype=pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))),
        "local": pd.Series(pd.date_range("2020", periods=600, tz="Europe/Paris"), dtype=object),
        "gaps": pd.Series([pd.NA, pd.NaT, np.inf, time(9, 30)] * 150, dtype=object),
    }
    return data.assign(**extras).rename(columns={"age": 7})


KINDS = {
    "pandas": awkward,
    "polars": lambda data: pl.from_pandas(data).cast(
        {"home": pl.Enum(["own", "rent", "other"]), "age": pl.Int8}
    ),
    "arrow": lambda data: pa.Table.from_pandas(data.astype({"home": "category"})),
    "numpy": lambda data: data.to_numpy(),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_explainer_gives_the_same_answers(data, score, kind, tmp_path):
    native = KINDS[kind](data)

    def model(rows):
        assert type(rows) is type(native)
        frame = pd.DataFrame(rows, columns=list(data)) if kind == "numpy" else rows
        return score(frame if isinstance(frame, pd.DataFrame) else frame.to_pandas())

    first = "0" if kind == "numpy" else "income"
    policy = ew.Policy(ranges={first: (None, 80_000)}, phrases={first: "{old} -> {new}"})
    table = ew.TableExplainer(model, native, policy=policy, seed=5, classes=["no", "yes"])
    table.save(tmp_path / "saved")
    loaded = ew.load(tmp_path / "saved", model=model)
    pd.testing.assert_frame_equal(loaded.data, table.data, check_exact=True)
    assert loaded.explain(native[:20]).to_json() == table.explain(native[:20]).to_json()
    assert {file.suffix for file in (tmp_path / "saved").iterdir()} == {".json", ".arrow"}


def test_what_cannot_be_saved_is_asked_for(data, score, tmp_path):
    policy = ew.Policy(derived={"twice": lambda rows: 2 * rows["age"]})
    ew.TableExplainer(score, data.assign(twice=2 * data["age"]), policy=policy).save(tmp_path)
    with pytest.raises(ew.ElsewiseError, match="model=model"):
        ew.load(tmp_path)
    with pytest.raises(ew.ElsewiseError, match="'twice' were not saved"):
        ew.load(tmp_path, model=score)
    assert ew.load(tmp_path, model=score, policy=policy).policy == policy


def test_a_policy_keeps_values_that_json_lacks(data, score, tmp_path):
    days = [date(2020, 1, day) for day in (3, 1, 2)]
    policy = ew.Policy(
        ranges={"debt": (Decimal("1.5"), np.inf)}, order={"day": days}, special={"*": [-np.inf]}
    )
    ew.TableExplainer(score, data.assign(day=days * 200), policy=policy).save(tmp_path)
    assert ew.load(tmp_path, model=score).policy == policy


@pytest.mark.parametrize("extra", [{"c": [b"a", b"b"] * 300}, {"c": [(1, 2), (3, 4)] * 300}, {(1, 2): 0}])
def test_what_would_not_come_back_is_refused_at_saving(data, score, extra, tmp_path):
    table = ew.TableExplainer(
        score, data.join(pd.DataFrame(extra, data.index, pd.Index([*extra], tupleize_cols=False)))
    )
    with pytest.raises(ew.ElsewiseError, match="cannot be saved"):
        table.save(tmp_path / "saved")
    assert list(tmp_path.iterdir()) == []


def test_an_option_for_another_kind_is_named(data, score, tmp_path):
    ew.TableExplainer(score, data).save(tmp_path)
    with pytest.raises(ew.ElsewiseError, match="Leave out 'preprocess'"):
        ew.load(tmp_path, model=score, preprocess=print)


def test_the_manuals_replay_gives_the_same_answers(data, score, refused):
    policy = ew.Policy(ranges={"income": (-np.inf, 80_000)}, max_changes=2)
    result = ew.TableExplainer(score, data, policy=policy, seed=3).explain(refused[:3], HIGH, count=2)
    page = (Path(__file__).parents[2] / "docs/formats.md").read_text(encoding="utf-8")
    names = {"ew": ew, "json": json, "model": score, "data": data, "rows": refused[:3], "result": result}
    exec(page.partition("```python")[2].partition("```")[0], names)
    assert list(names["again"]) == list(result)
