"""The workbench's page and its parts, drawn with the reports' own templates and styles."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import ChoiceLoader, Environment, PackageLoader

from elsewise.report.page import environment
from elsewise.report.palette import colour
from elsewise.results.explanation import Voice
from elsewise.results.jsonable import jsonable

# The browser then refuses any other host, and any script that a name or a value might smuggle in.
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


@dataclass(frozen=True)
class Desk:
    """What the page must know of the explainer before any case is loaded."""

    of_images: bool
    setting: Mapping[str, str]
    voice: Voice
    span: Any
    """Without classes: a range of the score to start with."""
    most_rows: int
    most_bytes: int
    endings: Sequence[str] = ()
    styles: str = ""
    may_swap: bool = False

    def page(self) -> HTMLResponse:
        return HTMLResponse(part("desk.html", desk=self))


def part(template: str, **values: object) -> str:
    """Every value is escaped."""
    return _environment().get_template(template).render(values)


def as_json(value: Any) -> str:
    """A value as a list's option holds it, so that "1" and 1 stay apart."""
    return json.dumps(jsonable(value))


def entry(voice: Voice, outcome: Any, score: float, reasons: Sequence[str]) -> dict[str, Any]:
    """A case as the list shows it."""
    shade = None if outcome is None else colour(voice.classes, outcome)
    return {
        "outcome": None if outcome is None else str(outcome),
        "shade": shade,
        "score": score,
        "figure": "" if voice.scale == "label" else voice.number(score),
        "reasons": reasons,
    }


def add_page(app: FastAPI) -> None:
    """These hold no data, so they need no token."""
    app.mount("/assets/workbench", StaticFiles(packages=[(__package__, "static")]))
    for folder in ("styles", "scripts"):
        app.mount(f"/assets/{folder}", StaticFiles(packages=[("elsewise.report", f"templates/{folder}")]))

    @app.get("/", include_in_schema=False)
    async def shell() -> HTMLResponse:
        return HTMLResponse(part("shell.html"), headers={"Content-Security-Policy": _POLICY})


@cache
def _environment() -> Environment:
    loaders = [PackageLoader(__package__), PackageLoader("elsewise.report")]
    made = environment().overlay(loader=ChoiceLoader(loaders))
    made.filters = made.filters | {"as_json": as_json}
    return made
