"""Candidates as tables. Unchanged cells are taken from the rows themselves, bit for bit."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from elsewise.arrays import Bools, Floats, Ints
from elsewise.columns import as_floats, is_integer
from elsewise.frames import Container
from elsewise.search.candidates import Candidates
from elsewise.tables.data.derived import Derived
from elsewise.tables.data.features import MISSING, Category, Feature, Number, plain, typed
from elsewise.tables.data.schema import Schema, same_dtype, with_categories


class Decoder:
    def __init__(self, schema: Schema, derived: tuple[Derived, ...], rows: pd.DataFrame) -> None:
        self._schema, self._features, self._derived, self._rows = schema, schema.searched, derived, rows
        self._own = cache(lambda name: plain(rows[name]))
        self._pools: dict[Feature, dict[Hashable, Any]] = {}

    @cached_property
    def dtypes(self) -> dict[Hashable, Any]:
        return dict(zip(self._rows.columns.tolist(), self._rows.dtypes.tolist(), strict=True))

    def frame(self, candidates: Candidates) -> tuple[pd.DataFrame, Bools]:
        """The table, and for each candidate whether its derived columns stay within their data's range."""
        frame = self._by_column(candidates) if self._matrix is None else self._as_matrix(candidates)
        sound = np.ones(len(candidates), bool)
        for derived in self._derived:
            sound &= self._recompute(frame, derived, candidates.owner)
        return frame, sound

    def changes(self, candidates: Candidates) -> pd.DataFrame:
        """Only those columns of the table that any candidate may have changed."""
        changed = self._changed(candidates)
        if not self._derived:
            return self._framed(changed)
        return self.frame(candidates)[0][[*changed, *(derived.column for derived in self._derived)]]

    @cached_property
    def _matrix(self) -> tuple[np.ndarray, Ints] | None:
        """Rows that are numbers of one type, and each gene's column. As one array they are far faster."""
        dtype, *others = set(self.dtypes.values())
        if others or not (isinstance(dtype, np.dtype) and dtype.kind in "fiu"):
            return None
        if any(type(feature) is not Number for feature in self._features):
            return None
        return self._rows.to_numpy(), self._rows.columns.get_indexer([f.name for f in self._features])

    def _as_matrix(self, candidates: Candidates) -> pd.DataFrame:
        assert self._matrix
        (rows, places), cells = self._matrix, candidates.cells
        values = rows.take(candidates.owner, axis=0)
        values[cells.candidate, places[cells.feature]] = np.where(cells.value == MISSING, np.nan, cells.value)
        return pd.DataFrame(values, columns=self._rows.columns, copy=False)

    def _by_column(self, candidates: Candidates) -> pd.DataFrame:
        changed, owner = self._changed(candidates), candidates.owner
        return self._framed(
            {name: changed[name] if name in changed else self._own(name).take(owner) for name in self.dtypes}
        )

    def _changed(self, candidates: Candidates) -> dict[Hashable, Any]:
        cells, columns = candidates.cells, {}
        order = np.argsort(cells.feature.astype(np.int16), kind="stable")
        features, starts = np.unique(cells.feature[order], return_index=True)
        for feature, chosen in zip(features, np.split(order, starts[1:]), strict=False):
            pools, places = self._pooled(self._features[feature], cells.value[chosen])
            for name, pool in pools.items():
                columns[name] = self._taken(pool, candidates.owner, cells.candidate[chosen], places)
        return columns

    def _pooled(self, feature: Feature, positions: Floats) -> tuple[dict[Hashable, Any], Ints]:
        """For each column the rows' values followed by new ones, and each position's place among the new."""
        if not isinstance(feature, Category):
            return self._pool(feature.arrays(positions, self.dtypes)), np.arange(len(positions))
        count, gone = len(feature.categories), positions == MISSING
        if gone.any():
            everything = np.append(np.arange(count), MISSING)
            places = np.where(gone, count, positions).astype(int)
            return self._pool(feature.arrays(everything, self.dtypes)), places
        if feature not in self._pools:
            self._pools[feature] = self._pool(self._schema.every_category(feature, self.dtypes))
        return self._pools[feature], positions.astype(int)

    def _pool(self, new: dict[Hashable, Any]) -> dict[Hashable, Any]:
        return {name: _joined(self._own(name), values) for name, values in new.items()}

    def _taken(self, pool: Any, owner: Ints, changed: Ints, places: Ints) -> Any:
        index = owner.copy()
        index[changed] = len(self._rows) + places
        return pool.take(index)

    def _framed(self, columns: dict[Hashable, Any]) -> pd.DataFrame:
        # pandas would turn a bare array of objects into text or dates.
        wrapped = {
            name: pd.Series(a, dtype=object, copy=False) if a.dtype == object else a
            for name, a in columns.items()
        }
        return pd.DataFrame(wrapped, copy=False)

    def _recompute(self, frame: pd.DataFrame, derived: Derived, owner: Ints) -> Bools:
        """Set the column where its inputs moved it. Elsewhere the row's own value stays."""
        before, after = derived.values(self._rows).take(owner).reset_index(drop=True), derived.values(frame)
        moved = ((before != after) & ~(before.isna() & after.isna())).to_numpy()
        sound = np.ones(len(frame), bool)
        if derived.span:
            values = as_floats(after)
            sound = ~moved | ((values >= derived.span[0]) & (values <= derived.span[1]))
        changed = np.flatnonzero(moved & sound)
        dtype = self.dtypes[derived.column]
        new = after.iloc[changed]
        new = new.round() if is_integer(dtype) else new
        pool = _joined(self._own(derived.column), typed(new.tolist(), dtype))
        frame[derived.column] = pd.Series(
            self._taken(pool, owner, changed, np.arange(len(changed))), dtype=dtype
        )
        return sound


@dataclass(frozen=True, eq=False)
class Matched:
    """A user's rows as they were `given`, and as a `table` in the model's columns and types."""

    given: pd.DataFrame
    kind: Container
    names: list[Hashable]
    """The user's, for the model's columns."""
    table: pd.DataFrame

    def with_changes(self, changes: pd.DataFrame) -> Any:
        """The rows in the form in which they came, with those columns of the table replaced."""
        rows, name_of = self.given.copy(), dict(zip(self.table.columns, self.names, strict=True))
        for column, new in changes.items():
            name = name_of[column]
            rows[name] = _in_dtype_of(rows[name], self.table[column], new.set_axis(rows.index))
        return self.kind.restore(rows)


def _in_dtype_of(column: pd.Series, old: pd.Series, new: pd.Series) -> pd.Series:
    if same_dtype(column.dtype, new.dtype):
        return new
    if isinstance(column.dtype, pd.CategoricalDtype):
        return with_categories(new, column.dtype)
    if column.dtype == object:
        same = (old.astype(object) == new.astype(object)) | (old.isna() & new.isna())
        return column.where(same, new.astype(object))
    # A column with nothing in it has an accidental dtype, which may not hold the answer.
    return new if column.isna().all() else new.astype(column.dtype)


def _joined(own: Any, new: Any) -> Any:
    return (
        np.concatenate([own, new]) if isinstance(own, np.ndarray) else type(own)._concat_same_type([own, new])
    )
