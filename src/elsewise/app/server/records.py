"""Rows as JSON objects: what the schema says of them, and the frame that they become."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from elsewise.errors import ElsewiseError, listed
from elsewise.files.cells import ColumnType, typed
from elsewise.files.numbers import DecimalClues
from elsewise.numeric import roundest
from elsewise.results.jsonable import jsonable
from elsewise.tables.data.features import Category, Date, Feature, Number, OneHot
from elsewise.tables.explainer import TableExplainer

_JSON_TYPES = {"number": "number", "flag": "boolean"}
_PLACEHOLDERS = {"number": 0, "flag": False, "date": "2024-01-15", "text": "example"}
_MOST_EXAMPLES = 20


class Records:
    def __init__(self, explainer: TableExplainer) -> None:
        self._types = {str(name): ColumnType(column) for name, column in explainer.data.items()}
        self._features = {str(name): each for each in explainer.schema.features for name in each.columns}
        self._categories = {
            name: _distinct(self._types[name].known)
            for name, feature in self._features.items()
            if type(feature) is Category
        }

    def json_schema(self) -> dict[str, Any]:
        properties = {name: self._described(name) for name in self._types}
        return {"type": "object", "properties": properties, "required": list(properties)}

    def example(self) -> dict[str, Any]:
        """A made-up row: round numbers from the middle of each column, and common categories."""
        return {name: jsonable(self._made_up(name)) for name in self._types}

    def example_change(self) -> dict[str, Any]:
        """Another made-up value, for the first column of numbers."""
        for name, feature in self._features.items():
            if type(feature) is Number and not feature.locked:
                high = roundest(*np.quantile(feature.quantiles, [0.7, 0.95], method="nearest"))
                return {name: jsonable(feature.value(float(high)))}
        return {}

    def changes(self, changes: dict[str, Any]) -> dict[str, Any]:
        """`what_if` reads numbers and categories itself. Other values are read as a row's are."""
        passed = [name for name in changes if type(self._features.get(name)) is Feature]
        return changes | {name: self._column(name, [changes[name]])[0] for name in passed}

    def frame(self, records: list[Any], names: list[Any]) -> pd.DataFrame:
        """Cells are read as those of a file are."""
        for record in records:
            if not isinstance(record, dict) or any(
                isinstance(record.get(n), list | dict) for n in self._types
            ):
                raise ElsewiseError("A row must be a JSON object, with one value for each column.")
            if lacking := [name for name in self._types if name not in record]:
                raise ElsewiseError(f"The row lacks {listed(lacking)}. Give null for a missing value.")
        columns = {name: self._column(name, [record[name] for record in records]) for name in self._types}
        return pd.DataFrame(columns, pd.Index(names, dtype=object))

    def _column(self, name: str, cells: list[Any]) -> Any:
        """Reading is slow, and plain numbers and the reference rows' own categories need none."""
        dtype = self._types[name].known.dtype
        if dtype in (np.int64, np.float64) and all(type(cell) in (int, float) for cell in cells):
            with suppress(OverflowError, ValueError):
                if (numbers := np.array(cells, dtype)).tolist() == cells:
                    return numbers
        known, places = self._categories.get(name, (None, {}))
        found = [places.get((type(cell), cell), -1) for cell in cells]
        if known is not None and -1 not in found:
            return known.take(np.array(found, int))
        return _typed(pd.Series(cells, dtype=object, name=name), self._types[name]).array

    def _described(self, name: str) -> dict[str, Any]:
        feature, kind = self._features[name], _JSON_TYPES.get(self._types[name].kind or "", "string")
        described = {"title": feature.style.label, "type": [kind, "null"]}
        if isinstance(feature, Category) and not feature.locked and feature.columns == (feature.name,):
            # Common categories. Never a value that could belong to one person.
            described["examples"] = jsonable([*map(feature.value, feature.offered[:_MOST_EXAMPLES])])
        return described

    def _made_up(self, name: str) -> Any:
        feature, expected = self._features[name], self._types[name]
        if isinstance(feature, Category) and len(feature.offered):
            common = feature.offered[feature.counts[feature.offered].argmax()]
            if isinstance(feature, OneHot):
                return int(list(map(str, feature.members)).index(name) == common)
            return feature.value(common)
        if isinstance(feature, Number) and feature.locked != "identifier":
            middle = roundest(*np.quantile(feature.quantiles, [0.3, 0.7], method="nearest"))
            value = feature.value(float(middle))
            return str(value.date()) if isinstance(feature, Date) else value
        return _PLACEHOLDERS.get("date" if expected.date_formats else expected.kind or "", "")


def _distinct(column: pd.Series) -> tuple[Any, dict[tuple[type, Any], int]]:
    """The column's values in its own dtype, and the place of each. 1, 1.0 and true are different values."""
    values = column.dropna().drop_duplicates()
    return values.array, {(type(value), value): place for place, value in enumerate(values.tolist())}


def _typed(cells: pd.Series, expected: ColumnType) -> pd.Series:
    """JSON has no int8 or float32, so the values take the reference's dtype if that loses nothing."""
    column = typed(cells, expected, DecimalClues())
    if column.dtype != expected.known.dtype and expected.known.dtype != "category":
        with suppress(TypeError, ValueError, OverflowError):
            narrow = column.astype(expected.known.dtype)
            if narrow.isna().equals(column.isna()) and narrow.dropna().tolist() == column.dropna().tolist():
                return narrow
    return column
