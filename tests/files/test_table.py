import numpy as np
import pandas as pd
import pytest

from elsewise.errors import ElsewiseError
from elsewise.files.table import TableFile

CLEAN = pd.DataFrame(
    {
        "home town": ["Zürich", "None", "NA", "Zürich"],
        "zip": ["01067", "10115", "04109", "01067"],
        "amount": [1200, 35, 41000, 7],
        "rate": [0.25, np.nan, -1234.5, 3.0],
        "opened": pd.to_datetime(["2024-01-31", "2024-02-01", "2023-12-05", "2024-03-04"]),
        "insured": [True, False, False, True],
    }
)
CSV = CLEAN.to_csv(index=False)


def read(tmp_path, content, name="rows.csv", like=CLEAN, **options):
    path = tmp_path / name
    if callable(content):
        content(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return TableFile(path, dict(like.items()), **options).whole()


def assert_clean(table):
    pd.testing.assert_frame_equal(table[list(CLEAN)].astype(object), CLEAN.astype(object))
    assert [table[name].dtype.kind for name in CLEAN] == list("OOifMb")


SAVED = {
    "clean": CSV,
    "byte-order mark": CSV.encode("utf-8-sig"),
    "Excel's ANSI": CSV.replace("\n", "\r\n").encode("cp1252"),
    "Excel's Unicode text": CSV.replace(",", "\t").encode("utf-16"),
    "German Excel": CLEAN.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "American dates": CLEAN.to_csv(index=False, date_format="%m/%d/%Y"),
    "thousands": CSV.replace("1200", '"1,200"').replace("41000", '"41,000"'),
    "thousands points": CLEAN.to_csv(index=False, sep=";", decimal=",").replace("1200", "1.200"),
    "titles": "Claims, March\n\nExported:,today\n" + CSV,
    "empty rows": CSV.replace("\nNone", "\n\n,,,,,\n  \nNone") + ",,,,,\n",
    "totals": CSV + "Total,,42242,,,\n",
    "retyped header": CSV.replace("home town,zip", "Home_Town , ZIP"),
    "retyped values": CSV.replace("Zürich", " zürich ").replace("True", "TRUE").replace(",,", ",n/a,"),
    "zeros lost in Excel": CSV.replace("01067", "1067"),
    "other order, with an index": CLEAN.iloc[:, ::-1].to_csv(),
}


@pytest.mark.parametrize("kind", SAVED)
def test_a_csv_as_people_save_it_reads_as_the_clean_one(tmp_path, kind):
    assert_clean(read(tmp_path, SAVED[kind]))


def workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Notes": ["see the next sheet"] * 9}).to_excel(book, sheet_name="Cover", index=False)
        CLEAN.to_excel(book, sheet_name="Rows", index=False, startrow=3, startcol=1)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rows.xlsx", workbook),
        ("rows.parquet", CLEAN.to_parquet),
        ("rows.jsonl", CLEAN.to_json(orient="records", lines=True, date_format="iso")),
        ("ROWS.TSV", CSV.replace(",", "\t")),
    ],
)
def test_other_formats(tmp_path, name, content):
    assert_clean(read(tmp_path, content, name))


def test_with_no_reference_codes_and_words_stay_text(tmp_path):
    table = read(tmp_path, "A title\n\n" + CSV, like=pd.DataFrame())
    assert_clean(table.assign(opened=pd.to_datetime(table.opened)))


def test_the_reference_says_whether_digits_are_text(tmp_path):
    like = pd.DataFrame({"grade": ["1", "2", "3"], "count": [1, 2, 3]})
    table = read(tmp_path, "id,grade,count\n007,1,02\n1e3,2,9007199254740993\n", like=like)
    assert table.to_dict("list") == {"id": ["007", "1e3"], "grade": ["1", "2"], "count": [2, 2**53 + 1]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("41000", "about 41000"), "line 4: 'about 41000' in column 'amount' is not a number"),
        (CSV.replace("None,", "Bad Ems, Lahn,"), "line 3 has 7 cells, but the header has 6"),
        (CSV[:-20], "line 5 has 4 cells"),
        (CSV.replace("zip", "rate"), "two columns called 'rate'"),
        (CLEAN[1:].to_csv(index=False, date_format="%d/%m/%Y"), "day or the month first"),
        ("", "is empty"),
        (CSV.partition("\n")[0], "has no rows"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, content, message):
    with pytest.raises(ElsewiseError, match=message):
        read(tmp_path, content)


def test_an_ambiguous_number_needs_the_decimal_mark(tmp_path):
    content, like = "a;b\nx;1.234\ny;2.500\n", pd.DataFrame()
    with pytest.raises(ElsewiseError, match="thousands or decimals"):
        read(tmp_path, content, like=like)
    assert read(tmp_path, content, like=like, decimal=",").b.tolist() == [1234, 2500]
    assert read(tmp_path, content, like=like, decimal=".").b.tolist() == [1.234, 2.5]


def test_a_new_category_is_kept_and_mentioned(tmp_path, caplog):
    assert read(tmp_path, CSV.replace("None", "Bern"))["home town"][1] == "Bern"
    assert "line 3: 'Bern' in column 'home town'" in caplog.text


def test_floats_are_read_to_the_last_bit(tmp_path):
    numbers = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    assert read(tmp_path, numbers.to_csv(index=False), like=pd.DataFrame()).equals(numbers)
