"""An uploaded table, through the command line's reader."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from elsewise.app.commands.queues import RowQueue, Rows
from elsewise.app.options import FileOptions
from elsewise.app.server.uploads import Upload
from elsewise.errors import ElsewiseError

# A browser still filters so many at once. A packed file can hold far more than its size suggests.
MOST_ROWS, _MOST_CELLS = 50_000, 5_000_000
_remarks: ContextVar[list[str] | None] = ContextVar("remarks", default=None)


@dataclass(frozen=True)
class QueueFile:
    cases: Rows
    table: pd.DataFrame
    """All of the file's columns."""
    remarks: list[str]


def read_queue(upload: Upload, reference: pd.DataFrame, options: FileOptions) -> QueueFile:
    with upload.as_file() as path, _collected() as remarks:
        try:
            cases, table = _within_limits(path, reference, options).with_all_columns()
        except ElsewiseError as error:
            raise ElsewiseError(str(error).replace(str(path), upload.name)) from None
    return QueueFile(
        cases, table, [remark.replace(str(path), upload.name) for remark in dict.fromkeys(remarks)]
    )


def _within_limits(path: Path, reference: pd.DataFrame, options: FileOptions) -> RowQueue:
    queue, most = RowQueue(path, reference, options, None), min(MOST_ROWS, _MOST_CELLS // reference.shape[1])
    if len(queue) > most:
        raise ElsewiseError(
            f"{path} has {len(queue):,} rows, and the workbench takes {most:,}. "
            "Split it, or give it to `elsewise explain`."
        )
    return queue


@contextmanager
def _collected() -> Iterator[list[str]]:
    """The reader's remarks quote cells, so they go to whoever sent the file, and not to the log."""
    remarks: list[str] = []
    logging.getLogger("elsewise.files.table").addFilter(_divert)
    token = _remarks.set(remarks)
    try:
        yield remarks
    finally:
        _remarks.reset(token)


def _divert(record: logging.LogRecord) -> bool:
    if (remarks := _remarks.get()) is not None:
        remarks.append(record.getMessage())
    return remarks is None
