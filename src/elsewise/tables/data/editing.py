"""Rows with some values set by the user, checked as a typed value must be."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from elsewise.errors import ElsewiseError, suggest
from elsewise.frames import one_for_each
from elsewise.outcome import class_positions
from elsewise.tables.data.derived import Derived
from elsewise.tables.data.features import Category, Date, Feature, Number, OneHot
from elsewise.tables.data.schema import Schema


def edited(
    schema: Schema, derived: tuple[Derived, ...], rows: pd.DataFrame, changes: Mapping[Any, Any]
) -> pd.DataFrame:
    """A change is one value for all rows, or one for each; None is missing."""
    if not isinstance(changes, Mapping):
        raise ElsewiseError(f'The changes are a {type(changes).__name__}. Give a dict, as in {{"age": 30}}.')
    features, new = {str(feature.name): feature for feature in schema.features}, rows.copy()
    for name, value in changes.items():
        if str(name) not in features:
            raise ElsewiseError(f"The model has no feature {name!r}. {suggest(name, features)}")
        each = (
            one_for_each(value, len(rows), [rows.index], str(name)) if np.ndim(value) else [value] * len(rows)
        )
        for column, values in _columns(features[str(name)], list(each), rows).items():
            new[column] = values
    new = schema.conform(new)
    for each_derived in derived:
        if str(each_derived.column) not in map(str, changes):
            before, after = (each_derived.values(table).to_numpy() for table in (rows, new))
            new[each_derived.column] = np.where(before == after, rows[each_derived.column], after)
    return schema.conform(new)


def _columns(feature: Feature, values: list[Any], rows: pd.DataFrame) -> dict[Hashable, Any]:
    if isinstance(feature, Category) and not feature.locked:
        positions = class_positions(values, feature.categories)
        for value in (
            v
            for v, at in zip(values, positions, strict=True)
            if at < 0 and (isinstance(feature, OneHot) or not pd.isna(v))
        ):
            if isinstance(feature, OneHot) or value not in rows[feature.name].tolist():
                offered = map(feature.value, feature.offered)
                raise ElsewiseError(
                    f"{value!r} is no category of {feature.name!r}. {suggest(value, offered)}"
                )
        if isinstance(feature, OneHot):
            return feature.arrays(positions.astype(float), rows.dtypes)
        values = [
            value if at < 0 else feature.categories[at] for value, at in zip(values, positions, strict=True)
        ]
    elif isinstance(feature, Number):
        values = [None if pd.isna(value) else _number(feature, value) for value in values]
    column = pd.Series([np.nan if value is None else value for value in values], rows.index, object)
    return {feature.name: _in_dtype(column, rows[feature.name].dtype)}


def _number(feature: Number, value: Any) -> Any:
    try:
        if not isinstance(feature, Date):
            number = float(value)
            return (
                feature.type(str(value))
                if feature.type not in (int, float)
                else value
                if hasattr(value, "__index__")
                else number
            )
        stamp = pd.Timestamp(pd.to_datetime(value, format="ISO8601"))
        return stamp.tz_localize(feature.zone) if stamp.tzinfo is None else stamp
    except (TypeError, ValueError, ArithmeticError):
        needed = "a date, as in 2024-03-31" if isinstance(feature, Date) else "a number"
        raise ElsewiseError(f"{value!r} does not suit {feature.name!r}, which needs {needed}.") from None


def _in_dtype(column: pd.Series, dtype: Any) -> pd.Series:
    """In the rows' own type, unless that would alter a value: 2.5 stays 2.5 among whole numbers."""
    plain = column.infer_objects()
    if isinstance(dtype, pd.CategoricalDtype):
        return plain
    try:
        cast = column.astype(dtype)
        return cast if pd.api.types.is_float_dtype(dtype) or (cast.isna() | (cast == plain)).all() else plain
    except (TypeError, ValueError, OverflowError):
        return plain
