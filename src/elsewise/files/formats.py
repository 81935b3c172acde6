"""A table file of any format as blocks of rows, with its cells as they are stored."""

import csv
import json
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from clevercsv import Detector
from python_calamine import CalamineWorkbook

from elsewise.errors import ElsewiseError, as_bad_input, listed
from elsewise.files import grid
from elsewise.files.text import TextFile

_DELIMITED = (".csv", ".tsv", ".txt")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_JSON_LINES = (".jsonl", ".ndjson")
SUFFIXES = (*_DELIMITED, *_WORKBOOKS, *_JSON_LINES, ".parquet")
IMAGE_NAME = re.compile(r".*\.(avif|bmp|dcm|dicom|gif|jfif|jp2|jpe?g|p[gp]m|png|tiff?|webp)", re.IGNORECASE)


@dataclass(frozen=True)
class Blocks:
    read: Callable[[], Iterator[pd.DataFrame]]
    """Each call starts again. Rows are indexed by their line in the file."""
    declares_types: bool
    delimiter: str = ","


def blocks_of(path: Path, names: Collection[Any], encoding: str | None) -> Blocks:
    """The expected `names` help to find the header."""
    suffix = path.suffix.lower()
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise ElsewiseError(f"{path} {problem}. Name a table file.")
    if suffix in _DELIMITED:
        file = TextFile(path, encoding)
        delimiter = _delimiter(file)
        return Blocks(lambda: grid.blocks(path, _delimited(file, delimiter), names), False, delimiter)
    if suffix in _WORKBOOKS:
        return Blocks(list(grid.blocks(path, _sheet(path, names), names)).__iter__, False)
    if suffix in _JSON_LINES:
        return Blocks(partial(_json_lines, TextFile(path, encoding), set(names)), True)
    if suffix == ".parquet":
        return Blocks(partial(_parquet, path), True)
    raise ElsewiseError(f"{path} is not a table that elsewise reads. Use one of {listed(SUFFIXES, 12)}.")


def _delimiter(file: TextFile) -> str:
    sample = "".join(line.rstrip("\r\n") + "\n" for line in islice(file, 100))
    dialect = Detector().detect(sample, delimiters=[",", ";", "\t", "|"]) if sample.strip() else None
    return (dialect and dialect.delimiter) or ","


def _delimited(file: TextFile, delimiter: str) -> Iterator[grid.Line]:
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
    try:
        yield from ((reader.line_num, row) for row in reader)
    except csv.Error as error:
        raise ElsewiseError(
            f"{file.path}, line {reader.line_num}: {error}. Look for an unclosed quote."
        ) from error


def _sheet(path: Path, names: Collection[Any]) -> list[grid.Line]:
    """The sheet that has most of the expected `names`, or else most rows."""
    with (
        as_bad_input(f"{path} is not a workbook", "Save it again as .xlsx or .csv."),
        CalamineWorkbook.from_path(path) as book,
    ):
        tabs = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
        sheets = [list(grid.filled(enumerate(map(_stored, tab.iter_rows()), 1))) for tab in tabs]
    return max(sheets, key=lambda s: (max(grid.matches(s[: grid.HEADER_WITHIN], names), default=0), len(s)))


def _stored(row: list[Any]) -> list[Any]:
    # A workbook stores 12 as 12.0.
    return [
        int(cell) if isinstance(cell, float) and cell % 1 == 0 and abs(cell) < 2**53 else cell for cell in row
    ]


def _json_lines(file: TextFile, names: set[Any]) -> Iterator[pd.DataFrame]:
    lines = ((line, text) for line, text in enumerate(file, start=1) if text.strip())
    while block := {line: _record(file, line, text, names) for line, text in islice(lines, grid.BLOCK_ROWS)}:
        yield pd.DataFrame(list(block.values()), index=list(block), dtype=object)


def _record(file: TextFile, line: int, text: str, names: set[Any]) -> dict[Any, Any]:
    try:
        record = json.loads(text)
        new = {} if record.keys() >= names else grid.renaming(record, names)
    except (ValueError, AttributeError, RecursionError) as error:
        raise ElsewiseError(
            f"{file.path}, line {line} is not a JSON object. Write one object on each line."
        ) from error
    return {new.get(key, key): value for key, value in record.items()}


def _parquet(path: Path) -> Iterator[pd.DataFrame]:
    try:
        with pq.ParquetFile(path, pre_buffer=False) as file:
            start = 0
            for batch in file.iter_batches(grid.BLOCK_ROWS):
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
