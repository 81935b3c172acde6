"""Gower distances to a sample of the reference rows, as sums over the features."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.tables.data.features import Category, Number

_NEIGHBOURS = 5
# A row's so many nearest still hold its neighbours after most changes.
_VICINITY = 48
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
        return 1 - np.searchsorted(real, self.remoteness(rows) * (1 - _TIE)) / len(real)

    @cached_property
    def usual(self) -> float:
        """The remoteness that most real rows stay within."""
        return float(self._real_remoteness[int(_USUAL * len(self._real_remoteness))])

    def remoteness(self, rows: Floats, skip: int = 0) -> Floats:
        """The mean distance to the nearest sample rows."""
        return np.concatenate([np.zeros(0), *(_mean_of_least(block, skip) for block in self._blocks(rows))])

    def remoteness_among(self, rows: Floats, among: Ints) -> Floats:
        """The same with only some sample rows for each, so it is never less."""
        return _mean_of_least(self._distances(rows, among), 0)

    def vicinity(self, rows: Floats) -> Ints:
        """For each row, the sample rows that are nearest."""
        count = min(_VICINITY, len(self.sample))
        return np.concatenate([block.argpartition(count - 1)[:, :count] for block in self._blocks(rows)])

    @cached_property
    def _real_remoteness(self) -> Floats:
        # The nearest row to a row of the sample is itself.
        return np.sort(self.remoteness(self.sample[:_PROBES], skip=1))

    def _blocks(self, rows: Floats) -> Iterator[Floats]:
        return (self._distances(rows[at : at + _BLOCK], slice(_CROWD)) for at in range(0, len(rows), _BLOCK))

    def _distances(self, rows: Floats, among: Any, counted: Bools | None = None) -> Floats:
        scaled, codes = self._prepared(rows)
        numbers, others = (
            slice(None) if counted is None else counted[f] for f in (self._numbers, self._others)
        )
        distances = np.zeros((len(rows), self._scaled[:0, among].shape[-1]), np.float32)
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


class Straying:
    """How much further from the data a changed row lies than it did, and than usual rows do."""

    def __init__(self, neighbours: Neighbours, own: Floats) -> None:
        self._neighbours, self._own = neighbours, own
        self._allowed = np.full(len(own), np.nan)
        self._vicinity = np.zeros((len(own), min(_VICINITY, len(neighbours.sample))), int)

    def __call__(self, owner: Ints, rows: Floats) -> Floats:
        neighbours = self._neighbours
        if len(new := np.unique(owner[np.isnan(self._allowed[owner])])):
            self._vicinity[new] = neighbours.vicinity(self._own[new])
            before = neighbours.remoteness_among(self._own[new], self._vicinity[new])
            self._allowed[new] = np.maximum(before, neighbours.usual)
        # Most are close enough to the neighbours that they had, and need no search for nearer ones.
        remoteness, allowed = neighbours.remoteness_among(rows, self._vicinity[owner]), self._allowed[owner]
        remoteness[remoteness > allowed] = neighbours.remoteness(rows[remoteness > allowed])
        return np.asarray(np.maximum(remoteness - allowed, 0))


def _mean_of_least(distances: Floats, skip: int) -> Floats:
    count = min(_NEIGHBOURS + skip, distances.shape[1])
    distances.partition(count - 1, axis=1)
    return np.asarray(np.sort(distances[:, :count], axis=1)[:, skip:].mean(axis=1), float)


def _mismatches(rows: Any, others: Any) -> Any:
    """The narrower the integers, the more of them the processor compares and counts at once."""
    counts = np.zeros((rows.shape[1], others.shape[-1]), np.min_scalar_type(len(rows)))
    for ours, theirs in zip(rows, others, strict=True):
        counts += (ours[:, None] != theirs).view(np.uint8)
    return counts
