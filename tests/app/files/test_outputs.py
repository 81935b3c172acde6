import csv

import pandas as pd

from elsewise.app.files.outputs import write


def test_csv_output_holds_no_formula(tmp_path):
    texts = ["=1+1", "@SUM(A1)", "+cmd", "-2+3", "a\r=1", "-2", "<=50K"]
    write(tmp_path / "out.csv", lambda: pd.DataFrame({"=x": pd.Categorical(texts), "n": -1.5}))
    with (tmp_path / "out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=x", "n"]
    assert rows == [
        [text, "-1.5"] for text in ("'=1+1", "'@SUM(A1)", "'+cmd", "'-2+3", "a\r=1", "-2", "<=50K")
    ]
