"""A table file as frames with the names and types that the model and the reference data expect."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from elsewise import progress
from elsewise.arrays import Ints
from elsewise.errors import ElsewiseError, suggest
from elsewise.files import numbers
from elsewise.files.cells import CellError, ColumnType, about, as_text, typed
from elsewise.files.formats import blocks_of
from elsewise.files.grid import Expected, renaming
from elsewise.files.specimens import specimens

_log = logging.getLogger(__name__)

_UNKNOWN = ColumnType(pd.Series(dtype=object))
# A column with more values than this holds names or free text, where a new value is no surprise.
_MOST_LISTED = 50


class TableFile:
    """Rows come indexed by their place among the rows, from 0, and read the same however they are taken.

    With `expected` columns, all others stay as written, as the `verbatim` ones always do.
    """

    def __init__(
        self,
        path: Path,
        expected: Expected,
        *,
        verbatim: Collection[str] = (),
        encoding: str | None = None,
        decimal: str | None = None,
        sheet: str | None = None,
    ) -> None:
        self.path, self._verbatim, self._decimal = path, verbatim, decimal
        self._types = {name: _UNKNOWN if v is None else ColumnType(v) for name, v in expected.items()}
        self._blocks = blocks_of(path, expected, encoding, sheet)
        self.written_as: dict[Any, Any] = {}
        """The file's own spelling of each column that it spells differently, once rows have been read."""

    def __len__(self) -> int:
        return self._survey[0]

    def whole(self) -> pd.DataFrame:
        return self._typed(_stacked(block for _, block in self._placed()))

    def sample(self, most: int, choose: Callable[[int], Ints]) -> pd.DataFrame:
        """All rows or, of more than `most`, those at the places chosen. The rest is never held."""
        start = []
        for at, block in self._placed():
            start.append(block)
            if at + len(block) > most:
                break
        else:
            return self._typed(_stacked(start))
        start.clear()
        kept = choose(len(self))
        chosen = (block[np.isin(range(at, at + len(block)), kept)] for at, block in self._placed())
        return self._as_in_whole(_stacked(chosen)).set_axis(kept)

    def parts(self, size: int) -> Iterator[pd.DataFrame]:
        """Frames of exactly `size` rows, and then one with the rest."""
        rest: list[pd.DataFrame] = []
        for at, block in self._placed():
            rows = _stacked([*rest, self._as_in_whole(block).set_axis(range(at, at + len(block)))])
            full = len(rows) - len(rows) % size
            yield from (rows.iloc[start : start + size] for start in range(0, full, size))
            rest = [rows.iloc[full:]] if full < len(rows) else []
        yield from rest

    def specimens(self) -> pd.DataFrame:
        """A few rows that show every way in which the cells are written."""
        return self._typed(self._survey[1])

    def require(self, table: pd.DataFrame, needed_by: str, *names: Any) -> None:
        """Refuse rows of this file that lack one of the columns."""
        for name in names:
            if name is not None and name not in table:
                nearest = suggest(name, [column for column in table if column not in names] or list(table))
                raise ElsewiseError(f"{self.path} has no column {name!r}, which {needed_by}. {nearest}")

    @cached_property
    def _survey(self) -> tuple[int, pd.DataFrame]:
        seen: list[pd.DataFrame] = []
        for at, block in self._placed():
            count, seen = at + len(block), [specimens(_stacked([*seen, block]))]
        return count, seen[0]

    def _placed(self) -> Iterator[tuple[int, pd.DataFrame]]:
        at, blocks = 0, self._blocks.read()
        if (first := next(blocks, None)) is None or first.empty:
            raise ElsewiseError(f"{self.path} has no rows. Give a table with a header and at least one row.")
        for block in chain([first], blocks):
            progress.checkpoint()
            yield at, block
            at += len(block)

    def _as_in_whole(self, rows: pd.DataFrame) -> pd.DataFrame:
        shown = self._survey[1]
        return self._typed(_stacked([shown, rows[~rows.index.isin(shown.index)]]), rows.index)

    def _typed(self, cells: pd.DataFrame, lines: pd.Index | None = None) -> pd.DataFrame:
        names = renaming(cells.columns, [*self._types, *self._verbatim])
        self.written_as = {new: old for old, new in names.items()}
        columns = dict(cells.rename(columns=names).items())
        types = self._types or {name: _UNKNOWN for name in columns if name not in self._verbatim}
        written = (columns[name] for name in types if name in columns and types[name].kind != "text")
        texts = (column[column.map(type).eq(str)] for column in written)
        decimal = numbers.DecimalClues(self._decimal, self._blocks.delimiter, texts)
        try:
            frame = pd.DataFrame({n: self._column(c, types.get(n), decimal) for n, c in columns.items()})
        except CellError as error:
            raise ElsewiseError(f"{self.path}, line {error.line}: {error}") from error
        return (frame if lines is None else frame.loc[lines]).reset_index(drop=True)

    def _column(
        self, cells: pd.Series, expected: ColumnType | None, decimal: numbers.DecimalClues
    ) -> pd.Series:
        if expected is None:
            return cells.infer_objects() if self._blocks.declares_types else as_text(cells)
        if self._blocks.declares_types and expected.kind is None and "mixed" not in infer_dtype(cells):
            return cells.infer_objects()
        values = typed(cells, expected, decimal)
        listed = expected.kind == "text" and 1 < len(expected.values) <= _MOST_LISTED
        new = values[~values.isin(expected.values)].dropna() if listed and not expected.date_formats else ()
        if isinstance(new, pd.Series) and len(new):
            remark = about(new, "is a category not seen before. It is taken as it is.")
            _log.warning(f"{self.path}, line {new.index[0]}: {remark}")
        return values


def read_manifest(path: Path, encoding: str | None = None, sheet: str | None = None) -> pd.DataFrame:
    """A table that describes images. Text is trimmed but otherwise as written, and an empty cell is None."""
    table = TableFile(path, {"path": pd.Series([""])}, encoding=encoding, sheet=sheet).whole()
    table = table.map(lambda cell: (cell.strip() or None) if isinstance(cell, str) else cell)
    table.attrs["root"] = path.parent
    return table


def _stacked(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """One frame. A column of categories stays one, even if a later frame has more of them."""
    frames = list(frames)
    whole = pd.concat(frames)
    for name, column in frames[0].select_dtypes("category").items():
        categories = dict.fromkeys(chain.from_iterable(frame[name].cat.categories for frame in frames))
        whole[name] = pd.Categorical(whole[name], list(categories), column.cat.ordered)
    return whole
