import re
import zipfile

import numpy as np
import openpyxl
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
    "totals, cut short": CSV + "Total:,,42242\n",
    "a space after each comma": CSV.replace(",", ", ").replace("None", '"None"'),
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
        (CSV.replace("False\nNA", '"False\nNA'), "line 3 has a quote that is not closed"),
        (CSV.replace("None", '"None').replace("-1234.5", '5"'), "line 3 has a quote that is not closed"),
        (CSV.replace("None", "#REF!"), "line 3: '#REF!' in column 'home town' is a spreadsheet's error"),
        (CSV.replace("41000", "#N/A"), "line 4: '#N/A' in column 'amount' is a spreadsheet's error"),
        (CSV + "Total,,999,,,\n", "line 6 could be a case or a row of totals"),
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


@pytest.mark.parametrize(
    ("content", "known", "number"),
    [
        ("a,b\nx,68.125\ny,88\n", [40, 160], 68.125),
        ("a\tb\nx\t68.125\ny\t88\n", [40, 160], 68.125),
        ('a,b\nx,"1,200"\ny,88\n', [40, 1600], 1200),
        ("a;b\nx;1.200\ny;88\n", [40, 1600], 1200),
        ("a;b\nx;68,125\ny;88\n", [40.5, 160], 68.125),
        ("a;b\nx;68.125\ny;88\n", [40, 160], None),
        ("a,b\nx,1.200\ny,88\n", [40, 1600], None),
        ("a\tb\nx\t1,200\ny\t88\n", [0.5, 1600], None),
    ],
)
def test_no_number_changes_by_a_thousand(tmp_path, content, known, number):
    like = pd.DataFrame({"b": known})
    if number is None:
        with pytest.raises(ElsewiseError, match=r"line 2: .* thousands or decimals"):
            read(tmp_path, content, like=like)
    else:
        assert read(tmp_path, content, like=like).b.tolist() == [number, 88]


def book(**sheets):
    made = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = made.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return made


def test_a_workbooks_numbers_and_dates_are_taken_as_stored(tmp_path):
    day = pd.Timestamp("2024-02-01")
    rows = [["n", "day"], [68.125, day], ["1,5", None], [None, day.replace(hour=9)]]
    table = read(tmp_path, book(Rows=rows).save, "a.xlsx", like=pd.DataFrame(), decimal=",")
    assert table.n.fillna(0).tolist() == [68.125, 1.5, 0]
    assert table.day.tolist() == [day, pd.NaT, day.replace(hour=9)]


@pytest.mark.parametrize("far", ["D9", "XFD1048576"])
def test_a_stray_space_far_away_changes_nothing(tmp_path, far):
    made = book(Rows=[["a", "b"], [1, "x"], [2.5, None]])
    made["Rows"][far] = " "
    table = read(tmp_path, made.save, "a.xlsx", like=pd.DataFrame())
    assert table.fillna("").to_dict("list") == {"a": [1, 2.5], "b": ["x", ""]}
    made["Rows"]["A3"] = "#DIV/0!"
    with pytest.raises(ElsewiseError, match="line 3: '#DIV/0!' in column 'a'"):
        read(tmp_path, made.save, "a.xlsx", like=pd.DataFrame())


@pytest.mark.parametrize("stated", [b"", b'<dimension ref="A1"/>'])
def test_the_empty_cells_before_a_stray_space_are_never_held(tmp_path, monkeypatch, stated):
    made = book(Rows=[["a", "b"], [1, "x"]])
    made["Rows"]["J1048576"] = " "
    made.save(tmp_path / "made.xlsx")

    def restated(path):
        with zipfile.ZipFile(tmp_path / "made.xlsx") as old, zipfile.ZipFile(path, "w") as new:
            for name in old.namelist():
                new.writestr(name, re.sub(rb"<dimension [^>]*>", stated, old.read(name)))

    monkeypatch.delattr("elsewise.files.workbook._loaded")
    assert read(tmp_path, restated, "a.xlsx", like=pd.DataFrame()).to_dict("list") == {"a": [1], "b": ["x"]}


def test_a_formula_without_a_value_is_no_missing_value(tmp_path):
    save = book(Rows=[["a", "b"], [1, 2], [3, "=A3*2"]]).save
    assert read(tmp_path, save, "a.xlsx", like=pd.DataFrame({"a": [1]})).a.tolist() == [1, 3]
    with pytest.raises(ElsewiseError, match=r"line 3: .* in column 'b' .* recalculate"):
        read(tmp_path, save, "a.xlsx", like=pd.DataFrame())


def test_of_two_sheets_with_a_table_one_must_be_named(tmp_path):
    save = book(Today=[["a", "b"], [1, 2]], Archive=[["a", "b"], [3, 4], [5, 6]]).save
    like = pd.DataFrame({"a": [1], "b": [2]})
    with pytest.raises(ElsewiseError, match="sheets 'Today', 'Archive'"):
        read(tmp_path, save, "a.xlsx", like)
    with pytest.raises(ElsewiseError, match="Did you mean 'Today'"):
        read(tmp_path, save, "a.xlsx", like, sheet="Tody")
    assert read(tmp_path, save, "a.xlsx", like, sheet="Today").a.tolist() == [1]


@pytest.mark.parametrize(
    ("content", "known"),
    [
        ("loss,n,m\npartial,1,5\nnone,2,6\ntotal,9,7\n", []),
        ("loss,n,m\ntotal,1,5\nnone,2,6\ntotal,3,\nnone,1,1\ntotal,9,\n", []),
        ("loss,n,m\npartial,1,5\nnone,2,6\nTotal,3,7\n", ["total", "none", "partial"]),
    ],
)
def test_a_last_case_whose_category_is_total_stays(tmp_path, content, known):
    table = read(tmp_path, content, like=pd.DataFrame({"loss": known}))
    assert (len(table), table.loss.iloc[-1]) == (content.count("\n") - 1, "total")


def test_a_note_may_run_over_several_lines(tmp_path):
    table = read(tmp_path, 'a,b,note\n1,2,"Called, no answer.\nTry again"\n3,4,\n', like=pd.DataFrame())
    assert table.note[0] == "Called, no answer.\nTry again"


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S", "%m/%d/%Y %H:%M", "%d %b %Y %H:%M"])
def test_dates_take_the_form_of_the_reference(tmp_path, form):
    like = pd.DataFrame({"day": pd.date_range("2024-01-01 09:30", periods=30).strftime(form)})
    table = read(tmp_path, "day,n\n02/11/2024 10:15,1\n25/03/2024 10:15,2\n", like=like)
    assert table.day[0] == pd.Timestamp("2024-11-02 10:15").strftime(form)


def test_categories_keep_the_spaces_that_the_model_knows(tmp_path):
    assert read(tmp_path, "n,work\n1, State\n", like=pd.DataFrame()).work[0] == " State"
    like = pd.DataFrame({"work": [" State", " Self"]})
    assert read(tmp_path, "n,work\n1,State\n", like=like).work[0] == " State"
