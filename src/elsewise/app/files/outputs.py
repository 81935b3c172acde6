"""Results as files: whole or not at all, and never over an input."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from elsewise import store
from elsewise.errors import ElsewiseError, listed

# A plain signed number is left alone, since a spreadsheet can only read it as that number.
_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)(\s*[=+\-@]|[\t\r])")

ColumnTypes: TypeAlias = Mapping[str, pa.DataType]


def check_destinations(
    outputs: Sequence[Path], suffixes: Sequence[str], inputs: Iterable[Path | str | None], folder: Path | None
) -> None:
    """Refuse before the work starts what could not, or must not, be written after it."""
    sources = [Path(source) for source in inputs if source and Path(source).exists()]
    if folder:
        if folder.exists() and any(folder.samefile(source) for source in sources):
            raise ElsewiseError(
                f"--save {folder} is one of the inputs, and would be lost. Name another folder."
            )
        store.check_replaceable(folder)
    for path in outputs:
        if folder and inside(path, folder):
            raise ElsewiseError(
                f"--out {path} lies in the --save folder, which holds only the explainer. Move it."
            )
        if path.suffix.lower() not in suffixes:
            raise ElsewiseError(f"--out {path} has no known ending. End it in one of {listed(suffixes)}.")
        home = next(parent for parent in path.absolute().parents if parent.exists())
        if not (home.is_dir() and os.access(home, os.W_OK)):
            raise ElsewiseError(f"--out {path} cannot be written in {home}. Choose another place.")
        if path.exists() and any(path.samefile(source) for source in sources):
            raise ElsewiseError(f"--out {path} is one of the inputs, and would be lost. Name another file.")
        if path.exists() and any(inside(path, source) for source in sources):
            raise ElsewiseError(f"--out {path} would replace a file in an input folder. Name another file.")


def inside(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def write(path: Path, frame: Callable[[], pd.DataFrame], **texts: Callable[[], str]) -> None:
    """Write the format that the path's ending names: the frame, or one of `texts`."""
    store.write_file(path, formatted(path.suffix.lower().removeprefix("."), frame, **texts))


def formatted(ending: str, frame: Callable[[], pd.DataFrame], **texts: Callable[[], str]) -> str | bytes:
    if ending == "csv":
        return _csv(frame())
    return parquet(_arrow(frame())) if ending == "parquet" else texts[ending]()


def _csv(frame: pd.DataFrame) -> str:
    inert = frame.astype(dict.fromkeys(frame.select_dtypes("category"), object)).rename(columns=_inert)
    for name in inert.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]):
        inert[name] = pd.Series([_inert(cell) for cell in inert[name]], inert.index, dtype=object)
    # With these line ends, a carriage return inside a cell is quoted too, and cannot start a new row.
    return str(inert.to_csv(index=False, lineterminator="\r\n"))


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def column_types(frame: pd.DataFrame) -> ColumnTypes:
    """Types that depend as little as can be on which values the frame happens to hold."""
    return {field.name: _steady(field.type) for field in _arrow(frame).schema}


def as_part(frame: pd.DataFrame, types: ColumnTypes) -> pa.Table:
    """One of many files that are read as one table, so a column must have the same type in all of them."""
    table = _arrow(frame)
    fields = [field.with_type(types.get(field.name, _steady(field.type))) for field in table.schema]
    return table.cast(pa.schema(fields, table.schema.metadata))


def _steady(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _steady(kind.value_type)
    if pa.types.is_decimal(kind):
        return pa.decimal128(38, kind.scale)
    return pa.string() if pa.types.is_null(kind) or pa.types.is_large_string(kind) else kind


def _arrow(frame: pd.DataFrame) -> pa.Table:
    mixed = [name for name in frame if infer_dtype(frame[name]) in ("mixed", "mixed-integer")]
    frame = frame.astype(dict.fromkeys(mixed, "string")).rename(columns=str)
    return pa.Table.from_pandas(frame, preserve_index=False)


def parquet(table: pa.Table) -> bytes:
    import pyarrow.parquet as pq

    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, write_page_checksum=True)
    return bytes(sink.getvalue())
