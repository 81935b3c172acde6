"""Pairs of categories that the data rules out, such as a husband who never married."""

from typing import Any

import numpy as np
from scipy import sparse

from elsewise.arrays import Bools, Floats, Ints
from elsewise.search.candidates import Candidates, Cells
from elsewise.tables.data.features import Category, Number, keyed, places_in

# A pair is ruled out when chance alone would have shown it, and it has at most this share of that count.
# The share is not zero because real data has typing errors.
_EXPECTED, _TRACE = 3.0, 0.01
_MOST_CATEGORIES = 4_000


class Pairs:
    def __init__(self, features: tuple[Number | Category, ...], positions: Floats) -> None:
        self._features = np.flatnonzero([_is_categorical(feature) for feature in features])
        most = _MOST_CATEGORIES // max(len(self._features), 1)
        self._keys = keyed(
            [_commonest(positions[:, f], most) if f in self._features else None for f in range(len(features))]
        )
        self._ruled_out = self._rare_pairs(self._codes(self._features, positions[:, self._features]))
        # Most features take part in no such pair, and need not be looked at again.
        self._features = np.unique(self._keys.real[self._ruled_out[:-1].any(axis=1)]).astype(int)
        self._place = np.full(len(features), -1)
        self._place[self._features] = np.arange(len(self._features))

    def broken(self, own: Floats, candidates: Candidates) -> Bools:
        """Whether each candidate makes such a pair. One that the row has by itself does not count."""
        cells, codes = self._changed(own, candidates)
        clash = self._clashes(self._codes(cells.feature, cells.value), codes[cells.candidate])
        return np.bincount(cells.candidate[clash], minlength=len(candidates)) > 0

    def companions(self, own: Floats, candidates: Candidates) -> Cells:
        """The changes that cannot be undone without making such a pair with another change."""
        cells, codes = self._changed(own, candidates)
        cells = cells[np.bincount(cells.candidate, minlength=1)[cells.candidate] > 1]
        changed = ~np.isnan(candidates[cells.candidate].genes[:, self._features])
        before = self._codes(cells.feature, own[candidates.owner[cells.candidate], cells.feature])
        return cells[self._clashes(before, np.where(changed, codes[cells.candidate], -1))]

    def _changed(self, own: Floats, candidates: Candidates) -> tuple[Cells, Ints]:
        cells = candidates.cells[self._place[candidates.cells.feature] >= 0]
        codes = self._codes(self._features, own[:, self._features])[candidates.owner]
        codes[cells.candidate, self._place[cells.feature]] = self._codes(cells.feature, cells.value)
        return cells, codes

    def _clashes(self, code: Ints, others: Ints) -> Bools:
        return np.asarray(self._ruled_out[code[:, None], others].any(axis=1))

    def _codes(self, feature: Ints, value: Floats) -> Ints:
        """Each value's row in the table of pairs. Unknown values share the last, which rules nothing out."""
        return places_in(self._keys, feature, value)

    def _rare_pairs(self, codes: Ints) -> Bools:
        row, column = np.nonzero(codes >= 0)
        shape = len(codes), len(self._keys) + 1
        flags = sparse.csr_array((np.ones(len(row), np.float32), (row, codes[row, column])), shape)
        seen = (flags.T @ flags).toarray()
        expected = np.outer(seen.diagonal(), seen.diagonal()) / len(codes)
        feature = np.append(self._keys.real, -1)
        return np.asarray(
            (expected >= _EXPECTED) & (seen <= _TRACE * expected) & (feature != feature[:, None])
        )


def _is_categorical(feature: Number | Category) -> bool:
    return not feature.locked and (isinstance(feature, Category) or len(feature.quantiles) == 2)


def _commonest(positions: Floats, most: int) -> Any:
    values, counts = np.unique(positions[np.isfinite(positions)], return_counts=True)
    return values[np.argsort(-counts, kind="stable")[:most]]
