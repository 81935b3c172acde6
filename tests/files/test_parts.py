"""A file that is read in parts, or sampled, reads as it does whole."""

import numpy as np
import pandas as pd
import pytest

from elsewise.files import grid
from elsewise.files.table import TableFile
from elsewise.files.text import TextFile

COUNT = 1500


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(grid, "BLOCK_ROWS", 100)


def chosen(count):
    return np.sort(np.random.default_rng(3).choice(count, 300, replace=False))


def late(usual, odd, at):
    values = np.array(usual, object)
    values[at] = odd
    return pd.Series(values).infer_objects()


def rows():
    """In each column, one cell far down decides how all the others are read."""
    random = np.random.default_rng(0)
    days = pd.to_datetime(
        {"year": 2024, "month": random.integers(1, 13, COUNT), "day": random.integers(1, 13, COUNT)}
    )
    return pd.DataFrame(
        {
            "id": range(COUNT),
            "opened": late(days, pd.Timestamp("2024-02-13"), 1400),
            "children": late(random.integers(0, 5, COUNT), np.nan, 1200),
            "weight": late(random.integers(1, 900, COUNT), 2.5, 900),
            "note": late([None] * COUNT, "Zürich", 1300),
            "kind": pd.Categorical(late(["b"] * COUNT, "a", 700), ["b", "c", "a"]),
        }
    )


WRITERS = {
    "rows.csv": lambda rows, path: rows.to_csv(path, index=False, date_format="%d/%m/%Y", float_format="%g"),
    "german.csv": lambda rows, path: rows.to_csv(
        path, index=False, sep=";", decimal=",", date_format="%d.%m.%Y", encoding="cp1252"
    ),
    "rows.jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True, date_format="iso"),
    "rows.parquet": lambda rows, path: rows.to_parquet(path, row_group_size=230),
    "indexed.parquet": lambda rows, path: rows.drop(columns="id").rename_axis("id").to_parquet(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_parts_and_samples_read_as_the_whole(tmp_path, name):
    WRITERS[name](clean := rows(), tmp_path / name)
    file = TableFile(tmp_path / name, dict(clean.items()))
    whole, parts = file.whole(), list(file.parts(70))
    assert whole[list(clean)].astype(object).fillna(0).equals(clean.astype(object).fillna(0))
    assert (len(file), [len(part) for part in parts]) == (COUNT, [70] * 21 + [30])
    for some in (*parts, file.sample(300, chosen)):
        pd.testing.assert_frame_equal(some, whole.loc[some.index], check_index_type=False)
    assert file.sample(300, chosen).index.tolist() == chosen(COUNT).tolist()


def test_parquet_keeps_the_order_of_its_categories(tmp_path):
    WRITERS["rows.parquet"](rows(), tmp_path / "rows.parquet")
    sample = TableFile(tmp_path / "rows.parquet", {}).sample(300, chosen)
    assert sample.kind.cat.categories.tolist() == ["b", "c", "a"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("before", [2**20 - 1, 3_000_000])
def test_the_first_accent_may_come_late(tmp_path, encoding, before):
    text = ("town,7\n" * before)[:before] + "ü,8\n"
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    assert "".join(TextFile(tmp_path / "a.csv"))[-9:] == text[-9:]
