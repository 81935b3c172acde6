"""Results go to stdout. Progress and remarks go to stderr."""

import logging
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from io import TextIOWrapper
from time import monotonic
from typing import TYPE_CHECKING

from elsewise.progress import Advance, shown_by

if TYPE_CHECKING:
    from rich.progress import Progress

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SECONDS_BETWEEN_LINES = 10


def show(result: object) -> None:
    """Print a result."""
    sys.stdout.write(f"{_harmless(result)}\n")
    sys.stdout.flush()


def remark(text: object) -> None:
    """Print something that is no part of the result."""
    sys.stderr.write(f"{_harmless(text)}\n")


def remark_pace(count: int, noun: str, seconds: float) -> None:
    done = f"Explained {count:,} {noun}{'s' * (count != 1)} in {seconds:.1f} s"
    remark(f"{done}." if count == 1 else f"{done}, {1000 * seconds / count:,.1f} ms each.")


def _harmless(text: object) -> str:
    """A value in the data must not be able to steer the terminal. The escapes are valid in JSON too."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", str(text))


@contextmanager
def reporting() -> Iterator[None]:
    """Show the library's steps, warnings and log messages for the length of a command."""
    # The data may hold any letter, and the locale's encoding may not.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    once = cache(remark)
    logger, handler = logging.getLogger("elsewise"), _Remarks(once)
    logger.addHandler(handler)
    try:
        with shown_by(_step), warnings.catch_warnings():
            warnings.showwarning = lambda message, *where: once(f"Warning: {message}")
            # A model that was fitted on an array gets the file's columns in order, as it should.
            warnings.filterwarnings("ignore", "X has feature names")
            yield
    finally:
        logger.removeHandler(handler)


class _Remarks(logging.Handler):
    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__()
        self._say = say

    def emit(self, record: logging.LogRecord) -> None:
        self._say(record.getMessage())


@contextmanager
def _step(title: str, total: int) -> Iterator[Advance]:
    """A bar on a terminal, and an occasional line in a log."""
    if not sys.stderr.isatty():
        yield _lines(title, total)
        return
    bars = _bars()
    outermost = not bars.tasks
    task = bars.add_task(title, total=total)
    bars.start()
    try:
        yield lambda units: bars.advance(task, units)
        bars.update(task, completed=total)
    finally:
        if outermost:
            bars.stop()
        bars.remove_task(task)


@cache
def _bars() -> "Progress":
    # Imported here, since it would add a fifth to the time that `--help` takes.
    from rich import console, progress

    return progress.Progress(
        progress.SpinnerColumn(finished_text="✓"),
        progress.TextColumn("{task.description:<28}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(compact=True, elapsed_when_finished=True),
        console=console.Console(stderr=True),
        redirect_stdout=False,
    )


def _lines(title: str, total: int) -> Advance:
    remark(f"{title} ...")
    started = spoke = monotonic()
    done = 0

    def advance(units: int) -> None:
        nonlocal done, spoke
        done += units
        if 0 < done < total and monotonic() - spoke >= _SECONDS_BETWEEN_LINES:
            spoke = monotonic()
            remark(f"{title}: {done / total:.0%}, about {(spoke - started) * (total / done - 1):.0f} s left")

    return advance
