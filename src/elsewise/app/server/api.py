"""The routes that every explainer has."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from functools import cache
from importlib.metadata import version
from typing import Annotated, Literal

from fastapi import Depends, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.security import HTTPBearer

from elsewise.app.commands.session import Explainer
from elsewise.app.server.gate import Gate, Limits
from elsewise.app.server.images import image_route
from elsewise.app.server.rows import rows_route
from elsewise.errors import ElsewiseError
from elsewise.results.rules import RuleSet
from elsewise.tables.explainer import TableExplainer

_DEEPEST = 5


def create_app(
    explainer: Explainer, worker: Executor, limits: Limits, threshold: float | None = None
) -> FastAPI:
    """The `worker` makes every call of the model. `threshold` is the cut-off for requests that give none."""
    app = FastAPI(
        title="elsewise",
        version=version("elsewise"),
        description=f"A request may have {limits.rows:,} rows and {limits.body_bytes:,} bytes.",
        redoc_url=None,
        exception_handlers={ElsewiseError: _unusable, RequestValidationError: _invalid},
    )
    app.add_middleware(Gate, limits=limits)
    # The gate checks the token. This only tells the schema's readers about it.
    guarded = [Depends(HTTPBearer(auto_error=False))] if limits.token else []

    async def answer(work: Callable[[], str]) -> Response:
        return Response(await asyncio.wrap_future(worker.submit(work)), media_type="application/json")

    @cache
    def fitted(max_depth: int) -> RuleSet:
        if isinstance(explainer, TableExplainer):
            return explainer.rules(max_depth, threshold)
        return explainer.rules(max_depth=max_depth)

    @app.get("/health")
    async def health() -> dict[str, Literal["ok"]]:
        """Whether the server is up. It needs no token."""
        return {"status": "ok"}

    @app.get("/rules", dependencies=guarded)
    async def rules(max_depth: Annotated[int, Query(ge=1, le=_DEEPEST)] = 3) -> Response:
        """The rules and their evidence. They are fitted at the first request, and then kept."""
        return await answer(lambda: fitted(max_depth).to_json())

    route = (
        rows_route(explainer, threshold, limits.rows, answer)
        if isinstance(explainer, TableExplainer)
        else image_route(explainer, threshold, answer)
    )
    app.post("/explain", dependencies=guarded)(route)
    return app


async def _unusable(request: Request, error: ElsewiseError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 422)


async def _invalid(request: Request, error: RequestValidationError) -> JSONResponse:
    first = error.errors()[0]
    return JSONResponse({"detail": f"{'.'.join(map(str, first['loc']))}: {first['msg']}."}, 422)
