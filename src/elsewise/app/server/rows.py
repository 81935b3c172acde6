"""The routes of a table explainer."""

from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, HTTPException
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema
from typing_extensions import TypeAliasType

from elsewise.app.server.records import Records
from elsewise.app.server.scheduler import Scheduler
from elsewise.numeric import roundest
from elsewise.results.explanation import Explanation
from elsewise.tables.explainer import TableExplainer
from elsewise.tables.models.calls import Outage

_BAD_ROW = (ValueError, TypeError, OverflowError)


class _Options(BaseModel, extra="forbid"):
    target: str | bool | int | float | tuple[float | None, float | None] | None = None
    threshold: float | None = None
    margin: float = 0.0
    count: int = Field(1, ge=1, le=10)
    why: bool = False
    effort: Literal["default", "thorough"] = "default"
    names: list[str | int] | None = Field(None, description="What to call each row. Default: its position.")


def table_routes(
    explainer: TableExplainer, scheduler: Scheduler, threshold: float | None, most: int
) -> APIRouter:
    """Their schema has the explainer's own columns. A request may have `most` rows."""
    router, records = APIRouter(), Records(explainer)
    example: dict[str, Any] = {"rows": [records.example()]}
    if (outcome := explainer.outcome(threshold)).classes is None:
        scores = explainer.fitted.model.sample_outputs(outcome).scores
        example["target"] = [float(roundest(*np.nanquantile(scores, [0.6, 0.9]))), None]
    # Rows are checked later, so that a bad one fails alone.
    row_schema = WithJsonSchema(records.json_schema())
    Row = TypeAliasType("Row", Annotated[Any, row_schema])

    class Request(_Options):
        model_config = ConfigDict(json_schema_extra={"examples": [example]})
        rows: list[Row]

    def check_size(rows: list[Any]) -> None:
        if len(rows) > most:
            raise HTTPException(413, f"There are {len(rows):,} rows, and the limit is {most:,}. Send fewer.")

    @router.post("/explain")
    async def explain(request: Request) -> JSONResponse:
        """For each row, the smallest change that gives the target. A bad row has the status "error"."""
        options: dict[str, Any] = dict(request)
        rows, names = options.pop("rows"), options.pop("names")
        check_size(rows)
        if names is not None and len(names) != len(rows):
            raise HTTPException(422, f"There are {len(names)} names for {len(rows)} rows. Give one for each.")
        if options["threshold"] is None:
            options["threshold"] = threshold
        batch = _Batch(explainer, records, rows, names or list(range(len(rows))), options)
        cases = await scheduler.in_chunks(batch.cases, len(rows))
        cases += [
            batch.failed(at, f"the request {scheduler.too_long}") for at in range(len(cases), len(rows))
        ]
        return JSONResponse((batch.head or await scheduler.run(batch.check)) | {"cases": cases})

    return router


class _Batch:
    """The rows of one request."""

    def __init__(
        self,
        explainer: TableExplainer,
        records: Records,
        rows: list[Any],
        names: list[Any],
        options: dict[str, Any],
    ) -> None:
        self._explainer, self._records, self._rows, self._names, self._options = (
            explainer,
            records,
            rows,
            names,
            options,
        )
        self.head: dict[str, Any] = {}
        """All of the result but its cases."""

    def check(self) -> dict[str, Any]:
        """Raises if the options are at fault."""
        self._explained(range(0))
        return self.head

    def cases(self, places: range) -> list[dict[str, Any]]:
        try:
            return self._explained(places)
        except Outage:
            raise
        except _BAD_ROW as error:
            if not self.head:
                self.check()
            if len(places) == 1:
                return [self.failed(places[0], str(error))]
        half = len(places) // 2
        return self.cases(places[:half]) + self.cases(places[half:])

    def failed(self, at: int, cause: str) -> dict[str, Any]:
        return Explanation(self._names[at], "error", error=cause).to_dict()

    def _explained(self, places: range) -> list[dict[str, Any]]:
        frame = self._records.frame([self._rows[at] for at in places])
        self.head = self._explainer.explain(
            frame, names=[self._names[at] for at in places], **self._options
        ).to_dict()
        return list(self.head.pop("cases"))
