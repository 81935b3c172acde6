"""The routes about the model as a whole: its rules, and its audit on the reference data."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from fastapi.responses import Response

from elsewise.app.commands.session import Explainer
from elsewise.app.server.replies import Format, reply
from elsewise.app.server.scheduler import Scheduler
from elsewise.results.rules import RuleSet
from elsewise.rules.learner import Form
from elsewise.tables.explainer import TableExplainer

_DEEPEST = 5


class Surveys:
    """Each is made at its first request and then kept, so the time limit does not apply."""

    def __init__(self, explainer: Explainer, scheduler: Scheduler) -> None:
        self._explainer, self._scheduler = explainer, scheduler
        self._kept: dict[tuple[Any, ...], Any] = {}

    async def rules(self, **options: Any) -> RuleSet:
        """Under the concepts' present names. An option that is None has the explainer's default."""
        given = {name: value for name, value in options.items() if value is not None}
        rules: RuleSet = await self._made(("rules", *given.items()), partial(self._explainer.rules, **given))
        renamed = {key: name for key, name in self._names().items() if rules.names.get(key, name) != name}
        return rules.rename(renamed)

    async def audit(self) -> Any:
        """A finding's sentence may name a concept, so a new name makes a new audit."""
        explainer: Any = self._explainer
        key = ("audit", *self._names().items())
        self._kept = {each: made for each, made in self._kept.items() if each[0] != "audit" or each == key}
        return await self._made(key, explainer.audit)

    def _names(self) -> dict[str, str]:
        explainer = self._explainer
        return {} if isinstance(explainer, TableExplainer) else {c.id: c.name for c in explainer.concepts}

    async def _made(self, key: tuple[Any, ...], make: Callable[[], Any]) -> Any:
        def once() -> Any:
            # Another request may have made it while this one waited.
            if key not in self._kept:
                self._kept[key] = make()
            return self._kept[key]

        return once() if key in self._kept else await self._scheduler.run_long(once, limited=False)


def survey_routes(surveys: Surveys, scheduler: Scheduler) -> APIRouter:
    router = APIRouter()

    @router.get("/rules")
    async def rules(
        max_depth: Annotated[int | None, Query(ge=1, le=_DEEPEST)] = None,
        form: Form | None = None,
        format: Literal[Format, "sql"] = "json",
    ) -> Response:
        """The rules and their evidence. They are fitted at the first request, and then kept."""
        return await scheduler.run(
            partial(reply, await surveys.rules(max_depth=max_depth, form=form), format)
        )

    @router.get("/audit")
    async def audit(format: Format = "json") -> Response:
        """What is wrong with the model, judged on the reference data. It too is kept."""
        return await scheduler.run(partial(reply, await surveys.audit(), format))

    return router
