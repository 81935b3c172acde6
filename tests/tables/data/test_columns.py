"""Any table: values, dtypes and shapes come back as they went in."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import elsewise as ew

HIGH = (0.5, None)


def test_categories_that_look_like_numbers_stay_distinct():
    data = pd.DataFrame({"code": pd.Series(["01", "1", 1] * 20, dtype=object)})
    for wanted in ("01", "1", 1):
        table = ew.TableExplainer(
            lambda rows, w=wanted: [float(repr(v) == repr(w)) for v in rows["code"]], data
        )
        result = table.explain(data.head(3), HIGH)
        assert [repr(value) for value in result.counterfactuals["code"]] == [repr(wanted)] * 3


@pytest.fixture
def typed():
    rng, count = np.random.default_rng(0), 300
    whole = rng.integers(0, 100, count)
    gaps = rng.random(count) < 0.1
    return pd.DataFrame(
        {
            "int8": whole.astype("int8"),
            "uint8": rng.integers(0, 256, count).astype("uint8"),
            "float32": rng.normal(size=count).astype("float32"),
            "tenths32": (rng.integers(0, 90, count) / 10).astype("float32"),
            "bool": rng.random(count) < 0.5,
            "boolean": pd.Series(rng.random(count) < 0.5, dtype="boolean").mask(gaps),
            "Int64": pd.Series(rng.integers(0, 50, count), dtype="Int64").mask(gaps),
            "Float64": pd.Series(rng.random(count), dtype="Float64").mask(gaps),
            "string": pd.Series(rng.choice(list("abc"), count), dtype="string").mask(gaps),
            "object": pd.Series(rng.choice(list("abc"), count), dtype=object).mask(gaps),
            "category": pd.Categorical(rng.choice(list("abc"), count), list("cab")),
            "arrow_int": pd.Series(rng.integers(0, 50, count), dtype="int32[pyarrow]").mask(gaps),
            "arrow_text": pd.Series(rng.choice(list("abc"), count), dtype=pd.ArrowDtype(pa.string())),
            "decimal": [Decimal(int(cents)) / 100 for cents in rng.integers(0, 9999, count)],
            "flag": (rng.random(count) < 0.5) * 1.0,
            "huge": 2**60 + np.arange(count) * 3 + 1,
        }
    )


def reaches(column, bar):
    def model(rows):
        values = rows[column].astype(object)
        return (
            np.array([not pd.isna(v) and (v == bar if isinstance(bar, str) else v >= bar) for v in values])
            * 1.0
        )

    return model


BARS = {"int8": 90, "uint8": 250, "float32": 1.5, "tenths32": 7.05, "bool": 1, "boolean": 1, "Int64": 45}
BARS |= {"Float64": 0.9, "string": "c", "object": "c", "category": "c", "arrow_int": 45, "arrow_text": "c"}
BARS |= {"decimal": 90, "flag": 0.3}


@pytest.mark.parametrize("column", BARS)
def test_dtypes_reach_the_model_and_the_result(typed, column):
    rule = reaches(column, BARS[column])

    def model(rows):
        assert rows.dtypes.equals(typed.dtypes)
        return rule(rows)

    rows = typed.head(20)
    answers = ew.TableExplainer(model, typed).explain(rows, HIGH).counterfactuals
    assert answers.dtypes.equals(typed.dtypes)
    assert rule(answers).all()
    pd.testing.assert_frame_equal(answers.drop(columns=column), rows.drop(columns=column), check_exact=True)


def test_numbers_keep_their_columns_precision(typed):
    for column, expected in ("tenths32", 7.1), ("flag", 1.0), ("decimal", Decimal(90)):
        table = ew.TableExplainer(reaches(column, BARS[column]), typed)
        result = table.explain(typed.head(3), HIGH, effort="thorough")
        assert {change.new for case in result for change in case.changes} == {expected}


@pytest.mark.parametrize("kind", ["polars", "arrow"])
def test_polars_and_arrow_go_in_and_come_out(typed, kind):
    table = pa.Table.from_pandas(typed.assign(day=pd.date_range("2020", periods=len(typed)).date))
    data = (
        pl.from_arrow(table).with_columns(enum=pl.col("object").cast(pl.Enum(["c", "b", "a"])))
        if kind == "polars"
        else table
    )

    def model(rows):
        assert rows.schema == data.schema
        frame = rows.to_pandas()
        return ((frame["int8"] >= 90) & (frame["category"] == "b") & (frame["decimal"] > 50)) * 1.0

    answers = ew.TableExplainer(model, data).explain(data[:15], HIGH).counterfactuals
    assert type(answers) is type(data)
    assert model(answers).all()
    assert answers["huge"].equals(data[:15]["huge"])
    assert answers["Int64"].equals(data[:15]["Int64"])


@pytest.mark.parametrize("dtype", ["float32", "int16", object])
def test_an_array_gives_the_same_answer_as_a_frame(dtype):
    data = np.random.default_rng(0).integers(0, 50, (200, 3)).astype(dtype)
    on_array = ew.TableExplainer(lambda rows: (rows[:, 0] + 2.0 * rows[:, 1]).astype(float), data)
    frame = pd.DataFrame(data.astype(int))
    on_frame = ew.TableExplainer(lambda rows: rows[0] + 2.0 * rows[1], frame)
    answers = on_array.explain(data[:9], (120, None)).counterfactuals
    assert answers.dtype == data.dtype
    assert (answers == on_frame.explain(frame[:9], (120, None)).counterfactuals.to_numpy()).all()


def test_the_training_categories_reach_the_model_in_their_order():
    dtype = pd.CategoricalDtype(["z", "m", "a"])
    data = pd.DataFrame({"kind": pd.Series(["a", "m", "z"] * 10, dtype=dtype)})
    table = ew.TableExplainer(lambda rows: (rows["kind"].cat.codes == 0) * 1.0, data)
    as_text, resorted, lone = (
        data.head(2).astype(str).astype(t) for t in (object, pd.CategoricalDtype(list("amz")), "category")
    )
    for rows in data.head(2), as_text, resorted, lone:
        assert table.explain(rows, HIGH).counterfactuals["kind"].tolist() == ["z", "z"]
    assert table.explain(resorted, HIGH).counterfactuals["kind"].cat.categories.tolist() == list("amz")
    assert table.explain(as_text, HIGH).counterfactuals["kind"].dtype == object


def test_an_ordered_category_is_ordinal():
    grades = pd.CategoricalDtype(["low", "fair", "good", "best"], ordered=True)
    data = pd.DataFrame({"grade": pd.Series(list(grades.categories) * 10, dtype=grades)})
    result = ew.TableExplainer(lambda rows: (rows["grade"] >= "good") * 1.0, data).explain(data.head(1), HIGH)
    assert str(result[0].changes[0]) == "grade is low INSTEAD OF good or more"
    assert result[0].answers[0].cost == pytest.approx(2 / 3)


class TestMissing:
    data = pd.DataFrame({"x": [np.nan, *range(99)], "y": np.arange(100.0)})

    def test_it_is_never_imputed(self):
        result = ew.TableExplainer(lambda rows: (rows["y"] >= 50) * 1.0, self.data).explain(
            self.data.head(1), HIGH
        )
        assert np.isnan(result.counterfactuals["x"][0])

    def test_filling_it_costs_one_and_is_barred_under_a_direction(self):
        def explain(**policy):
            table = ew.TableExplainer(
                lambda rows: rows["x"].notna() * 1.0, self.data, policy=ew.Policy(**policy)
            )
            return table.explain(self.data.head(1), HIGH, objective="cost", why=False)[0]

        assert explain().answers[0].cost == 1
        assert str(explain().changes[0]).startswith("x is missing INSTEAD OF")
        assert explain(increase=["x"]).status == "not_found"

    def test_it_is_proposed_only_where_allowed(self):
        def explain(**policy):
            table = ew.TableExplainer(
                lambda rows: rows["x"].isna() * 1.0, self.data, policy=ew.Policy(**policy)
            )
            return table.explain(self.data.tail(1), HIGH)[0]

        assert explain().status == "not_found"
        assert str(explain(allow_missing=["x"]).changes[0]) == "x is 98 INSTEAD OF missing"

    def test_a_lone_row_whose_missing_category_looks_like_a_float(self, data, score):
        row = data.head(1).assign(home=np.nan, income=60_000, debt=20.0)
        table = ew.TableExplainer(score, data, policy=ew.Policy(freeze=["income", "debt"]))
        assert table.explain(row, HIGH).counterfactuals["home"].tolist() == ["own"]


def test_dates_text_ids_and_constants_are_passed_through_and_frozen(data):
    count = len(data)
    data = data.assign(
        opened=pd.date_range("2020-01-01", periods=count, tz="Europe/Paris"),
        note=[f"Called about case {i}" for i in range(count)],
        customer_id=np.arange(count) // 3,
        serial=np.arange(count) + 1000,
        email=[f"{i}@example.org" for i in range(count)],
        bank="ours",
        wait=pd.to_timedelta(np.arange(count) % 3, "D"),
        hashed=np.arange(count) % 3 - 2**62,
    )

    def model(rows):
        assert list(rows) == list(data)
        return (
            (rows["opened"] >= "2021-01-01") | (rows["serial"] > 1400) | (rows["customer_id"] > 150)
        ) * 1.0

    table = ew.TableExplainer(model, data)
    frozen = {line.split()[0]: line.partition("frozen: ")[2] for line in str(table.schema).splitlines()}
    assert {name: why for name, why in frozen.items() if why} == {
        "opened": "date",
        "note": "free text",
        "customer_id": "identifier",
        "serial": "identifier",
        "email": "identifier",
        "bank": "constant",
        "wait": "time",
        "hashed": "identifier",
    }
    case = table.explain(data.head(1), HIGH)[0]
    assert (case.status, case.obstacles) == ("not_found", ("opened is frozen",))
    freed = ew.TableExplainer(model, data, policy=ew.Policy(free=["opened"]))
    result = freed.explain(data.head(1), HIGH, effort="thorough")
    assert str(result[0].changes[0]) == "opened is 2020-01-01 INSTEAD OF 2021-01-01 or more"
    assert result.counterfactuals.dtypes.equals(data.dtypes)


def test_no_answer_discloses_an_identifier_even_when_freed():
    data = pd.DataFrame({"name": [f"person{i}" for i in range(100)], "x": range(100)})
    table = ew.TableExplainer(
        lambda rows: (rows["name"] == "person7") * 1.0, data, policy=ew.Policy(free=["name"])
    )
    result = table.explain(data.head(1), HIGH, why=True)
    assert result[0].status == "not_found"
    assert "person7" not in result.to_json() + result.to_html()


def test_an_outlier_does_not_make_a_long_move_look_cheap():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": [*rng.integers(0, 101, 499), 10**9], "b": rng.integers(0, 101, 500)})
    table = ew.TableExplainer(lambda rows: ((rows["a"] >= 95) | (rows["b"] >= 20)) * 1.0, data)
    assert table.explain({"a": 5, "b": 10}, HIGH).counterfactuals.iloc[0].tolist() == [5, 20]


def test_a_column_that_is_mostly_zero_can_move():
    data = pd.DataFrame({"gain": [0] * 990 + list(range(1001, 11001, 1000))})
    result = ew.TableExplainer(lambda rows: (rows["gain"] >= 5000) * 1.0, data).explain(data.head(1), HIGH)
    assert result[0].changes[0].new == 5000


def test_many_categories_and_many_columns_stay_bounded():
    rng = np.random.default_rng(0)
    shops = pd.DataFrame({"shop": [f"s{i % 10_000}" for i in range(50_000)], "x": rng.random(50_000)})
    case = ew.TableExplainer(lambda rows: rows["shop"].str.endswith("77") * 1.0, shops).explain(
        shops.head(1), HIGH
    )[0]
    assert case.changes[0].new.endswith("77")
    assert case.model_rows < 1000
    wide = pd.DataFrame(rng.random((300, 500)).round(2))
    result = ew.TableExplainer(lambda rows: rows[317], wide).explain(
        wide.head(3), (0.98, None), objective="cost"
    )
    assert {(change.feature, change.new) for case in result for change in case.changes} == {(317, 0.98)}
    assert result[0].model_rows < 6000


def test_a_one_hot_group_moves_and_reads_as_one(data):
    hot = pd.get_dummies(data, columns=["home"])
    policy = ew.Policy(one_hot={"home": ["home_other", "home_own", "home_rent"]}, max_changes=1)

    def model(rows):
        assert (rows.filter(like="home_").sum(axis=1) == 1).all()
        return rows["home_own"] * 1.0

    result = ew.TableExplainer(model, hot, policy=policy).explain(hot[hot["home_rent"]].head(1), HIGH)
    assert [str(change) for change in result[0].changes] == ["home is rent INSTEAD OF own"]
    assert result.counterfactuals.dtypes.equals(hot.dtypes)
    assert result.counterfactuals.filter(like="home_").iloc[0].tolist() == [False, True, False]


class TestShapeOfRows:
    def test_columns_are_matched_by_name_and_the_shape_is_kept(self, data, score, refused):
        table = ew.TableExplainer(score, data)
        rows = refused.iloc[:, ::-1].assign(extra="kept").set_axis([7] * len(refused))
        answers = table.explain(rows, HIGH).counterfactuals
        assert list(answers) == list(rows)
        assert answers.index.equals(rows.index)
        expected = table.explain(refused, HIGH).counterfactuals
        pd.testing.assert_frame_equal(answers[list(data)].set_axis(refused.index), expected)

    def test_the_users_rows_are_left_alone(self, data, score, refused):
        def meddling(rows):
            scores = score(rows)
            rows["income"] = 0
            return scores

        before = refused.copy(), data.copy()
        assert (score(ew.TableExplainer(meddling, data).explain(refused, HIGH).counterfactuals) >= 0.5).all()
        assert refused.equals(before[0])
        assert data.equals(before[1])

    def test_zero_rows(self, data, score):
        result = ew.TableExplainer(score, data).explain(data.head(0), HIGH)
        assert len(result) == len(result.to_frame()) == 0
        assert result.counterfactuals.dtypes.equals(data.dtypes)
        assert "</html>" in result.to_html()

    def test_a_series_is_one_row(self, data, score, refused):
        table = ew.TableExplainer(score, data)
        assert table.explain(refused.iloc[0], HIGH)[0] == table.explain(refused.head(1), HIGH)[0]

    def test_a_missing_or_mistyped_column_is_named(self, data, score):
        table = ew.TableExplainer(score, data)
        with pytest.raises(ew.ElsewiseError, match=r"lack the column 'debt'\. Did you mean 'Debt'"):
            table.explain(data.rename(columns={"debt": "Debt"}), HIGH)
        with pytest.raises(ew.ElsewiseError, match=r"'debt' is .* in the rows"):
            table.explain(data.astype({"debt": "string"}), HIGH)

    def test_answers_fit_the_dtypes_of_the_rows(self, data, score, refused):
        rows = refused.assign(debt=refused["debt"].astype("int8"))
        answers = ew.TableExplainer(score, data).explain(rows, HIGH).counterfactuals
        assert answers.dtypes.equals(rows.dtypes)
        assert (score(answers) >= 0.5).all()


def test_a_row_outside_the_data_is_explained_as_it_is(data, score):
    row = {"income": 20_000, "debt": 15.55, "age": 120, "home": "rent", "region": "abroad"}
    result = ew.TableExplainer(score, data, policy=ew.Policy(freeze=["debt"])).explain(
        row, HIGH, objective="cost", why=False
    )
    assert result[0].score == score(pd.DataFrame([row]))[0]
    assert result.counterfactuals.iloc[0].to_dict() == row | {"income": 65_000}


def test_a_float32_column_is_offered_only_numbers_that_it_can_hold():
    data = pd.DataFrame({"x": np.random.default_rng(0).normal(1000, 3, 200).astype("float32")})
    table = ew.TableExplainer(lambda rows: rows["x"], data, policy=ew.Policy(steps={"x": 1e-5}))
    result = table.explain(data[data["x"] < 1001].head(20), (1001.23456, None), effort="thorough")
    assert [str(case.changes[0].new) for case in result] == list(
        map(str, result.counterfactuals["x"].to_numpy())
    )


def test_a_wide_table_gets_a_close_look_only_at_the_columns_that_matter():
    data = pd.DataFrame({f"c{n}": list("abcdefghijklmnopqrst") * 20 for n in range(150)})
    data = data.apply(lambda column: np.random.default_rng(int(column.name[1:])).permutation(column))

    def score(rows):
        return rows["c70"].map(ord) + rows["c140"].map(ord) - 2 * ord("a")

    case = ew.TableExplainer(score, data).explain(
        data[score(data) < 8].head(1), (38, None), objective="cost", why=False
    )[0]
    assert {(change.feature, change.new) for change in case.changes} == {("c70", "t"), ("c140", "t")}
    assert case.model_rows < 2000


def test_sparse_columns_are_refused_with_the_fix(data):
    with pytest.raises(ew.ElsewiseError, match="to_dense"):
        ew.TableExplainer(len, pd.get_dummies(data, sparse=True))


def test_a_column_that_spans_orders_of_magnitude_moves_in_local_steps():
    data = pd.DataFrame({"dose": 10 ** np.random.default_rng(0).uniform(-6, 6, 2000)})
    table = ew.TableExplainer(lambda rows: np.log10(rows["dose"]), data)
    for objective in "robust", "cost":
        change = table.explain({"dose": 2.3456789e-6}, (-4, None), objective=objective)[0].changes[0]
        assert 1e-4 <= change.new < 1e-3
        assert change.statement.startswith("dose is 0.000002346 INSTEAD OF 0.000")
