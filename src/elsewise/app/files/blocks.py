"""A table file of any format as blocks of rows, with its cells as they are stored."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from elsewise.app.files import sheets
from elsewise.app.files.text import TextFile
from elsewise.errors import ElsewiseError, listed
from elsewise.tables.data.schema import with_categories

_DELIMITED = (".csv", ".tsv", ".txt")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_JSON_LINES = (".jsonl", ".ndjson")
SUFFIXES = (*_DELIMITED, *_WORKBOOKS, *_JSON_LINES, ".parquet")


@dataclass(frozen=True)
class Blocks:
    read: Callable[[], Iterator[pd.DataFrame]]
    """Each call starts again. Rows are indexed by their line in the file."""
    all_text: bool
    usual_decimal: str | None = "."


def blocks_of(path: Path, names: Collection[Any], encoding: str | None) -> Blocks:
    """The expected `names` help to find the header."""
    suffix = path.suffix.lower()
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise ElsewiseError(f"{path} {problem}. Name a table file.")
    if suffix in _DELIMITED:
        file = TextFile(path, encoding)
        delimiter = sheets.delimiter_of(file)
        return Blocks(
            partial(sheets.read_delimited, file, delimiter, names), True, None if delimiter == ";" else "."
        )
    if suffix in _WORKBOOKS:
        return Blocks(list(sheets.read_workbook(path, names)).__iter__, True)
    if suffix in _JSON_LINES:
        return Blocks(partial(_json_lines, TextFile(path, encoding), names), False)
    if suffix == ".parquet":
        return Blocks(partial(_parquet, path), False)
    raise ElsewiseError(f"{path} is not a table that elsewise reads. Use one of {listed(SUFFIXES, 12)}.")


def stacked(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """One frame. A column of categories stays one, even if a later frame has more of them."""
    frames = list(frames)
    whole = pd.concat(frames)
    for name in frames[0].select_dtypes("category"):
        if whole[name].dtype != "category":
            whole[name] = with_categories(whole[name], frames[0][name].dtype)
    return whole


def renaming(found: Collection[Any], wanted: Collection[Any]) -> dict[Any, Any]:
    """The expected name for each column that only spells it differently."""
    spare = {sheets.plain_name(name): name for name in found if name not in wanted}
    lacking = {sheets.plain_name(name): name for name in wanted if name not in found}
    return {spare[plain]: name for plain, name in lacking.items() if plain in spare}


def _json_lines(file: TextFile, names: Collection[Any]) -> Iterator[pd.DataFrame]:
    records = _records(file, set(names))
    while block := dict(islice(records, sheets.BLOCK_ROWS)):
        yield pd.DataFrame(list(block.values()), index=list(block), dtype=object)


def _records(file: TextFile, names: set[Any]) -> Iterator[tuple[int, dict[Any, Any]]]:
    for line, text in enumerate(file, start=1):
        if not text.strip():
            continue
        try:
            record = json.loads(text)
            new = {} if record.keys() >= names else renaming(record, names)
        except (ValueError, AttributeError, RecursionError) as error:
            raise ElsewiseError(
                f"{file.path}, line {line} is not a JSON object. Write one object on each line."
            ) from error
        yield line, {new.get(key, key): value for key, value in record.items()}


def _parquet(path: Path) -> Iterator[pd.DataFrame]:
    try:
        with pq.ParquetFile(path, pre_buffer=False) as file:
            start = 0
            for batch in file.iter_batches(sheets.BLOCK_ROWS):
                yield _with_index_columns(batch, start).set_axis(range(start + 1, start + len(batch) + 1))
                start += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise ElsewiseError(f"{path} is not a Parquet file, or is cut short. Export it again.") from error


def _with_index_columns(batch: pa.RecordBatch, start: int) -> pd.DataFrame:
    """A named index becomes a column. If it counts evenly, pandas stored only its start and step."""
    frame = batch.to_pandas()
    for index in (batch.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict):
            counted = range(index["start"], index["stop"], index["step"])[start : start + len(frame)]
            if len(counted) == len(frame):
                frame.index = pd.Index(counted, name=index["name"])
    return frame.reset_index(drop=not all(frame.index.names))
