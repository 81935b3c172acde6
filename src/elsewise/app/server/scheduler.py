"""Requests take turns on the one thread that calls the model, and none can keep it."""

import asyncio
import math
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from itertools import count
from queue import PriorityQueue
from time import monotonic
from typing import Any, TypeVar

from starlette.exceptions import HTTPException

from elsewise import progress

_Made = TypeVar("_Made")

# About how long a small request may have to wait for a large one.
_SECONDS_A_CHUNK = 0.2
_MOST_GROWTH = 8
# A slow model may take as long for 100 rows as for 2. With this much slack its chunks still grow.
_SLACK = 1.25
# A request that has had its turn lets pass those that arrive within this time, so it is never starved.
_SECONDS_OF_COURTESY = 2.0


class _Stopped(BaseException):
    """No `Exception`, or it would be taken for the model's failure on some row."""


class Scheduler:
    """Work stops at its next checkpoint if its request is cancelled, or has had its `seconds`.

    Work that goes on for long also lets waiting work in at that point, on the same thread.
    """

    def __init__(self, worker: Executor, seconds: float) -> None:
        self._worker, self.seconds = worker, seconds
        self._waiting: PriorityQueue[tuple[float, int, Future[Any], Callable[[], Any]]] = PriorityQueue()
        self._arrivals = count()
        self._interrupting = False

    async def run(self, work: Callable[[], _Made]) -> _Made:
        """The result of work on a case or a few."""
        try:
            return (await self._turn(work, self.seconds, monotonic()))[0]
        except _Stopped:
            raise HTTPException(504, f"The request {self.too_long}.") from None

    async def run_long(self, work: Callable[[], _Made], *, limited: bool = True) -> _Made:
        """The result of work that interrupts no other. What is made once and kept need not be `limited`."""
        try:
            return (await self._turn(work, self.seconds if limited else math.inf, None))[0]
        except _Stopped:
            raise HTTPException(504, f"The request {self.too_long}.") from None

    async def in_chunks(self, work: Callable[[range], list[_Made]], total: int, first: int) -> list[_Made]:
        """What `work` makes of so many items, a few at a time. If time runs out, the list ends early."""
        made: list[_Made] = []
        size, used, aim = first, 0.0, 0.0
        while len(made) < total and used < self.seconds:
            chunk = range(len(made), min(len(made) + size, total))
            due = monotonic() + bool(made) * _SECONDS_OF_COURTESY
            try:
                some, took = await self._turn(partial(work, chunk), self.seconds - used, due)
            except _Stopped:
                break
            aim = aim or max(_SECONDS_A_CHUNK, _SLACK * took)
            made, used, size = (
                made + some,
                used + took,
                math.ceil(size * min(aim / (took or aim), _MOST_GROWTH)),
            )
        return made

    @property
    def too_long(self) -> str:
        return f"took over the limit of {self.seconds:g} s. Ask for less, or raise --max-seconds"

    async def _turn(
        self, work: Callable[[], _Made], seconds: float, due: float | None
    ) -> tuple[_Made, float]:
        """The result and the time that it took. Work that is not `due` waits until the thread is free."""
        abandoned = threading.Event()
        timed = partial(self._timed, work, seconds, abandoned)
        future: Future[tuple[_Made, float]] = Future()
        if due is None:
            future = self._worker.submit(timed)
        else:
            self._waiting.put((due, next(self._arrivals), future, timed))
            self._worker.submit(self._serve_next)
        try:
            return await asyncio.wrap_future(future)
        finally:
            abandoned.set()

    def _timed(
        self, work: Callable[[], _Made], seconds: float, abandoned: threading.Event
    ) -> tuple[_Made, float]:
        used, resumed, thread = 0.0, monotonic(), threading.current_thread()

        def check() -> None:
            nonlocal used, resumed
            stretch = monotonic() - resumed
            if abandoned.is_set() or used + stretch > seconds:
                raise _Stopped
            if stretch > _SECONDS_A_CHUNK and not self._interrupting and threading.current_thread() is thread:
                self._let_others_in()
                used, resumed = used + stretch, monotonic()

        with progress.watched_by(check):
            return work(), used + monotonic() - resumed

    def _let_others_in(self) -> None:
        self._interrupting, until = True, monotonic() + _SECONDS_A_CHUNK
        while not self._waiting.empty() and monotonic() < until:
            self._serve_next()
        self._interrupting = False

    def _serve_next(self) -> None:
        if self._waiting.empty():
            return
        *_, future, work = self._waiting.get()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)
