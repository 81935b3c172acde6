from datetime import date
from decimal import Decimal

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
