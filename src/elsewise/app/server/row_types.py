"""What a row looks like in JSON, and how such rows become a frame like the reference data."""

from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any

import pandas as pd
from pandas.api.types import infer_dtype
from pydantic import BaseModel, ConfigDict, Field, create_model

from elsewise.tables.data.features import Category, Feature
from elsewise.tables.explainer import TableExplainer

_Float = Annotated[float, Field(allow_inf_nan=False)]
# A row may lie off the reference's grid: 41.5 is explained as it is, in a column of whole numbers.
_Number = Annotated[int, Field(strict=True, ge=-(2**63), lt=2**63)] | _Float
_TYPES: dict[str, Any] = {
    "integer": _Number,
    "floating": _Float,
    "mixed-integer-float": _Float,
    "decimal": Decimal,
    "boolean": bool,
    "string": str,
    "datetime": datetime,
    "date": date,
}
_MOST_EXAMPLES = 20


def row_type_of(explainer: TableExplainer) -> type[BaseModel]:
    """A pydantic model with a field for each of the model's columns."""
    features = {name: feature for feature in explainer.schema.features for name in feature.columns}
    fields: dict[str, Any] = {}
    for at, (name, column) in enumerate(explainer.data.items()):
        kind = _TYPES.get(infer_dtype(column.dropna().head(2000).astype(object)), str | bool | _Number)
        described = Field(
            alias=str(name), title=features[name].style.label, examples=_examples(features[name])
        )
        fields[f"column_{at}"] = (kind | None, described)
    return create_model("Row", __config__=ConfigDict(coerce_numbers_to_str=True), **fields)


def _examples(feature: Feature) -> list[Any] | None:
    """Common categories. Never a value that could belong to one person."""
    if not isinstance(feature, Category) or feature.locked or feature.columns != (feature.name,):
        return None
    return [feature.categories[place] for place in feature.offered[:_MOST_EXAMPLES]]


def frame_of(explainer: TableExplainer, rows: list[list[Any]]) -> pd.DataFrame:
    """Rows in the reference's dtypes, wherever their values fit those."""
    dtypes = explainer.schema.dtypes
    columns = zip(*rows, strict=True) if rows else [()] * len(dtypes)
    return pd.DataFrame(
        {
            name: _column(list(values), dtype)
            for (name, dtype), values in zip(dtypes.items(), columns, strict=True)
        }
    )


def _column(values: list[Any], dtype: Any) -> Any:
    # As a category, an unseen value would become missing; as a NumPy flag, a missing one would become false.
    if not isinstance(dtype, pd.CategoricalDtype) and (
        dtype.kind not in "iub" or all(isinstance(v, int) for v in values)
    ):
        with suppress(TypeError, ValueError, OverflowError):
            return pd.Series([float("nan") if value is None else value for value in values], dtype=dtype)
    return pd.Series(values)
