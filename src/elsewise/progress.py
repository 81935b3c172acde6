"""Long steps announce themselves here. Nothing is shown unless a caller asks with `shown_by`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeAlias

Advance: TypeAlias = Callable[[int], None]
Display: TypeAlias = Callable[[str, int], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)
_watcher: ContextVar[Callable[[], None] | None] = ContextVar("watcher", default=None)


def step(title: str, total: int) -> AbstractContextManager[Advance]:
    """Open a step of `total` units. Call the value with the number of units just finished."""
    display = _display.get()
    return display(title, total) if display else nullcontext(lambda units: None)


@contextmanager
def shown_by(display: Display | None) -> Iterator[None]:
    """Send every step opened in this block to `display`, or nowhere."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


def checkpoint() -> None:
    """Called before each call of a model and in long loops, where work can safely be paused or given up."""
    if watcher := _watcher.get():
        watcher()


@contextmanager
def watched_by(watcher: Callable[[], None]) -> Iterator[None]:
    """Call `watcher` at every checkpoint in this block. It stops the work by raising a `BaseException`."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
