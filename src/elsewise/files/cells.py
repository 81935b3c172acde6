"""Cells become the numbers, flags, dates or categories that their column is known to hold.

Each function takes a column's distinct cells, indexed by the line on which each first appears.
"""

import re
import unicodedata
import warnings
from collections import Counter
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.tseries.api import guess_datetime_format

from elsewise.errors import ElsewiseError
from elsewise.files import numbers

_FLAGS = {"true": True, "false": False}
_KINDS = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal"), "number"),
    **dict.fromkeys(("datetime", "datetime64", "date"), "date"),
    "boolean": "flag",
}
_SPREADSHEET_ERROR = re.compile(
    r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!|NV|WERT!|BEZUG!|###+|FORMULA!)"
)
# The date formats to try are those that the first few cells suggest.
_GUESSED_FROM = 20


class CellError(ElsewiseError):
    """The first of some cells cannot be read."""

    def __init__(self, cells: pd.Series, problem: str) -> None:
        super().__init__(about(cells, problem))
        self.line = cells.index[0]


def about(cells: pd.Series, problem: str) -> str:
    return f"{str(cells.iloc[0])[:60]!r} in column {cells.name!r} {problem}"


@dataclass(frozen=True, eq=False)
class ColumnType:
    """What a column holds, going by values that it is known to take."""

    known: pd.Series

    @cached_property
    def values(self) -> pd.Series:
        return pd.Series(self.known.dropna().unique().tolist(), dtype=object)

    @cached_property
    def kind(self) -> str | None:
        return _KINDS.get(infer_dtype(self.values), "text") if len(self.values) else None

    @cached_property
    def _spellings(self) -> dict[str, Any]:
        """The known value for each text that differs from it only in letter case, spaces or leading zeros."""
        spellings: dict[str, Any] = dict.fromkeys(numbers.NO_VALUE if self.known.hasnans else (), np.nan)
        for key in (lambda value: _folded(value).lstrip("0") or "0", _folded, str):
            counts = Counter(keys := [key(value) for value in self.values])
            spellings |= {k: value for k, value in zip(keys, self.values, strict=True) if counts[k] == 1}
        return spellings | {"": np.nan}

    def spelled(self, text: str) -> Any:
        """Unknown text keeps its spaces, since the model may have been trained on them."""
        for key in (text, unicodedata.normalize("NFC", text.strip()), _folded(text)):
            if key in self._spellings:
                return self._spellings[key]
        return text

    @cached_property
    def date_formats(self) -> list[str]:
        """The formats that fit, if these are dates written as text."""
        texts = self.values.map(str)
        return [form for form in _formats(texts) if _parsed(texts, form).notna().all()]


def typed(column: pd.Series, expected: ColumnType, decimal: numbers.DecimalClues) -> pd.Series:
    """The column's values. Nothing is rounded to fit, and what has two readings is refused."""
    all_text = column.dtype == object and infer_dtype(column, skipna=False) == "string"
    if all_text and expected.kind in (None, "number") and (plain := numbers.unmistakable(column)) is not None:
        return plain
    stored = None if all_text else _KINDS.get(infer_dtype(column))
    kind = expected.kind or stored
    if column.dtype == "category" or (
        stored and stored == kind and (kind != "date" or column.dtype.kind == "M")
    ):
        return pd.to_numeric(column) if stored == "number" and column.hasnans else column.infer_objects()
    cells = column if all_text else column.astype(object).where(column.notna(), "")
    texts = cells if all_text else as_text(cells)
    # pandas' own factorize would take "a\0b" for "a\0c".
    seen: dict[str, int] = {}
    places = np.array([seen.setdefault(text, len(seen)) for text in texts.tolist()], int)
    first = np.flatnonzero(np.diff(np.maximum.accumulate(places), prepend=-1))
    cells, distinct = cells.iloc[first], texts.iloc[first]
    errors = distinct[[text[:1] == "#" and bool(_SPREADSHEET_ERROR.fullmatch(text)) for text in distinct]]
    if len(errors := errors[~errors.isin(expected.values)] if len(errors) else errors):
        raise CellError(errors, "is a spreadsheet's error. Mend or recalculate it, or leave the cell empty.")
    kind = kind or _inferred(cells)
    read = {"flag": _flags, "date": _dates, "text": _texts}.get(kind)
    values = read(distinct, expected) if read else _numbers(cells, expected, decimal)
    return values.iloc[places].set_axis(column.index).rename(column.name)


def as_text(cells: pd.Series) -> pd.Series:
    return cells if infer_dtype(cells, skipna=False) == "string" else cells.map(_text).astype(object)


def _text(cell: object) -> str:
    # Beside a missing value, pandas holds 12 as 12.0.
    return repr(cell).removesuffix(".0") if type(cell) is float else str(cell)


def _folded(text: object) -> str:
    return unicodedata.normalize("NFKC", str(text)).strip().casefold()


def _given(texts: pd.Series) -> pd.Series:
    return texts[[_folded(text) not in numbers.NO_VALUE for text in texts]]


def _refuse(strays: pd.Series, wanted: str) -> None:
    if len(strays):
        raise CellError(strays, f"is not {wanted}. Correct it, or leave the cell empty.")


def _inferred(cells: pd.Series) -> str:
    if numbers.are_numbers(as_text(cells)):
        return "number"
    if all(isinstance(cell, date) for cell in _given(cells)):
        return "date"
    return "flag" if all(_folded(cell) in _FLAGS for cell in _given(cells)) else "text"


def _numbers(cells: pd.Series, expected: ColumnType, decimal: numbers.DecimalClues) -> pd.Series:
    """A cell that a workbook or JSON stores as a number is that number, whatever the text around it."""
    stored = cells.map(type).isin((int, float))
    texts = as_text(cells[~stored])
    if not (readings := numbers.readings(texts)):
        _refuse(numbers.strays(texts), "a number")
    values, *other = readings.values()
    if other and len(unclear := texts[values.notna() & (values != other[0])]):
        if (mark := decimal.mark(unclear.iloc[0], expected.values)) is None:
            raise CellError(unclear, "could be thousands or decimals. Give --decimal . or --decimal ,")
        values = readings[mark]
    return pd.to_numeric(cells.mask(~stored, values.astype(object))) if stored.any() else values


def _flags(texts: pd.Series, expected: ColumnType) -> pd.Series:
    given = _given(texts)
    flags = given.map(_folded).map(_FLAGS | {"1": True, "0": False})
    _refuse(given[flags.isna()], "true or false")
    return flags.reindex(texts.index).infer_objects()


def _formats(texts: pd.Series) -> list[str]:
    dated = [text for text in texts[:_GUESSED_FROM] if re.search(r"\d{4}", text)]
    with warnings.catch_warnings(action="ignore"):
        guesses = {guess_datetime_format(text, first) for text in dated for first in (False, True)}
    # Nobody writes the year, then the day.
    return sorted(form for form in guesses if form and "%d" in form and not re.match("%Y.?%d", form))


def _parsed(texts: pd.Series, form: str) -> pd.Series:
    return pd.to_datetime(texts, format=form, errors="coerce", utc=True)


def _instants(texts: pd.Series, zone: Any) -> pd.Series:
    given = _given(texts).map(str.strip)
    forms = _formats(given)
    readings = [_parsed(given, form) for form in ("ISO8601", *forms)]
    best = max(readings, key=pd.Series.count)
    _refuse(given[best.isna()], "a date")
    for other in readings:
        if other.notna().all() and len(unclear := given[other != best]):
            raise CellError(unclear, "could have the day or the month first. Write dates as 2024-12-31.")
    if zone and any("%z" in form for form in forms):
        return best.dt.tz_convert(zone).reindex(texts.index)
    return best.dt.tz_localize(None).dt.tz_localize(zone).reindex(texts.index)


def _dates(texts: pd.Series, expected: ColumnType) -> pd.Series:
    instants = _instants(texts, getattr(next(iter(expected.values), None), "tzinfo", None))
    return instants.dt.date if infer_dtype(expected.values) == "date" else instants


def _texts(texts: pd.Series, expected: ColumnType) -> pd.Series:
    """Dates in the known format, categories in the known spelling, and any other text as it is."""
    if forms := expected.date_formats:
        given = _given(texts)
        if not any(_parsed(given, form).notna().all() for form in forms):
            if len(forms) > 1:
                raise CellError(given, "is not written like the reference data's dates. Write both alike.")
            zone = pd.to_datetime(expected.values[0], format=forms[0]).tzinfo
            return _instants(texts, zone).dt.strftime(forms[0])
    return pd.Series([expected.spelled(text) for text in texts], texts.index)
