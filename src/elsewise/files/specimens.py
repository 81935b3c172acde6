"""A few rows that speak for a whole file.

One cell can settle how a column is read: 13/02/2024 puts the day first, and one gap makes whole numbers
fractional. Read together with these rows, any block comes out as it would in the whole file.
"""

import numpy as np
import pandas as pd

from elsewise.arrays import Bools

# Enough to tell a column of numbers with a typing error from one of codes.
_FIRST_ROWS = 500
# Only free text has more.
_MOST_FORMS = 500
# What a run of digits can tell: how long it is, whether it could be a month, and whether it begins with 0.
_FORMS = {
    r"\d{4,}": "9999",
    r"\b[1-9]\d\d\b": "999",
    r"\b0([1-9]\d|0[1-9])\b": "099",
    r"\b(1[3-9]|[2-9]\d)\b": "99",
    r"\b(0[1-9]|1[0-2])\b": "01",
    r"[1-8]": "1",
}


def specimens(rows: pd.DataFrame) -> pd.DataFrame:
    """The first rows, and every later one in which a cell is written in a new way."""
    kept = np.arange(len(rows)) < _FIRST_ROWS
    for _, column in rows.reset_index(drop=True).items():
        kept |= _first_of_its_form(column)
    return rows[kept]


def _first_of_its_form(column: pd.Series) -> Bools:
    forms = column.isna()
    if pd.api.types.is_string_dtype(column.dtype):
        forms = column.map(repr).drop_duplicates().astype("string[pyarrow]")
        for digits, form in _FORMS.items():
            forms = forms.str.replace(digits, form, regex=True)
    return np.asarray(column.index.isin(forms.drop_duplicates().index[:_MOST_FORMS]))
