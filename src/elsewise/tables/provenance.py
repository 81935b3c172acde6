"""What a result records so that it can be replayed: which model, which data, and the case's own values."""

import hashlib
import sys
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from elsewise.arrays import Floats
from elsewise.tables.data.features import Feature
from elsewise.tables.data.schema import Schema
from elsewise.tables.fitted import FittedTable

# The probes are the first rows of the scored sample, which is drawn alike under every seed.
_PROBES = 256
# A fingerprint keeps this many digits of the largest score, since the last ones differ between processors.
_DIGITS = 4
_LENGTH = 16


def probe_scores(fitted: FittedTable) -> Floats:
    """Probes x scores, then the position of the model's own decision."""
    outputs = fitted.model.sample_outputs(fitted.model.outcome())[:_PROBES]
    return np.column_stack([outputs.scores, outputs.decisions])


def probes_differ(fitted: FittedTable, earlier: Floats) -> str | None:
    """How the model's scores differ from those that were recorded, if they do by more than rounding."""
    now = probe_scores(fitted)
    if now.shape != earlier.shape:
        return "it gives another number of scores, or fails on other rows"
    tolerance = 2 * fitted.model.noise + _unit(earlier)
    apart = ~np.isclose(now, earlier, rtol=0, atol=tolerance, equal_nan=True)[:, :-1].all(axis=1)
    apart |= (now[:, -1] != earlier[:, -1]) & (not fitted.model.is_random)
    return f"it scores {apart.sum()} of {len(apart)} reference rows differently" if apart.any() else None


def fingerprints(fitted: FittedTable) -> dict[str, str]:
    scores = probe_scores(fitted)
    scores[:, :-1] = (scores[:, :-1] / _unit(scores)).round()
    rows = pd.util.hash_pandas_object(fitted.data.apply(_hashable), index=False).to_numpy()
    return {
        "model": _digest(np.nan_to_num(scores, nan=-(10**_DIGITS) - 1).astype("<i8").tobytes()),
        "data": _digest(repr(list(map(str, fitted.data))).encode() + rows.astype("<u8").tobytes()),
    }


def library_versions(fitted: FittedTable) -> dict[str, str]:
    modules = {name: sys.modules.get(name) for name in fitted.libraries}
    return {
        name: str(module.__version__)
        for name, module in modules.items()
        if module and hasattr(module, "__version__")
    }


def own_values(schema: Schema, rows: pd.DataFrame) -> list[Mapping[Hashable, Any]]:
    """For each row, its cells in the model's columns, less those that would identify someone."""
    shown = [f for f in schema.features if f.locked not in ("identifier", "free text")]
    cells = _Cells(rows.copy(), shown)
    return [_Row(cells, place) for place in range(len(rows))]


class _Cells:
    """Most callers never look, so the cells become Python values only on demand."""

    def __init__(self, rows: pd.DataFrame, features: list[Feature]) -> None:
        self._rows, self._features = rows, features

    @cached_property
    def columns(self) -> dict[Hashable, list[Any]]:
        plain = (Feature(name=name, style=f.style) for f in self._features for name in f.columns)
        return {column.name: column.own_values(self._rows) for column in plain}


class _Row(Mapping[Hashable, Any]):
    def __init__(self, cells: _Cells, place: int) -> None:
        self._cells, self._place = cells, place

    def __getitem__(self, name: Hashable) -> Any:
        return self._cells.columns[name][self._place]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._cells.columns)

    def __len__(self) -> int:
        return len(self._cells.columns)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled case must not take the other rows along."""
        return dict, (list(self.items()),)


def _unit(probes: Floats) -> float:
    largest = np.abs(np.nan_to_num(probes[:, :-1], posinf=0, neginf=0)).max(initial=0) or 1
    return float(10 ** (np.ceil(np.log10(largest) - 1e-3) - _DIGITS))


def _hashable(column: pd.Series) -> pd.Series:
    return column.astype(str) if column.dtype == object or column.dtype.kind in "OV" else column


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_LENGTH]
