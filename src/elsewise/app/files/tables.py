"""A table file as a frame with the names and types that the model and the reference data expect."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from elsewise.app.files.cells import Spelling, decimal_mark, typed
from elsewise.app.files.sheets import plain_name, read_delimited, read_text, read_workbook
from elsewise.app.options import FileOptions
from elsewise.errors import ElsewiseError, listed

DELIMITED = (".csv", ".tsv", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
JSON_LINES = (".jsonl", ".ndjson")
SUFFIXES = (*DELIMITED, *WORKBOOKS, *JSON_LINES, ".parquet")

# The columns to look for, each with values that it is known to take, if any are known.
Expected: TypeAlias = Mapping[Any, pd.Series | None]


def read_table(path: Path, expected: Expected, options: FileOptions) -> pd.DataFrame:
    """Read a table. With `expected` columns, all others stay as written, as the label and ID always do."""
    verbatim = [name for name in (options.label, options.id) if name]
    frame, usual, is_text = _read(path, expected, options)
    if frame.empty:
        raise ElsewiseError(f"{path} has no rows. Give a table with a header and at least one row.")
    renaming = _renaming(frame.columns, [*expected, *verbatim])
    frame = frame.rename(columns=renaming)
    frame.attrs["written_as"] = {new: old for old, new in renaming.items()}
    wanted = [name for name in frame if (name in expected if expected else name not in verbatim)]
    texts = {name: frame[name] for name in wanted} if is_text else _mistyped(frame[wanted], expected)
    spelling = Spelling(str(path), options.decimal or decimal_mark(texts.values()), usual)
    for name, column in texts.items():
        frame[name] = typed(column, expected.get(name), spelling)
    return frame.reset_index(drop=True)


def _read(path: Path, expected: Expected, options: FileOptions) -> tuple[pd.DataFrame, str | None, bool]:
    """The frame by line, the decimal mark that is usual in such a file, and whether all cells are text."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise ElsewiseError(
            f"{path} {'is not a file' if path.exists() else 'does not exist'}. Name a table file."
        )
    if suffix in DELIMITED:
        sheet = read_delimited(path, expected, options.encoding)
        return sheet.cells, None if sheet.delimiter == ";" else ".", True
    if suffix in WORKBOOKS:
        return read_workbook(path, expected).cells, ".", True
    if suffix in JSON_LINES:
        return _json_lines(path, expected, options), ".", False
    if suffix == ".parquet":
        return _parquet(path), ".", False
    raise ElsewiseError(f"{path} is not a table that elsewise reads. Use one of {listed(SUFFIXES, 12)}.")


def _json_lines(path: Path, expected: Expected, options: FileOptions) -> pd.DataFrame:
    records = {}
    for line, text in enumerate(read_text(path, options.encoding).split("\n"), start=1):
        try:
            if text.strip():
                record = json.loads(text)
                names = {} if record.keys() >= expected.keys() else _renaming(record, expected)
                records[line] = {names.get(key, key): value for key, value in record.items()}
        except (ValueError, AttributeError) as error:
            raise ElsewiseError(
                f"{path}, line {line} is not a JSON object. Write one object on each line."
            ) from error
    return pd.DataFrame(list(records.values()), index=list(records))


def _parquet(path: Path) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(path)
    except (pa.ArrowException, OSError) as error:
        raise ElsewiseError(f"{path} is not a Parquet file, or is cut short. Export it again.") from error
    frame = frame.reset_index(drop=not all(frame.index.names))
    return frame.set_axis(range(1, len(frame) + 1))


def _renaming(found: Collection[Any], wanted: Collection[Any]) -> dict[Any, Any]:
    """The expected name for each column that only spells it differently."""
    spare = {plain_name(name): name for name in found if name not in wanted}
    return {
        spare[plain_name(name)]: name for name in wanted if name not in found and plain_name(name) in spare
    }


def _mistyped(frame: pd.DataFrame, expected: Expected) -> dict[Any, pd.Series]:
    """As text, the columns of a typed file that hold text, or that ought to."""

    def needs_reading(name: Any) -> bool:
        known, kind = expected.get(name), infer_dtype(frame[name])
        if known is None:
            return kind in ("mixed", "mixed-integer")
        return kind in ("string", "mixed", "mixed-integer") or (
            kind != "categorical" and infer_dtype(known) == "string"
        )

    return {
        name: frame[name].convert_dtypes().astype("string").astype(object)
        for name in frame
        if needs_reading(name)
    }
