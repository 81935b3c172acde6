"""Explain rows that arrive as JSON."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeAlias

from fastapi import HTTPException, Response
from pydantic import BaseModel, Field, WithJsonSchema
from typing_extensions import TypeAliasType

from elsewise.app.server.records import Records
from elsewise.results.explanation import Explanation
from elsewise.results.explanations import Explanations
from elsewise.tables.explainer import TableExplainer

Answer: TypeAlias = Callable[[Callable[[], str]], Awaitable[Response]]


class _Options(BaseModel, extra="forbid"):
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
    records = Records(explainer)
    row_schema = WithJsonSchema(records.json_schema())

    # Rows are checked later, so that a bad one fails alone.
    Row = TypeAliasType("Row", Annotated[Any, row_schema])

    class Request(_Options):
        rows: list[Row]

    async def explain(request: Request) -> Response:
        """For each row, the smallest change that gives the target. A bad row has the status "error"."""
        options: dict[str, Any] = dict(request)
        rows, names = options.pop("rows"), options.pop("names")
        if len(rows) > most:
            raise HTTPException(413, f"There are {len(rows):,} rows, and the limit is {most:,}. Send fewer.")
        if names is not None and len(names) != len(rows):
            raise HTTPException(422, f"There are {len(names)} names for {len(rows)} rows. Give one for each.")
        if options["threshold"] is None:
            options["threshold"] = threshold
        return await answer(lambda: _explained(explainer, records, rows, names or range(len(rows)), options))

    return explain


def _explained(
    explainer: TableExplainer, records: Records, rows: list[Any], names: Any, options: dict[str, Any]
) -> str:
    def explain(*places: int) -> Explanations:
        frame = records.frame([rows[at] for at in places])
        return explainer.explain(frame, names=[names[at] for at in places], **options)

    def alone(at: int) -> Explanation:
        try:
            return explain(at)[0]
        except (ValueError, TypeError, OverflowError) as error:
            return Explanation(names[at], "error", error=str(error))

    try:
        result = explain(*range(len(rows)))
    except (ValueError, TypeError, OverflowError):
        # If the options are at fault, this raises again. Otherwise some row is, and must not fail the rest.
        result = replace(explain(), cases=tuple(map(alone, range(len(rows)))))
    return json.dumps(result.to_dict())
