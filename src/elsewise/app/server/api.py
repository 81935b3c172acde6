"""The routes that every explainer has."""

from concurrent.futures import Executor
from importlib.metadata import version
from typing import Literal

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer

from elsewise.app.commands.session import Explainer
from elsewise.app.server.docs import add_docs
from elsewise.app.server.gate import Gate, Limits
from elsewise.app.server.rows import table_routes
from elsewise.app.server.scheduler import Scheduler
from elsewise.app.server.surveys import Surveys, survey_routes
from elsewise.app.server.workbench.page import add_page
from elsewise.app.server.workbench.rows import row_routes
from elsewise.errors import ElsewiseError
from elsewise.tables.explainer import TableExplainer
from elsewise.tables.models.calls import Outage


def create_app(
    explainer: Explainer, worker: Executor, limits: Limits, threshold: float | None = None, swap: bool = False
) -> FastAPI:
    """The `worker` makes every call of the model.

    For images, a `threshold` replaces the explainer's cut-off, and `swap` lets requests ask for that.
    """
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

    @app.get("/health")
    async def health() -> dict[str, Literal["ok"]]:
        """Whether the server is up. It needs no token."""
        return {"status": "ok"}

    surveys = Surveys(explainer, scheduler)
    if isinstance(explainer, TableExplainer):
        routers = [table_routes(explainer, scheduler, limits.rows), row_routes(explainer, scheduler, limits)]
    else:
        # These need torch.
        from elsewise.app.server.images import ServedImages, image_routes
        from elsewise.app.server.workbench.images import picture_routes

        served = ServedImages(explainer, threshold, swap)
        routers = [image_routes(served, scheduler), picture_routes(served, scheduler, limits, surveys)]
    for router in (*routers, survey_routes(surveys, scheduler)):
        app.include_router(router, dependencies=guarded)
    add_page(app)
    add_docs(app)
    return app


async def _unusable(request: Request, error: ElsewiseError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 503 if isinstance(error, Outage) else 422)


async def _invalid(request: Request, error: RequestValidationError) -> JSONResponse:
    first = error.errors()[0]
    return JSONResponse({"detail": f"{'.'.join(map(str, first['loc']))}: {first['msg']}."}, 422)
