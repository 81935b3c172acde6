"""The workbench for tables. Rows and values travel as JSON text, since a browser rounds long integers."""

import json
from collections.abc import Hashable
from functools import partial
from typing import Annotated, Any, Literal

import pandas as pd
from fastapi import APIRouter, Form, UploadFile
from fastapi.responses import HTMLResponse, JSONResponse, Response
from pydantic import BaseModel, Field, Json

from elsewise import progress
from elsewise.app.options import FileOptions
from elsewise.app.server.batch import Batch, Question, Target
from elsewise.app.server.gate import Limits
from elsewise.app.server.records import Records
from elsewise.app.server.replies import MEDIA_TYPES, Format, csv_part, reply
from elsewise.app.server.rows import example_target
from elsewise.app.server.scheduler import Scheduler
from elsewise.app.server.uploads import Upload
from elsewise.app.server.workbench.page import Desk, entry, part
from elsewise.app.server.workbench.queue_file import QueueFile, read_queue
from elsewise.app.server.workbench.values import fields_of
from elsewise.errors import ElsewiseError, suggest
from elsewise.files.cells import ColumnType, typed
from elsewise.files.formats import SUFFIXES
from elsewise.files.numbers import DecimalClues
from elsewise.outcome import Goal
from elsewise.report.counterfactual_card import Cards, histogram_styles
from elsewise.report.counterfactual_marks import Axis
from elsewise.report.counterfactuals import link_keys
from elsewise.results.explanation import Voice
from elsewise.results.explanations import Explanations
from elsewise.results.jsonable import jsonable
from elsewise.tables.data.editing import edited
from elsewise.tables.explainer import TableExplainer

_MADE_UP = "made-up"


class _Cases(Question):
    rows: list[Json[dict[str, Any]]] = Field(min_length=1)
    changes: dict[str, Json[Any]] = Field({})
    freeze: list[str] = Field([])
    why: bool = True
    header: bool = True


class _Reading(BaseModel):
    """How to read a file, and for an audit what its further columns mean."""

    id: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    label: str | None = None
    group: str | None = None
    target: Target = None


def row_routes(explainer: TableExplainer, scheduler: Scheduler, limits: Limits) -> APIRouter:
    router, bench = APIRouter(prefix="/workbench", include_in_schema=False), _Bench(explainer)

    @router.get("")
    async def desk() -> HTMLResponse:
        return await scheduler.run(lambda: bench.desk(limits).page())

    @router.get("/queue")
    async def made_up() -> JSONResponse:
        return JSONResponse(bench.made_up())

    @router.post("/queue")
    async def queue(file: UploadFile, options: Annotated[Json[_Reading], Form()]) -> JSONResponse:
        return JSONResponse(await scheduler.run_long(partial(bench.queue, await Upload.of(file), options)))

    @router.post("/audit")
    async def audit(file: UploadFile, options: Annotated[Json[_Reading], Form()], format: Format) -> Response:
        upload = await Upload.of(file)
        return await scheduler.run_long(lambda: reply(bench.audit(upload, options), format))

    @router.post("/entries")
    async def entries(cases: _Cases) -> JSONResponse:
        cases.check_size(limits.rows)
        batch = Batch(
            bench.records, cases, partial(bench.entries, cases), lambda name, cause: {"error": cause}
        )
        return JSONResponse(await batch.answers(scheduler))

    @router.post("/case/{name}")
    async def case(name: Literal["values", "what_if", "card"], cases: _Cases) -> HTMLResponse:
        cases.check_size(1)
        draw = {"values": bench.values, "what_if": bench.what_if, "card": bench.card}[name]
        return HTMLResponse(await scheduler.run(partial(draw, cases)))

    @router.post("/download")
    async def download(cases: _Cases, format: Literal[Format, "txt"]) -> Response:
        cases.check_size(limits.rows)
        return await scheduler.run_long(partial(bench.download, cases, format))

    @router.post("/actions")
    async def actions(cases: _Cases, format: Format) -> Response:
        cases.check_size(limits.rows)
        return await scheduler.run_long(
            lambda: reply(explainer.actions(bench.rows(cases), cases.target), format)
        )

    return router


class _Bench:
    def __init__(self, explainer: TableExplainer) -> None:
        self._explainer, self.records = explainer, Records(explainer)

    def desk(self, limits: Limits) -> Desk:
        explainer, span = self._explainer, example_target(self._explainer)
        setting = explainer.explain(explainer.data.head(0), span).setting
        distributions = explainer.fitted.distributions
        return Desk(
            of_images=False,
            setting={heading: fact for heading, fact in setting.items() if heading != "Target"},
            voice=self._voice(span),
            span=span,
            endings=SUFFIXES,
            most_rows=limits.rows,
            most_bytes=limits.body_bytes,
            styles=histogram_styles(distributions, distributions),
        )

    def made_up(self) -> dict[str, Any]:
        return {"cases": [_case(_MADE_UP, _MADE_UP, self.records.example())], "columns": [], "remarks": []}

    def queue(self, upload: Upload, options: _Reading) -> dict[str, Any]:
        file = self._read(upload, options)
        table, names = file.table, list(map(str, file.cases.names))
        if file.cases.names.name not in table:
            table = pd.concat([file.cases.names, table], axis=1)
        columns, cells = list(map(str, table)), table.astype(object).where(table.notna(), None).to_numpy()
        rows = zip(link_keys(names), names, cells.tolist(), strict=True)
        return {
            "cases": [_case(key, name, dict(zip(columns, row, strict=True))) for key, name, row in rows],
            "columns": list(map(str, file.table)),
            "remarks": file.remarks,
        }

    def audit(self, upload: Upload, options: _Reading) -> Any:
        file = self._read(upload, options)
        labels, groups = (_column(file.table, name) for name in (options.label, options.group))
        if labels is not None and self._explainer.outcome().classes is None:
            labels = typed(labels, ColumnType(pd.Series([0.5])), DecimalClues(options.decimal))
        rows = file.cases.rows.set_axis(pd.Index(file.cases.names))
        labelled, grouped = (None if column is None else column.to_numpy() for column in (labels, groups))
        return self._explainer.audit(rows, labels=labelled, groups=grouped, target=options.target)

    def rows(self, cases: _Cases) -> pd.DataFrame:
        return self.records.frame(cases.rows, cases.index)

    def entries(self, cases: _Cases, rows: pd.DataFrame) -> list[dict[str, Any]]:
        explainer, voice = self._explainer, self._voice(cases.target)
        scored = explainer.what_if(rows, {}, cases.target, why=False)
        reasons = explainer.reasons(rows, cases.target) if cases.why else [()] * len(rows)
        return [
            {"error": "the model gives it no score"}
            if pd.isna(score)
            else entry(voice, outcome if voice.classes else None, score, [reason.label for reason in own])
            for outcome, score, own in zip(
                scored.outcome.tolist(), scored.score.tolist(), reasons, strict=True
            )
        ]

    def values(self, cases: _Cases) -> str:
        row = self._conformed(cases)
        others = {name: value for name, value in cases.rows[0].items() if name not in map(str, row)}
        reasons = [str(reason.feature) for reason in self._explainer.reasons(row, cases.target)[0]]
        fields = {field.name: field for field in fields_of(self._explainer, row)}
        leading = [fields.pop(name) for name in reasons]
        return part("values.html", leading=leading, fields=list(fields.values()), others=others)

    def what_if(self, cases: _Cases) -> str:
        explainer, row = self._explainer, self._conformed(cases)
        found = explainer.what_if(row, self.records.changes(cases.changes), cases.target, why=False)
        # An edit may mend a row that the model fails on, which then has no earlier score.
        [scored] = found.fillna({"old_score": found.score}).to_dict("records")
        target = self._target(cases, scored["old_outcome"])
        voice = self._voice(target)
        cards = Cards(voice, {}, {}, Axis.spanning([scored["old_score"], scored["score"]], voice))
        lines = cards.reason_lines(explainer.reasons(self._edited(row, cases), target)[0])
        return part("what_if.html", cards=cards, scored=scored, changed=bool(cases.changes), lines=lines)

    def card(self, cases: _Cases) -> str:
        """With changes, that of the edited row, unless they have brought it to the target."""
        result = self._explained(cases)
        done = cases.changes and result[0].status == "already"
        return "" if done else Cards.of(result).card(result[0], editable=True)

    def download(self, cases: _Cases, ending: str) -> Response:
        result = self._explained(cases)
        if ending == "txt":
            return Response(
                "\n\n".join(case.notice() for case in result) + "\n", media_type=MEDIA_TYPES[ending]
            )
        if ending != "csv":
            return reply(result, ending)
        own, found = pd.DataFrame(cases.rows, dtype=object), result.to_frame().reset_index(drop=True)
        clashes = {name: f"elsewise_{name}" for name in own}
        return csv_part(pd.concat([own, found.rename(columns=clashes)], axis=1), header=cases.header)

    def _explained(self, cases: _Cases) -> Explanations:
        rows, target = self._conformed(cases), cases.target
        names: list[Hashable] = cases.index
        if cases.changes:
            target = self._target(cases, self._explainer.what_if(rows, {}, target, why=False).outcome.iloc[0])
            rows, names = self._edited(rows, cases), [f"{name}, as edited," for name in names]
        return self._explainer.explain(rows, target, freeze=cases.freeze, names=names)

    def _conformed(self, cases: _Cases) -> pd.DataFrame:
        return self._explainer.schema.conform(self.rows(cases).set_axis(self._explainer.data.columns, axis=1))

    def _edited(self, rows: pd.DataFrame, cases: _Cases) -> pd.DataFrame:
        fitted = self._explainer.fitted
        return edited(fitted.schema, fitted.derived, rows, self.records.changes(cases.changes))

    def _target(self, cases: _Cases, own: Any) -> Any:
        """An edit that turns the case must not turn round what "the other class" means."""
        outcome = self._explainer.outcome()
        if cases.target is not None or not outcome.binary or pd.isna(own):
            return cases.target
        return outcome.label(1 - outcome.position(own))

    def _voice(self, target: Any) -> Voice:
        fitted = self._explainer.fitted
        return Voice.of(Goal.of(fitted.outcome(None, target), target), fitted.policy.wording)

    def _read(self, upload: Upload, options: _Reading) -> QueueFile:
        reading = FileOptions(**options.model_dump(include={"id", "sheet", "encoding", "decimal", "label"}))
        return read_queue(upload, self._explainer.data, reading)


def _case(key: str, name: str, record: dict[str, Any]) -> dict[str, str]:
    """`text` is what a search goes by."""
    progress.checkpoint()
    text = " ".join(str(cell) for cell in record.values() if cell is not None)
    return {"key": key, "name": name, "record": json.dumps(record, default=jsonable), "text": text}


def _column(table: pd.DataFrame, name: str | None) -> pd.Series | None:
    """An empty cell is missing."""
    if name is None:
        return None
    if name not in (columns := {str(each): each for each in table}):
        raise ElsewiseError(f"The file has no column {name!r}. {suggest(name, columns)}")
    cells = table[columns[name]].astype(object)
    return cells.map(lambda cell: (cell.strip() or None) if isinstance(cell, str) else cell)
