"""The routes that every explainer has."""

from concurrent.futures import Executor
from functools import cache
from importlib.metadata import version
from typing import Annotated, Literal

from fastapi import Depends, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.security import HTTPBearer

from elsewise.app.commands.session import Explainer
from elsewise.app.server.docs import add_docs
from elsewise.app.server.gate import Gate, Limits
from elsewise.app.server.images import image_routes
from elsewise.app.server.rows import table_routes
from elsewise.app.server.scheduler import Scheduler
from elsewise.errors import ElsewiseError
from elsewise.results.rules import RuleSet
from elsewise.tables.explainer import TableExplainer
from elsewise.tables.models.calls import Outage

_DEEPEST = 5


def create_app(
    explainer: Explainer, worker: Executor, limits: Limits, threshold: float | None = None
) -> FastAPI:
    """The `worker` makes every call of the model. `threshold` is the cut-off for requests that give none."""
    app = FastAPI(
        title="elsewise",
        version=version("elsewise"),
        description=f"A request may have {limits.rows:,} rows and {limits.body_bytes:,} bytes.",
        docs_url=None,
        redoc_url=None,
        exception_handlers={ElsewiseError: _unusable, RequestValidationError: _invalid},
    )
    app.add_middleware(Gate, limits=limits)
    # The gate checks the token. This only tells the schema's readers about it.
    guarded = [Depends(HTTPBearer(auto_error=False))] if limits.token else []

    scheduler = Scheduler(worker, limits.seconds)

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
        rule_set = await scheduler.run(lambda: fitted(max_depth).to_json(), limited=False)
        return Response(rule_set, media_type="application/json")

    if isinstance(explainer, TableExplainer):
        app.include_router(table_routes(explainer, scheduler, threshold, limits.rows), dependencies=guarded)
    else:
        app.include_router(image_routes(explainer, scheduler, threshold), dependencies=guarded)
    add_docs(app)
    return app


async def _unusable(request: Request, error: ElsewiseError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 503 if isinstance(error, Outage) else 422)


async def _invalid(request: Request, error: RequestValidationError) -> JSONResponse:
    first = error.errors()[0]
    return JSONResponse({"detail": f"{'.'.join(map(str, first['loc']))}: {first['msg']}."}, 422)
