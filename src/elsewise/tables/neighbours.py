"""Gower distances to a sample of the reference rows."""

from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from elsewise.arrays import Floats, Ints
from elsewise.tables.features import Category, Number

_NEIGHBOURS = 5
_CROWD, _PROBES = 2_000, 400


class Neighbours:
    def __init__(self, features: tuple[Number | Category, ...], sample: Floats) -> None:
        self.sample = sample
        counted = np.array([not feature.locked for feature in features])
        numeric = np.array([isinstance(feature, Number) for feature in features])
        self._numbers, self._others = np.flatnonzero(counted & numeric), np.flatnonzero(counted & ~numeric)
        self._scale = np.array([getattr(features[f], "scale", 1) for f in self._numbers])
        self._low = np.array([getattr(features[f], "rungs", [0])[0] for f in self._numbers])

    def nearest(self, rows: Floats, among: Ints, weight: Floats, count: int) -> Ints:
        """For each row, the nearest of those sample rows. Each feature's difference counts `weight` times."""
        distances = self._distances(rows, self.sample[among], weight)
        return among[np.argsort(distances, axis=1, kind="stable")[:, :count]]

    def typicality(self, rows: Floats) -> Floats:
        """The share of real rows that lie at least as far from their neighbours."""
        real = self._real_remoteness
        return 1 - np.searchsorted(real, self._remoteness(rows, skip=0) - 1e-12) / len(real)

    @cached_property
    def _real_remoteness(self) -> Floats:
        # The nearest row to a row of the sample is itself.
        return np.sort(self._remoteness(self.sample[:_PROBES], skip=int(len(self.sample) > 1)))

    def _remoteness(self, rows: Floats, skip: int) -> Floats:
        distances = self._distances(rows, self.sample[:_CROWD], np.ones(rows.shape[1]))
        count = min(_NEIGHBOURS + skip, distances.shape[1])
        nearest = np.sort(np.partition(distances, count - 1, axis=1)[:, :count], axis=1)
        return np.asarray(nearest[:, skip:].mean(axis=1))

    def _distances(self, rows: Floats, others: Floats, weight: Floats) -> Floats:
        scaled = [self._scaled(part) * weight[self._numbers] for part in (rows, others)]
        distances: Floats = cdist(*scaled, "cityblock")
        if len(self._others):
            shares = weight[self._others]
            distances += shares.sum() * cdist(
                rows[:, self._others], others[:, self._others], "hamming", w=shares
            )
        return distances

    def _scaled(self, rows: Floats) -> Floats:
        # A value without a position stands half a range below all others.
        scaled = (rows[:, self._numbers] - self._low) / self._scale
        return np.where(np.isfinite(scaled), np.clip(scaled, -1, 2), -0.5)
