"""The folder of a large job: Parquet parts, and a record of what they were made from."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from elsewise import store
from elsewise.app.files.outputs import parquet
from elsewise.errors import ElsewiseError

_log = logging.getLogger(__name__)

FORMAT = 2
# Readers of a folder of Parquet files pass over names that begin with an underscore or a point.
RECORD, COMPLETE, _LOCK = "_job.json", "_SUCCESS", ".lock"
_STATUS_NAMES = ("status", "elsewise_status")
# There was no choice of these then.
_TABLE_OPTIONS_OF_FORMAT_1 = {"objective": "cost", "compare": "all", "freeze": [], "notice": False}


class Record(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    format: int = FORMAT
    version: str = "0.1.0.dev0"
    """The release that began the job. Format 1 did not say, and only this release wrote it."""
    digests: dict[str, str]
    options: dict[str, Any]
    scores: list[float]
    """Of some reference cases. Code can load a model from anywhere, so only these show a new one."""

    def difference(self, other: "Record") -> str | None:
        for name in self.digests | other.digests:
            if self.digests.get(name) != other.digests.get(name):
                return f"another {name}"
        for name, value in self.options.items():
            if value != other.options.get(name):
                return f"another --{name.replace('_', '-')}"
        return None if _close(self.scores, other.scores) else "another model"


@contextmanager
def locked(path: Path) -> Iterator["JobFolder"]:
    """The folder, for this job alone. The system lifts the lock however the process ends."""
    from filelock import FileLock, Timeout

    if path.exists() and not (path / RECORD).is_file() and (not path.is_dir() or any(path.glob("[!.]*"))):
        raise ElsewiseError(f"{path} holds other files. Name a new or empty folder for the parts.")
    is_new = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(path / _LOCK, timeout=0).acquire()
    except Timeout:
        raise ElsewiseError(f"Another job is writing to {path}. Wait for it, or name a new folder.") from None
    with held:
        try:
            yield JobFolder(path)
        finally:
            with suppress(OSError):
                (path / _LOCK).unlink()
                if is_new:
                    path.rmdir()


class JobFolder:
    """An empty folder, or that of an earlier job."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.earlier = self._read_record() if (path / RECORD).is_file() else None
        self._unwritten: Record | None = None
        self._schema: pa.Schema | None = None

    def claim(self, record: Record) -> None:
        """Refuse to add to parts that were made from anything else."""
        if self.earlier is None:
            self._unwritten = record.model_copy(update={"version": version("elsewise")})
        elif difference := self.earlier.difference(record):
            raise ElsewiseError(
                f"{self.path} holds a job with {difference}. "
                "To resume it, give what it began with; to start again, name a new folder."
            )
        elif (self.earlier.format, self.earlier.version) != (FORMAT, version("elsewise")):
            _log.warning(f"Another release began this job ({self.earlier.version}). Its parts are kept.")
        for draft in self.path.glob(".part-*.draft"):
            draft.unlink(missing_ok=True)

    def lacking(self, number: int, rows: int) -> Sequence[int]:
        """The places of a part's cases that have no result, or on which the model failed."""
        with suppress(pa.ArrowException, OSError):
            if len(part := pq.read_table(self._part(number), page_checksum_verification=True)) == rows:
                self._schema = part.schema
                return [at for at, status in enumerate(_statuses(part)) if status == "error"]
        (self.path / COMPLETE).unlink(missing_ok=True)
        return range(rows)

    def write_part(self, number: int, rows: int, places: Sequence[int], made: pa.Table) -> None:
        """Write the cases at those `places` of a part of so many `rows`, and keep its others."""
        # The record waits for the first part, so that a command which failed at once can be corrected.
        if self._unwritten is not None:
            store.write_file(self.path / RECORD, self._unwritten.model_dump_json())
            self._unwritten = None
        # The parts are read as one table, so those of a later release get the columns of the earlier ones.
        if self._schema is not None:
            made = made.select(self._schema.names).cast(self._schema)
        if len(places) < rows:
            order = np.arange(rows)
            order[list(places)] = rows + np.arange(len(places))
            made = pa.concat_tables([pq.read_table(self._part(number)), made]).take(order)
        store.write_file(self._part(number), parquet(made))

    def complete(self, parts: int) -> Counter[str]:
        """Mark the job as finished, and count its cases by status."""
        store.write_file(self.path / COMPLETE, "")
        statuses: Counter[str] = Counter()
        for number in range(parts):
            with pq.ParquetFile(self._part(number)) as part:
                statuses.update(_statuses(part.read(_STATUS_NAMES)))
        return statuses

    def _part(self, number: int) -> Path:
        return self.path / f"part-{number:07d}.parquet"

    def _read_record(self) -> Record:
        try:
            record = Record.model_validate_json((self.path / RECORD).read_bytes())
        except ValidationError as error:
            raise ElsewiseError(
                f"{self.path / RECORD} is damaged, so the job cannot resume. Name a new folder."
            ) from error
        if record.format > FORMAT:
            raise ElsewiseError(f"{self.path} holds a job from a later release. Upgrade elsewise.")
        if record.format == 1 and "why" in record.options:
            return record.model_copy(update={"options": record.options | _TABLE_OPTIONS_OF_FORMAT_1})
        return record


def _statuses(part: pa.Table) -> list[str]:
    # The result's column steps aside for a feature of the same name.
    *_, column = (name for name in _STATUS_NAMES if name in part.column_names)
    return list(part[column].to_pylist())


def _close(these: list[float], those: list[float]) -> bool:
    """Equal, but for the way that another machine may round."""
    noise = 1e-6 * np.nanmax(np.abs(these), initial=0)
    return len(these) == len(those) and np.allclose(these, those, rtol=1e-5, atol=noise, equal_nan=True)
