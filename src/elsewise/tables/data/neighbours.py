"""Gower distances to a sample of the reference rows, as sums over the features."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from elsewise.arrays import Bools, Floats, Ints
from elsewise.tables.data.features import Category, Number

_NEIGHBOURS = 5
_CROWD, _PROBES = 2_000, 400
# This share of real rows counts as usual.
_USUAL = 0.85
_BLOCK = 64


class Neighbours:
    def __init__(self, features: tuple[Number | Category, ...], sample: Floats) -> None:
        self.sample = sample
        numbers = {p: f for p, f in enumerate(features) if isinstance(f, Number) and not f.locked}
        self._numbers = np.array(list(numbers), int)
        self._others = np.flatnonzero([isinstance(f, Category) and not f.locked for f in features])
        self._scale = np.array([feature.scale for feature in numbers.values()])
        self._low = np.array([feature.quantiles[0] for feature in numbers.values()])
        self._scaled, self._codes = self._prepared(sample)

    def nearest(self, rows: Floats, among: Ints, fixed: Bools, count: int) -> Ints:
        """For each row, the nearest of those sample rows. The `fixed` features count three times."""
        distances = self._distances(rows, among) + 2 * self._distances(rows, among, fixed)
        return among[np.argsort(distances, axis=1, kind="stable")[:, :count]]

    def typicality(self, rows: Floats) -> Floats:
        """The share of real rows that lie at least as far from their neighbours."""
        real = self._real_remoteness
        return 1 - np.searchsorted(real, self._remoteness(rows) - 1e-12) / len(real)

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
        distances: Floats = cdist(scaled[:, numbers], self._scaled[among][:, numbers], "cityblock")
        # Counting on small integers is ten times as fast as SciPy's Hamming distance.
        mismatches = np.zeros(distances.shape, np.int16)
        for ours, theirs in zip(codes[others], self._codes[others][:, among], strict=True):
            mismatches += ours[:, None] != theirs
        return distances + mismatches

    def _prepared(self, rows: Floats) -> tuple[Floats, Ints]:
        """Scaled numbers, and a row of codes for each category. A value without a position stands apart."""
        scaled, codes = (rows[:, self._numbers] - self._low) / self._scale, rows[:, self._others].T
        small = np.where(np.isfinite(codes), codes, -1).astype(int).astype(np.int16, order="C")
        return np.where(np.isfinite(scaled), np.clip(scaled, -1, 2), -0.5), small
