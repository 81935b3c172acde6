"""Gower distances to a sample of the reference rows, as sums over the features."""

from functools import cached_property
from typing import Any

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.tables.data.features import Category, Number

_NEIGHBOURS = 5
_CROWD, _PROBES = 2_000, 400
# This share of real rows counts as usual.
_USUAL = 0.85
_BLOCK = 64
# Distances are summed in single precision, so those that differ by less than this share are equal.
_TIE = 2e-6


class Neighbours:
    def __init__(self, features: tuple[Number | Category, ...], sample: Floats) -> None:
        self.sample = sample
        numbers = {p: f for p, f in enumerate(features) if isinstance(f, Number) and not f.locked}
        self._numbers = np.array(list(numbers), int)
        others = {p: f for p, f in enumerate(features) if isinstance(f, Category) and not f.locked}
        self._others = np.array(list(others), int)
        self._code_type = np.min_scalar_type(max((len(f.categories) for f in others.values()), default=0))
        self._scale = np.array([feature.scale for feature in numbers.values()])
        self._low = np.array([feature.quantiles[0] for feature in numbers.values()])
        self._scaled, self._codes = self._prepared(sample)

    def nearest(self, rows: Floats, among: Ints, fixed: Bools, count: int) -> Ints:
        """For each row, the nearest of those sample rows. The `fixed` features count three times."""
        distances = self._distances(rows, among) + 2 * self._distances(rows, among, fixed)
        nearest = np.zeros((len(rows), min(count, len(among))), int)
        for place in nearest.T:
            place[:] = distances.argmin(axis=1)
            distances[np.arange(len(rows)), place] = np.inf
        return among[nearest]

    def typicality(self, rows: Floats) -> Floats:
        """The share of real rows that lie at least as far from their neighbours."""
        real = self._real_remoteness
        return 1 - np.searchsorted(real, self._remoteness(rows) * (1 - _TIE)) / len(real)

    def excess(self, rows: Floats) -> Floats:
        """How much further from its neighbours each row lies than usual rows do."""
        real = self._real_remoteness
        return np.asarray(np.maximum(self._remoteness(rows) - real[int(_USUAL * len(real))], 0))

    @cached_property
    def _real_remoteness(self) -> Floats:
        # The nearest row to a row of the sample is itself.
        return np.sort(self._remoteness(self.sample[:_PROBES], skip=1))

    def _remoteness(self, rows: Floats, skip: int = 0) -> Floats:
        count, nearest = min(_NEIGHBOURS + skip, len(self.sample)), np.zeros(len(rows))
        for start in range(0, len(rows), _BLOCK):
            distances = self._distances(rows[start : start + _BLOCK], slice(_CROWD))
            distances.partition(count - 1, axis=1)
            nearest[start : start + _BLOCK] = np.sort(distances[:, :count], axis=1)[:, skip:].mean(axis=1)
        return nearest

    def _distances(self, rows: Floats, among: Any, counted: Bools | None = None) -> Floats:
        scaled, codes = self._prepared(rows)
        numbers, others = (
            slice(None) if counted is None else counted[f] for f in (self._numbers, self._others)
        )
        distances = np.zeros((len(rows), len(self.sample[among])), np.float32)
        for ours, theirs in zip(scaled[numbers], self._scaled[numbers][:, among], strict=True):
            apart = ours[:, None] - theirs
            distances += np.abs(apart, out=apart)
        distances += _mismatches(codes[others], self._codes[others][:, among])
        return distances

    def _prepared(self, rows: Floats) -> tuple[Any, Any]:
        """Scaled numbers and codes of categories, by feature. A value without a position stands apart."""
        scaled, codes = (rows[:, self._numbers] - self._low) / self._scale, rows[:, self._others]
        scaled = np.where(np.isfinite(scaled), np.clip(scaled, -1, 2), -0.5)
        codes = np.where(np.isfinite(codes), codes + 1, 0)
        return scaled.T.astype(np.float32, order="C"), codes.T.astype(self._code_type, order="C")


def _mismatches(rows: Any, others: Any) -> Any:
    """The narrower the integers, the more of them the processor compares and counts at once."""
    counts = np.zeros((rows.shape[1], others.shape[1]), np.min_scalar_type(len(rows)))
    for ours, theirs in zip(rows, others, strict=True):
        counts += (ours[:, None] != theirs).view(np.uint8)
    return counts
