"""Candidates as tables. Unchanged cells are taken from the rows themselves, bit for bit."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from elsewise.arrays import Bools, Floats, Ints
from elsewise.search.candidates import Candidates
from elsewise.tables.derived import Derived
from elsewise.tables.features import MISSING, Category, Feature, as_floats, numpy_dtype, plain, typed
from elsewise.tables.schema import Schema, same_dtype, with_categories


class Writer:
    def __init__(self, schema: Schema, derived: tuple[Derived, ...], rows: pd.DataFrame) -> None:
        self._features, self._derived, self._rows = schema.searched, derived, rows
        self._dtypes = dict(rows.dtypes)
        self._own = {name: plain(column) for name, column in rows.items()}
        self._pools: dict[Feature, dict[Hashable, Any]] = {}

    def frame(self, candidates: Candidates) -> tuple[pd.DataFrame, Bools]:
        """The table, and for each candidate whether its derived columns stay within their data's range."""
        cells = candidates.cells
        columns: dict[Hashable, Any] = {}
        order = np.argsort(cells.feature.astype(np.int16), kind="stable")
        features, starts = np.unique(cells.feature[order], return_index=True)
        for feature, chosen in zip(features, np.split(order, starts[1:]), strict=False):
            pools, places = self._pooled(self._features[feature], cells.value[chosen])
            columns |= {
                name: self._taken(pool, candidates.owner, cells.candidate[chosen], places)
                for name, pool in pools.items()
            }
        frame = self._framed(
            {
                name: columns[name] if name in columns else own.take(candidates.owner)
                for name, own in self._own.items()
            }
        )
        sound = np.ones(len(candidates), bool)
        for derived in self._derived:
            sound &= self._recompute(frame, derived, candidates.owner)
        return frame, sound

    def _pooled(self, feature: Feature, positions: Floats) -> tuple[dict[Hashable, Any], Ints]:
        """For each column the rows' values followed by new ones, and each position's place among the new."""
        if not isinstance(feature, Category):
            return self._pool(feature.arrays(positions, self._dtypes)), np.arange(len(positions))
        count, gone = len(feature.categories), positions == MISSING
        if gone.any():
            everything = np.append(np.arange(count), MISSING)
            return self._pool(feature.arrays(everything, self._dtypes)), np.where(
                gone, count, positions
            ).astype(int)
        if feature not in self._pools:
            self._pools[feature] = self._pool(feature.arrays(np.arange(count, dtype=float), self._dtypes))
        return self._pools[feature], positions.astype(int)

    def _pool(self, new: dict[Hashable, Any]) -> dict[Hashable, Any]:
        return {name: _joined(self._own[name], values) for name, values in new.items()}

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
        dtype = self._dtypes[derived.column]
        new = after.iloc[changed]
        new = new.round() if getattr(numpy_dtype(dtype), "kind", "") in ("i", "u") else new
        pool = _joined(self._own[derived.column], typed(new.tolist(), dtype))
        frame[derived.column] = pd.Series(
            self._taken(pool, owner, changed, np.arange(len(changed))), dtype=dtype
        )
        return sound


def written_back(
    rows: pd.DataFrame, before: pd.DataFrame, after: pd.DataFrame, names: list[Hashable]
) -> pd.DataFrame:
    """The user's rows with the cells that differ between two tables of the model's columns."""
    rows = rows.copy()
    for name, (_, old), (_, new) in zip(names, before.items(), after.items(), strict=True):
        old = old.reset_index(drop=True)
        if not old.equals(new):
            rows[name] = _in_dtype_of(rows[name], old, new).set_axis(rows.index)
    return rows


def _in_dtype_of(column: pd.Series, old: pd.Series, new: pd.Series) -> pd.Series:
    if same_dtype(column.dtype, new.dtype):
        return new
    if isinstance(column.dtype, pd.CategoricalDtype):
        return with_categories(new, column.dtype)
    if column.dtype == object:
        same = (old.astype(object) == new.astype(object)) | (old.isna() & new.isna())
        return column.reset_index(drop=True).where(same, new.astype(object))
    # A column with nothing in it has an accidental dtype, which may not hold the answer.
    return new if column.isna().all() else new.astype(column.dtype)


def _joined(own: Any, new: Any) -> Any:
    return (
        np.concatenate([own, new]) if isinstance(own, np.ndarray) else type(own)._concat_same_type([own, new])
    )
