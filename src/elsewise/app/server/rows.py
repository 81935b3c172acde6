"""The routes of a table explainer."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from fastapi import APIRouter, HTTPException
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema
from typing_extensions import TypeAliasType

from elsewise.app.server.records import Records
from elsewise.app.server.replies import Format, reply
from elsewise.app.server.scheduler import Scheduler
from elsewise.numeric import roundest
from elsewise.results.explanation import Explanation
from elsewise.results.flat import flat_fields
from elsewise.results.jsonable import jsonable
from elsewise.tables.data.editing import edited
from elsewise.tables.explainer import TableExplainer
from elsewise.tables.models.calls import Outage

Cell: TypeAlias = str | bool | int | float | None
Target: TypeAlias = Cell | tuple[float | None, float | None]
_BAD_ROW = (ValueError, TypeError, OverflowError)
# The rows in a first chunk, whose time shows how many the next can hold.
_FIRST_SEARCHED, _FIRST_SCORED = 2, 100


class Question(BaseModel, extra="forbid"):
    """What every request about rows has."""

    rows: list[Any]
    target: Target = None
    names: list[str | int] | None = Field(None, description="What to call each row. Default: its position.")

    def check_size(self, most: int) -> None:
        if (count := len(self.rows)) > most:
            raise HTTPException(413, f"There are {count:,} rows, and the limit is {most:,}. Send fewer.")
        if self.names is not None and len(self.names) != count:
            raise HTTPException(
                422, f"There are {len(self.names)} names for {count} rows. Give one for each."
            )

    @property
    def index(self) -> list[Any]:
        return self.names or list(range(len(self.rows)))


class _Explain(Question):
    threshold: float | None = Field(None, description="Default: the explainer's cut-off.")
    margin: float = 0.0
    count: int = Field(1, ge=1, le=10)
    why: bool = True
    compare: Literal["all", "cutoff"] = "all"
    freeze: list[str | int] = Field([], description="Features to keep as they are, beside the policy's.")
    objective: Literal["robust", "cost", "similarity"] = "robust"
    effort: Literal["default", "thorough"] = "default"


class _WhatIf(Question):
    changes: dict[str, Cell] = Field(description="New values by feature, for all rows. null is missing.")
    why: bool = True


class _Actions(Question):
    count: int = Field(3, ge=1, le=10)
    freeze: list[str | int] = Field([], description="Features to keep as they are, beside the policy's.")


class _Audit(Question):
    labels: list[Cell] | None = Field(None, description="The true outcome of each row.")
    groups: list[Cell] | None = Field(None, description="The group of each row, to compare their recourse.")


def example_target(explainer: TableExplainer) -> Target:
    """A model without classes cannot be asked anything without one."""
    if (outcome := explainer.outcome()).classes is not None:
        return None
    scores = explainer.fitted.model.sample_outputs(outcome).scores
    return float(roundest(*np.nanquantile(scores, [0.6, 0.9]))), None


def table_routes(explainer: TableExplainer, scheduler: Scheduler, most: int) -> APIRouter:
    """Their schema has the explainer's own columns. A request may have `most` rows."""
    router, records = APIRouter(), Records(explainer)
    example: dict[str, Any] = {"rows": [records.example()]}
    example |= {"target": jsonable(target)} if (target := example_target(explainer)) else {}
    # Rows are checked later, so that a bad one fails alone.
    row_schema = WithJsonSchema(records.json_schema())
    Row = TypeAliasType("Row", Annotated[Any, row_schema])

    class Request(_Explain):
        model_config = ConfigDict(json_schema_extra={"examples": [example]})
        rows: list[Row]

    class WhatIf(_WhatIf):
        model_config = ConfigDict(
            json_schema_extra={"examples": [example | {"changes": records.example_change()}]}
        )
        rows: list[Row]

    class Actions(_Actions):
        model_config = ConfigDict(json_schema_extra={"examples": [example]})
        rows: list[Row]

    class Audit(_Audit):
        model_config = ConfigDict(json_schema_extra={"examples": [example]})
        rows: list[Row]

    @router.post("/explain")
    async def explain(request: Request) -> JSONResponse:
        """For each row, its reasons and a change that gives the target. A bad row has the status "error"."""
        request.check_size(most)
        options, head = {name: value for name, value in request if name not in ("rows", "names")}, {}

        def explained(frame: pd.DataFrame) -> list[dict[str, Any]]:
            head.update(explainer.explain(frame, **options).to_dict())
            return list(head.pop("cases"))

        def failed(name: Any, cause: str) -> dict[str, Any]:
            case = Explanation(name, "error", error=cause)
            return case.to_dict() | flat_fields(case)

        cases = await Batch(records, request, explained, failed).answers(scheduler, _FIRST_SEARCHED)
        return JSONResponse(head | {"cases": cases})

    @router.post("/what-if")
    async def what_if(request: WhatIf) -> JSONResponse:
        """Each row's outcome, score and reasons with some values set. A bad row has an `error`."""
        request.check_size(most)
        changes = records.changes(request.changes)

        def scored(frame: pd.DataFrame) -> list[dict[str, Any]]:
            if frame.empty:
                # Only a row shows whether the changes themselves are at fault.
                edited(explainer.schema, explainer.fitted.derived, explainer.data.head(1), changes)
            found = explainer.what_if(frame, changes, request.target, why=request.why)
            rows = jsonable(found.astype(object).where(found.notna(), None).to_numpy().tolist())
            named = zip(frame.index, rows, strict=True)
            return [{"name": name, **dict(zip(found, row, strict=True))} for name, row in named]

        batch = Batch(records, request, scored, lambda name, cause: {"name": name, "error": cause})
        return JSONResponse({"cases": await batch.answers(scheduler)})

    @router.post("/actions")
    async def actions(request: Actions, format: Format = "json") -> Response:
        """The few shared changes that together turn most of these rows."""
        request.check_size(most)

        def chosen() -> Response:
            rows = records.frame(request.rows, request.index)
            return reply(
                explainer.actions(rows, request.target, count=request.count, freeze=request.freeze), format
            )

        return await scheduler.run_long(chosen)

    @router.post("/audit")
    async def audit(request: Audit, format: Format = "json") -> Response:
        """What is wrong with the model, judged on these rows."""
        request.check_size(most)

        def audited() -> Response:
            rows = records.frame(request.rows, request.index)
            found = explainer.audit(rows, labels=request.labels, groups=request.groups, target=request.target)
            return reply(found, format)

        return await scheduler.run_long(audited)

    return router


class Batch:
    """The rows of one request. `answer` takes some as a frame, and `failed` a bad one's name and fault."""

    def __init__(
        self,
        records: Records,
        question: Question,
        answer: Callable[[pd.DataFrame], list[dict[str, Any]]],
        failed: Callable[[Any, str], dict[str, Any]],
    ) -> None:
        self._records, self._rows, self._names = records, question.rows, question.index
        self._answer, self._failed, self._checked = answer, failed, False

    async def answers(self, scheduler: Scheduler, first: int = _FIRST_SCORED) -> list[dict[str, Any]]:
        """One for each row, even if time runs out."""
        made = await scheduler.in_chunks(self._sound_or_failed, len(self._rows), first)
        if not self._checked:
            await scheduler.run(self._check)
        return made + [
            self._failed(name, f"the request {scheduler.too_long}") for name in self._names[len(made) :]
        ]

    def _check(self) -> None:
        """Raises if the options are at fault."""
        self._answered(range(0))

    def _sound_or_failed(self, places: range) -> list[dict[str, Any]]:
        try:
            return self._answered(places)
        except Outage:
            raise
        except _BAD_ROW as error:
            if not self._checked:
                self._check()
            if len(places) == 1:
                return [self._failed(self._names[places[0]], str(error))]
        half = len(places) // 2
        return self._sound_or_failed(places[:half]) + self._sound_or_failed(places[half:])

    def _answered(self, places: range) -> list[dict[str, Any]]:
        some = slice(places.start, places.stop)
        made = self._answer(self._records.frame(self._rows[some], self._names[some]))
        self._checked = True
        return made
