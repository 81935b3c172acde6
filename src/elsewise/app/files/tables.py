"""A table file as frames with the names and types that the model and the reference data expect."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from elsewise.app.files.blocks import blocks_of, renaming, stacked
from elsewise.app.files.cells import Spelling, decimal_mark, typed
from elsewise.app.files.sheets import BLOCK_ROWS
from elsewise.app.files.specimens import specimens
from elsewise.app.options import FileOptions
from elsewise.errors import ElsewiseError, suggest
from elsewise.tables.fitted import MOST_ROWS, kept_rows

# The columns to look for, each with values that it is known to take, if any are known.
Expected: TypeAlias = Mapping[Any, pd.Series | None]


class TableFile:
    """Rows come indexed by their place among the rows, from 0, and read the same however they are taken.

    With `expected` columns, all others stay as written, as the label and ID always do.
    """

    def __init__(self, path: Path, expected: Expected, options: FileOptions) -> None:
        self.path, self._decimal = path, options.decimal
        self._expected = {name: None if v is None else v.drop_duplicates() for name, v in expected.items()}
        self._verbatim = [name for name in (options.label, options.id) if name]
        self._blocks = blocks_of(path, expected, options.encoding)
        self.written_as: dict[Any, Any] = {}
        """The file's own spelling of each column that it spells differently, once rows have been read."""

    def __len__(self) -> int:
        return self._survey[0]

    def whole(self) -> pd.DataFrame:
        return self._typed(stacked(self._raw()))

    def reference(self, seed: int) -> pd.DataFrame:
        """The rows that an explainer would keep of the whole table, without ever holding the rest."""
        start = list(islice(self._raw(), MOST_ROWS // BLOCK_ROWS + 1))
        if len(start) <= MOST_ROWS // BLOCK_ROWS:
            return self._typed(stacked(start))
        start.clear()
        kept = kept_rows(len(self), seed)
        chosen = (block[np.isin(range(at, at + len(block)), kept)] for at, block in self._placed())
        return self._as_in_whole(stacked(chosen)).set_axis(kept)

    def parts(self, size: int) -> Iterator[pd.DataFrame]:
        """Frames of exactly `size` rows, and then one with the rest."""
        rest: list[pd.DataFrame] = []
        for at, block in self._placed():
            rows = stacked([*rest, self._as_in_whole(block).set_axis(range(at, at + len(block)))])
            full = len(rows) - len(rows) % size
            yield from (rows.iloc[start : start + size] for start in range(0, full, size))
            rest = [rows.iloc[full:]] if full < len(rows) else []
        yield from rest

    def specimens(self) -> pd.DataFrame:
        """A few rows that show every way in which the cells are written."""
        return self._typed(self._survey[1])

    @cached_property
    def _survey(self) -> tuple[int, pd.DataFrame]:
        count = 0
        seen: list[pd.DataFrame] = []
        for block in self._raw():
            count, seen = count + len(block), [specimens(stacked([*seen, block]))]
        return count, seen[0]

    def _raw(self) -> Iterator[pd.DataFrame]:
        blocks = self._blocks.read()
        if (first := next(blocks, None)) is None or first.empty:
            raise ElsewiseError(f"{self.path} has no rows. Give a table with a header and at least one row.")
        return chain([first], blocks)

    def _placed(self) -> Iterator[tuple[int, pd.DataFrame]]:
        at = 0
        for block in self._raw():
            yield at, block
            at += len(block)

    def _as_in_whole(self, rows: pd.DataFrame) -> pd.DataFrame:
        return self._typed(stacked([self._survey[1], rows])).iloc[len(self._survey[1]) :]

    def _typed(self, cells: pd.DataFrame) -> pd.DataFrame:
        expected, all_text = self._expected, self._blocks.all_text
        names = renaming(cells.columns, [*expected, *self._verbatim])
        self.written_as = {new: old for old, new in names.items()}
        frame = (cells if all_text else cells.infer_objects()).rename(columns=names)
        wanted = [name for name in frame if (name in expected if expected else name not in self._verbatim)]
        texts = {name: frame[name] for name in wanted} if all_text else _mistyped(frame[wanted], expected)
        decimal = self._decimal or decimal_mark(texts.values())
        spelling = Spelling(str(self.path), decimal, self._blocks.usual_decimal)
        for name, column in texts.items():
            frame[name] = typed(column, expected.get(name), spelling)
        return frame.reset_index(drop=True)


def require_columns(table: pd.DataFrame, path: Path, needed_by: str, *names: Any) -> None:
    for name in names:
        if name is not None and name not in table:
            spare = [column for column in table if column not in names] or list(table)
            raise ElsewiseError(f"{path} has no column {name!r}, which {needed_by}. {suggest(name, spare)}")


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
