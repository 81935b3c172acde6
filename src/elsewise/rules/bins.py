"""Every column cut into bins, so that one histogram scores every possible split of a set of rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from elsewise import progress
from elsewise.arrays import Bools, Floats, Ints
from elsewise.numeric import as_printed, roundest
from elsewise.results.conditions import Column, Condition, Label, Measurement

# Thresholds are moved off the grid afterwards, so more bins only cost time.
_MOST_CUTS, _MOST_CATEGORIES = 64, 48
# A rare class often lies in a tail, so these quantiles are cut at too.
_TAILS = (0.002, 0.005, 0.01, 0.02, 0.98, 0.99, 0.995, 0.998)
# With fewer distinct values per row than this, ties would use up the quantiles.
_TIED = 0.8
# In units of plainness: a bare number where a word would do, and each further category in a list.
_OFF_LANDMARK = 0.25
_PER_CATEGORY = 0.03


@dataclass(frozen=True)
class BinnedColumn:
    """One column's bins. Bin 0 holds missing values; for categories, the last holds all unlisted ones."""

    measurement: Measurement
    codes: Ints
    cuts: tuple[float, ...] = ()
    categories: tuple[Label, ...] = ()

    @staticmethod
    def of(measurement: Measurement, column: Column, rows: Ints) -> "BinnedColumn":
        """Bins for a whole column, laid out by `rows` alone so that held-out rows have no say."""
        if measurement.categories is None:
            free = [] if measurement.only_landmarks else _cuts(column[rows])
            if measurement.codes and measurement.amounts:
                free += [*measurement.codes, measurement.amounts[1]]
            cuts = sorted({*free, *(float(mark.value) for mark in measurement.landmarks)})
            codes = np.where(np.isnan(column), 0, 1 + np.searchsorted(np.array(cuts, column.dtype), column))
            return BinnedColumn(measurement, codes.astype(np.int16), cuts=tuple(cuts))
        listed = measurement.categories
        if not measurement.ordered:
            common = set(pd.Series(column[rows], dtype=object).value_counts().index[:_MOST_CATEGORIES])
            listed = tuple(category for category in listed if category in common)
        found = pd.Index(listed, dtype=object).get_indexer(pd.Index(column, dtype=object))
        codes = np.where(pd.isna(column), 0, 1 + np.where(found < 0, len(listed), found))
        return BinnedColumn(measurement, codes.astype(np.int32), categories=listed)

    @property
    def size(self) -> int:
        return len(self.cuts or self.categories) + 2

    @property
    def is_set(self) -> bool:
        return self.measurement.categories is not None and not self.measurement.ordered

    @cached_property
    def has_missing(self) -> bool:
        return bool((self.codes == 0).any())

    def orders(self) -> list[Ints]:
        """The bins in order, with missing values lowest and, if there are any, also highest."""
        rising = np.arange(self.size)
        return [rising, np.roll(rising, -1)] if self.has_missing else [rising]

    def complexity(self, order: Ints) -> Floats:
        """How hard to read the split after each bin is."""
        marks = [mark.value for mark in self.measurement.landmarks]
        bare = [False, *(bool(marks) and cut not in marks for cut in self.cuts), *[False] * self.size]
        return np.asarray(1 - self.measurement.plainness + _OFF_LANDMARK * np.array(bare)[order])

    def condition(self, left: Ints, present: Ints) -> tuple[Condition, bool]:
        """The test for a split, and whether it is the left bins that pass. `present` bins hold rows."""
        feature, stated = self.measurement.feature, self.has_missing
        if self.measurement.categories is None:
            known = left[left > 0]
            if len(known) in (0, self.size - 1):
                return Condition(feature, values=(), missing=True, states_missing=True), 0 in left
            cut = self.cuts[known.max() - 1]
            return Condition(feature, low=cut, missing=0 not in left, states_missing=stated), False
        right = np.setdiff1d(np.arange(self.size), left)
        if self.is_set:
            left, right = np.intersect1d(left, present), np.intersect1d(right, present)
            # Unlisted categories can only be spoken of as "not ...", so their side is never the listed one.
            lists_left = self.size - 1 in right or (self.size - 1 not in left and len(left) <= len(right))
        else:
            lists_left = False
        side = left if lists_left else right
        values = tuple(self.categories[code - 1] for code in side if 0 < code < self.size - 1)
        return Condition(feature, None, None, values, False, 0 in side, stated), lists_left


@dataclass(frozen=True)
class CandidateSplits:
    """Candidate splits: the one at position i sends `order[start[i] : i + 1]` left."""

    order: Ints
    start: Ints
    left: Floats
    complexity: Floats
    lists_left: Bools
    """The left side is the shorter list of categories, so that the right is worded with "not"."""


class Bins:
    """The bins of all columns, numbered in one run."""

    def __init__(
        self, measurements: Sequence[Measurement], columns: Mapping[str | int, Column], rows: Ints
    ) -> None:
        self.measurements = {each.feature: each for each in measurements}
        self.columns = [BinnedColumn.of(each, columns[each.feature], rows) for each in measurements]
        self.directed = np.array([each.directed for each in measurements])
        self.is_set = np.array([column.is_set for column in self.columns])
        sizes = [column.size for column in self.columns]
        self.offsets = np.cumsum([0, *sizes])
        self.owner = np.repeat(np.arange(len(sizes)), sizes)
        self._codes = np.column_stack([c.codes for c in self.columns]) + self.offsets[:-1].astype(np.int32)
        self._ones = np.ones(self._codes.size)
        runs = [(at, order) for at, c in enumerate(self.columns) if not c.is_set for order in c.orders()]
        self._order = _joined([self.offsets[at] + order for at, order in runs]).astype(int)
        self._start = _starts([len(order) for _, order in runs])
        self._complexity = _joined([self.columns[at].complexity(order) for at, order in runs])
        sets = np.flatnonzero(self.is_set)
        self._set_bins = np.flatnonzero(np.isin(self.owner, sets))
        self._set_start = _starts([sizes[at] for at in sets])
        self._set_end = self._set_start + np.array(sizes)[self.owner[self._set_bins]]
        self._set_complexity = 1 - np.array([m.plainness for m in measurements])[self.owner[self._set_bins]]

    def histogram(self, rows: Ints, stats: Floats) -> Floats:
        """The rows' statistics, summed in each bin: (statistics, bins)."""
        progress.checkpoint()
        codes = self._codes[rows]
        ends = np.arange(0, codes.size + 1, codes.shape[1], dtype=np.int32)
        shape = (len(self.owner), len(rows))
        members = sparse.csc_array((self._ones[: codes.size], codes.ravel(), ends), shape=shape)
        return np.ascontiguousarray((members @ stats[rows]).T)

    def splits(self, histogram: Floats, rankings: Floats) -> CandidateSplits:
        """Every threshold, and for each ranking of the categories every prefix of it."""
        orders, starts, complexities = [self._order], [self._start], [self._complexity]
        lists_left = [np.zeros(len(self._order), bool)]
        for ranking in rankings if len(self._set_bins) else ():
            order = self._set_bins[np.lexsort((ranking, self._set_start))]
            seen = np.concatenate([[0], np.cumsum(histogram[0, order] > 0)])
            on_left, on_right = seen[1:] - seen[self._set_start], seen[self._set_end] - seen[1:]
            lists_left.append(on_left <= on_right)
            starts.append(self._set_start + sum(map(len, orders)))
            orders.append(order)
            complexities.append(self._set_complexity + _PER_CATEGORY * (np.minimum(on_left, on_right) - 1))
        order, start = np.concatenate(orders), np.concatenate(starts)
        running = np.zeros((len(histogram), len(order) + 1))
        np.cumsum(histogram.take(order, axis=1), axis=1, out=running[:, 1:])
        left = running[:, 1:] - running.take(start, axis=1)
        return CandidateSplits(order, start, left, np.concatenate(complexities), np.concatenate(lists_left))

    def categories_of(self, histogram: Floats) -> Floats:
        """The part of a histogram that `splits` needs rankings for."""
        return histogram[:, self._set_bins]

    def condition(self, splits: CandidateSplits, at: int, histogram: Floats) -> tuple[Condition, bool]:
        """The test for one candidate, and whether its left side passes."""
        owner = int(self.owner[splits.order[at]])
        first, end = self.offsets[owner : owner + 2]
        left = splits.order[splits.start[at] : at + 1] - first
        return self.columns[owner].condition(left, np.flatnonzero(histogram[0, first:end] > 0.5))


def _cuts(column: Floats) -> list[float]:
    """Round thresholds spread over a column, both where rows are dense and along its tails."""
    values = np.sort(column[np.isfinite(column)])
    edges = distinct = np.unique(values)
    if len(distinct) > _MOST_CUTS:
        levels = np.linspace(0, 1, _MOST_CUTS // 2)
        edges = np.unique(np.quantile(values, [*levels, *_TAILS], method="lower"))
        if len(distinct) < _TIED * len(values):
            edges = np.union1d(edges, np.quantile(distinct, levels, method="lower"))
    return list(roundest(as_printed(edges[:-1]), as_printed(edges[1:])).tolist())


def _joined(arrays: Sequence[Column]) -> Column:
    return np.concatenate([np.empty(0), *arrays])


def _starts(sizes: Sequence[int]) -> Ints:
    return np.repeat(np.cumsum([0, *sizes])[:-1], sizes)
