"""Explain rows that arrive as JSON."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, TypeAlias

import pandas as pd
from fastapi import HTTPException, Response
from pandas.api.types import infer_dtype
from pydantic import BaseModel, ConfigDict, Field, SkipValidation, ValidationError, create_model

from elsewise.results.explanation import Explanation
from elsewise.results.explanations import Explanations
from elsewise.tables.explainer import TableExplainer
from elsewise.tables.features import Category, Feature

Answer: TypeAlias = Callable[[Callable[[], str]], Awaitable[Response]]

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


class _Question(BaseModel, extra="forbid"):
    target: str | bool | int | float | tuple[float | None, float | None] | None = None
    threshold: float | None = None
    margin: float = 0.0
    count: int = Field(1, ge=1, le=10)
    why: bool = False
    effort: Literal["default", "thorough"] = "default"
    names: list[str | int] | None = Field(None, description="What to call each row. Default: its position.")


def rows_route(
    explainer: TableExplainer, threshold: float | None, most: int, answer: Answer
) -> Callable[..., Any]:
    """The handler, whose request schema has the explainer's own columns."""
    explainer.outcome(threshold)
    row_type = _row_type(explainer)
    # Rows are checked one by one later, so that a bad one fails alone.
    rows_type: Any = list[SkipValidation[row_type]]  # type: ignore[valid-type]
    request_type = create_model("Request", __base__=_Question, rows=(rows_type, ...))

    async def explain(request: request_type) -> Response:  # type: ignore[valid-type]
        """For each row, the smallest change that gives the target. A bad row has the status "error"."""
        options: dict[str, Any] = dict(request)
        rows, names = options.pop("rows"), options.pop("names")
        if len(rows) > most:
            raise HTTPException(413, f"There are {len(rows):,} rows, and the limit is {most:,}. Send fewer.")
        if names is not None and len(names) != len(rows):
            raise HTTPException(422, f"There are {len(names)} names for {len(rows)} rows. Give one for each.")
        if options["threshold"] is None:
            options["threshold"] = threshold
        return await answer(lambda: _explained(explainer, row_type, rows, names or range(len(rows)), options))

    return explain


def _row_type(explainer: TableExplainer) -> type[BaseModel]:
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


def _explained(
    explainer: TableExplainer, row_type: type[BaseModel], rows: list[Any], names: Any, options: dict[str, Any]
) -> str:
    sound, cases = {}, {}
    for at, row in enumerate(rows):
        try:
            sound[at] = list(vars(row_type.model_validate(row)).values())
        except ValidationError as error:
            problem = error.errors()[-1]
            cause = (
                f"{problem['loc'][0]!r}: {problem['msg']}"
                if problem["loc"]
                else "a row must be a JSON object"
            )
            cases[at] = Explanation(names[at], "error", error=cause)

    def explain(*places: int) -> Explanations:
        frame = _frame(explainer, [sound[at] for at in places])
        return explainer.explain(frame, names=[names[at] for at in places], **options)

    try:
        result = explain(*sound)
        cases |= dict(zip(sound, result, strict=True))
    except (ValueError, TypeError, OverflowError):
        # If the options are at fault, this raises again. Otherwise some row is, and must not fail the rest.
        result = explain()
        for at in sound:
            try:
                cases[at] = explain(at)[0]
            except (ValueError, TypeError, OverflowError) as error:
                cases[at] = Explanation(names[at], "error", error=str(error))
    return json.dumps(replace(result, cases=tuple(cases[at] for at in sorted(cases))).to_dict())


def _frame(explainer: TableExplainer, rows: list[list[Any]]) -> pd.DataFrame:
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
