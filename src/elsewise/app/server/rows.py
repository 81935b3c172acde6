"""The routes of a table explainer."""

from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from fastapi import APIRouter
from fastapi.responses import JSONResponse, Response
from pydantic import ConfigDict, Field, WithJsonSchema
from typing_extensions import TypeAliasType

from elsewise.app.server.batch import FIRST_SEARCHED, Batch, Cell, Question, Target
from elsewise.app.server.records import Records
from elsewise.app.server.replies import Format, reply
from elsewise.app.server.scheduler import Scheduler
from elsewise.numeric import roundest
from elsewise.results.explanation import Explanation
from elsewise.results.flat import flat_fields
from elsewise.results.jsonable import jsonable
from elsewise.tables.data.editing import edited
from elsewise.tables.explainer import TableExplainer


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

        cases = await Batch(records, request, explained, failed).answers(scheduler, FIRST_SEARCHED)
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
