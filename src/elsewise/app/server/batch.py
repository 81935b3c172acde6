"""The rows of one request, answered a few at a time. A bad row fails alone."""

from collections.abc import Callable
from typing import Any, TypeAlias

import pandas as pd
from fastapi import HTTPException
from pydantic import BaseModel, Field

from elsewise.app.server.records import Records
from elsewise.app.server.scheduler import Scheduler
from elsewise.tables.models.calls import Outage

Cell: TypeAlias = str | bool | int | float | None
Target: TypeAlias = Cell | tuple[float | None, float | None]
_BAD_ROW = (ValueError, TypeError, OverflowError)
# The rows in a first chunk, whose time shows how many the next can hold.
FIRST_SEARCHED, _FIRST_SCORED = 2, 100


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
