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

from elsewise.errors import ElsewiseError, listed
from elsewise.files import grid
from elsewise.files.text import TextFile

_DELIMITED = (".csv", ".tsv", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_JSON_LINES = (".jsonl", ".ndjson")
SUFFIXES = (*_DELIMITED, *WORKBOOKS, *_JSON_LINES, ".parquet")
IMAGE_NAME = re.compile(r".*\.(avif|bmp|dcm|dicom|gif|jfif|jp2|jpe?g|p[gp]m|png|tiff?|webp)", re.IGNORECASE)


@dataclass(frozen=True)
class Blocks:
    read: Callable[[], Iterator[pd.DataFrame]]
    """Each call starts again. Rows are indexed by their line in the file."""
    declares_types: bool
    delimiter: str = ","


def blocks_of(path: Path, expected: grid.Expected, encoding: str | None, sheet: str | None) -> Blocks:
    """The `expected` columns help to find the sheet and the header."""
    suffix = path.suffix.lower()
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise ElsewiseError(f"{path} {problem}. Name a table file.")
    if suffix in _DELIMITED:
        file = TextFile(path, encoding)
        delimiter = _delimiter(file)
        lines = partial(_delimited, file, delimiter, _is_padded(file, delimiter, expected))
        return Blocks(partial(grid.blocks, path, lines, expected), False, delimiter)
    if suffix in WORKBOOKS:
        from elsewise.files.workbook import sheet_of

        cells = sheet_of(path, expected, sheet)
        return Blocks(list(grid.blocks(path, lambda: cells, expected)).__iter__, False)
    if suffix in _JSON_LINES:
        return Blocks(partial(_json_lines, TextFile(path, encoding), set(expected)), True)
    if suffix == ".parquet":
        return Blocks(partial(_parquet, path), True)
    raise ElsewiseError(f"{path} is not a table that elsewise reads. Use one of {listed(SUFFIXES, 12)}.")


def _delimiter(file: TextFile) -> str:
    sample = "".join(line.rstrip("\r\n") + "\n" for line in islice(file, 100))
    present = [delimiter for delimiter in ",;\t|" if delimiter in sample]
    if len(present) < 2:
        return "".join(present) or ","
    # Imported only where there is a choice, since that takes as long as explaining a few rows.
    from clevercsv import Detector

    dialect = Detector().detect(sample, delimiters=present)
    return (dialect and dialect.delimiter) or ","


def _is_padded(file: TextFile, delimiter: str, names: Collection[Any]) -> bool:
    """Whether a space belongs to the separator. If not, it is part of the text, as pandas reads it."""
    top = list(islice(grid.filled(_delimited(file, delimiter, False)), grid.HEADER_WITHIN))
    header = top[grid.header_position(top, names)][1] if top else []
    return all(name.startswith(" ") and name not in names for name in header[1:] if name)


def _delimited(file: TextFile, delimiter: str, padded: bool) -> Iterator[grid.Line]:
    reader, start, width = csv.reader(file, delimiter=delimiter, skipinitialspace=padded), 1, 0
    unclosed = "has a quote that is not closed on that line, and would swallow the rows below. Close it."
    try:
        for row in reader:
            if reader.line_num > start and _are_rows(delimiter.join(row), delimiter, width or len(row)):
                raise ElsewiseError(f"{file.path}, line {start} {unclosed}")
            yield start, row
            start, width = reader.line_num + 1, max(width, len(row))
    except csv.Error as error:
        raise ElsewiseError(f"{file.path}, line {start}: {error}. Look for an unclosed quote.") from error


def _are_rows(text: str, delimiter: str, width: int) -> bool:
    """A note may run over several lines, but then most of them do not have a cell for every column."""
    full = [line.count(delimiter) >= width - 1 for line in text.splitlines() if line.strip()]
    return sum(full) > max(1, len(full) / 2)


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
    import pyarrow.parquet as pq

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
