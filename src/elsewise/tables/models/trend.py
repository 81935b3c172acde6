"""A model's broad trend: one smooth curve for each feature, fitted to its scores on the reference rows.

It needs no further call of the model. What it leaves unexplained is the model's roughness.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from elsewise.arrays import Bools, Floats, Ints
from elsewise.tables.data.features import Category, Number, key, keyed

# Enough knots for a hump or a plateau, and too few for a spike. Each needs some rows to stand on.
_KNOTS, _ROWS_PER_KNOT = 7, 8
# Rarer categories share one level, and so do all beyond the commonest.
_ROWS_PER_LEVEL, _LEVELS = 3, 100
# Beyond so many coefficients, an iterative solver is faster and far smaller.
_MOST_DENSE = 1_500
# A bend counts like this many rows' errors, and a level's size like this many, in a fit that explains half.
_BEND, _SHRINK = 60, 12
# A jump is a step of the model's own if it is this many times the roughness. It is measured over this
# share of the rows on either side, and kept if the steps together halve what was unexplained.
_CLEAR_JUMP, _WINDOW, _STEP_ROUNDS = 2.5, 0.01, 4
# Half of it must remain over this many times those rows. Otherwise it is the edge of a spike.
_LASTING = 5
_RANK_KNOTS, _CLEAR_CORRELATION = 33, 0.15
# With fewer rows for each feature, the fit would credit features that the model ignores.
_ROWS_PER_FEATURE, _FEWEST_FEATURES = 10, 10
# A single knot where no value lies, which makes a feature's part a constant.
_NO_KNOTS = np.array([-1.0])


@dataclass(frozen=True, eq=False)
class Basis:
    """Straight lines between knots. Each feature also has a level for missing, and one for anything else."""

    knots: tuple[Floats, ...]
    ordered: Bools

    @cached_property
    def _keys(self) -> Any:
        return keyed(list(self.knots))

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum([0, *map(len, self.knots)])

    def __len__(self) -> int:
        return len(self._keys) + 2 * len(self.knots)

    def place(self, feature: Ints, value: Floats) -> tuple[Ints, Ints, Floats]:
        """The two coefficients that each value lies between, and how far it is toward the second."""
        first, last = self._starts[feature], self._starts[feature + 1] - 1
        finite = np.where(np.isfinite(value), value, 0)
        left = np.maximum(np.searchsorted(self._keys, key(feature, finite), "right") - 1, first)
        right = np.minimum(left + 1, last)
        low, high = self._keys.imag[left], self._keys.imag[right]
        placed = np.isfinite(value) & (self.ordered[feature] | (low == value))
        share = np.divide(np.maximum(finite, low) - low, high - low, np.zeros(low.shape), where=high > low)
        apart = len(self._keys) + 2 * feature + np.isinf(value)
        return np.where(placed, left, apart), np.where(placed, right, apart), share * placed

    def design(self, positions: Floats) -> Any:
        count, width = positions.shape
        left, right, share = self.place(np.tile(np.arange(width), count), positions.reshape(-1))
        values, columns = np.column_stack([1 - share, share]).ravel(), np.column_stack([left, right]).ravel()
        return sparse.csr_array((values, columns, 2 * width * np.arange(count + 1)), (count, len(self)))

    def bends(self) -> Any:
        """How far each inner knot lies off the line between its neighbours. A step may bend freely."""
        feature, at = self._keys.real.astype(int), self._keys.imag
        before, after = np.diff(at)[:-1], np.diff(at)[1:]
        smooth = np.minimum(before, after) > 2 * np.spacing(np.abs(at[1:-1]))
        inner = np.flatnonzero((feature[:-2] == feature[2:]) & self.ordered[feature[2:]] & smooth)
        share = before[inner] / (before + after)[inner]
        values = np.column_stack([share - 1, np.ones(len(inner)), -share]).ravel()
        columns = (inner[:, None] + np.arange(3)).ravel()
        return sparse.csr_array((values, columns, 3 * np.arange(len(inner) + 1)), (len(inner), len(self)))


@dataclass(frozen=True, eq=False)
class Trend:
    basis: Basis
    coefficients: Floats
    mean: float
    residuals: Floats
    explained: float
    """The share of the scores' variance."""

    @property
    def roughness(self) -> float:
        return float(self.residuals.std())

    def at(self, feature: Ints, value: Floats) -> Floats:
        """Each feature's own part of the trend."""
        left, right, share = self.basis.place(feature, value)
        return self.coefficients[left] * (1 - share) + self.coefficients[right] * share

    def parts(self, positions: Floats) -> Floats:
        return self.at(np.broadcast_to(np.arange(positions.shape[1]), positions.shape), positions)


@dataclass(frozen=True, eq=False)
class Curves:
    """Several trends on shared knots, so that one look-up serves them all."""

    basis: Basis
    coefficients: Floats
    """Trends x coefficients."""

    @classmethod
    def of(cls, *trends: Trend) -> "Curves":
        """Categories have the first one's levels."""
        first = trends[0].basis
        knots = tuple(
            reduce(np.union1d, (trend.basis.knots[gene] for trend in trends)) if ordered else own
            for gene, (own, ordered) in enumerate(zip(first.knots, first.ordered, strict=True))
        )
        keys, apart = keyed(list(knots)), 2 * len(knots)
        rows = [np.append(t.at(keys.real.astype(int), keys.imag), t.coefficients[-apart:]) for t in trends]
        return cls(Basis(knots, first.ordered), np.array(rows))

    def at(self, feature: Ints, value: Floats) -> Floats:
        """Trends x the shape of the values."""
        left, right, share = self.basis.place(feature, value)
        return (
            self.coefficients.take(left, axis=1) * (1 - share) + self.coefficients.take(right, axis=1) * share
        )


def basis_for(features: Sequence[Number | Category], sample: Floats) -> Basis:
    count = int(np.clip(len(sample) // (_ROWS_PER_KNOT * len(features)), 2, _KNOTS))
    ordered = np.array([feature.kind != "category" for feature in features])
    knots = (
        _knots(column[np.isfinite(column)], count, is_ordered) if _counts(feature) else np.zeros(0)
        for feature, column, is_ordered in zip(features, sample.T, ordered, strict=True)
    )
    return Basis(tuple(each if len(each) else _NO_KNOTS for each in knots), ordered)


def affordable(basis: Basis, sample: Floats, scores: Floats) -> Basis:
    """With few rows for its features, the basis of only those that go most with the score."""
    most = max(len(sample) // _ROWS_PER_FEATURE, _FEWEST_FEATURES)
    if len(basis.knots) <= most:
        return basis
    parts = marginal_trend(basis, sample, scores).parts(sample)
    fit = ((parts - parts.mean(axis=0)).T @ scores) ** 2 / np.maximum(parts.var(axis=0), np.finfo(float).tiny)
    kept = np.argsort(-fit, kind="stable")[:most]
    return Basis(
        tuple(knots if gene in kept else _NO_KNOTS for gene, knots in enumerate(basis.knots)), basis.ordered
    )


def _counts(feature: Number | Category) -> bool:
    return feature.locked in ("", "date")


def _knots(values: Floats, count: int, ordered: bool) -> Floats:
    distinct, counts = np.unique(values, return_counts=True)
    if not ordered:
        commonest = np.argsort(-counts, kind="stable")[:_LEVELS]
        return np.sort(distinct[commonest[counts[commonest] >= _ROWS_PER_LEVEL]])
    if len(distinct) <= count:
        return distinct
    # A value that very many rows have, such as 0, must not take all the knots.
    mass = np.minimum(counts, len(values) / (4 * count)).cumsum()
    return np.unique(distinct[np.searchsorted(mass, np.linspace(0, mass[-1], count))])


def fit_trends(basis: Basis, sample: Floats, targets: Sequence[Floats]) -> list[Trend]:
    """A rough fit is smoothed more. Where the scores are exactly additive, the trend is too."""
    design, bends = basis.design(sample), basis.bends()
    dense = len(basis) <= _MOST_DENSE
    gram, bent = ((matrix.T @ matrix).toarray() if dense else None for matrix in (design, bends))

    def fit(scores: Floats, noise: float) -> Trend:
        centred, bend, shrink = scores - scores.mean(), _BEND * noise, _SHRINK * noise
        if gram is not None and bent is not None:
            solved = np.linalg.solve(gram + bend * bent + shrink * np.eye(len(gram)), design.T @ centred)
        else:
            from scipy.sparse.linalg import lsqr

            stacked = sparse.vstack([design, np.sqrt(bend) * bends])
            solved = lsqr(stacked, np.append(centred, np.zeros(bends.shape[0])), np.sqrt(shrink))[0]
        residuals = centred - design @ solved
        explained = 1 - residuals.var() / centred.var() if centred.any() else 0.0
        return Trend(basis, solved, float(scores.mean()), residuals, float(explained))

    return [fit(scores, max(2 * (1 - fit(scores, 1e-6).explained), 1e-8)) for scores in targets]


def with_steps(trend: Trend, sample: Floats, scores: Floats) -> tuple[Trend, Bools]:
    """The trend with the model's clear steps in it, and which features have any."""
    stepped = trend
    for _ in range(_STEP_ROUNDS):
        basis = stepped.basis
        if not 1e-9 < 1 - stepped.explained < 1 or len(basis) > _MOST_DENSE:
            break
        steps = [
            _step(column, stepped.residuals) if ordered else []
            for column, ordered in zip(sample.T, basis.ordered, strict=True)
        ]
        if not any(steps):
            break
        knots = tuple(np.union1d(old, new) for old, new in zip(basis.knots, steps, strict=True))
        stepped = fit_trends(Basis(knots, basis.ordered), sample, [scores])[0]
    if stepped.residuals.var() > trend.residuals.var() / 2:
        stepped = trend
    return stepped, np.array(
        [len(a) > len(b) for a, b in zip(stepped.basis.knots, trend.basis.knots, strict=True)]
    )


def _step(column: Floats, residuals: Floats) -> list[float]:
    """Two knots around the largest jump, if it is clear. The gap in the data counts as its better side."""
    order = np.argsort(column)[: np.isfinite(column).sum()]
    window = max(int(_WINDOW * len(order)), _ROWS_PER_KNOT)
    values, sums = column[order], np.append(0, residuals[order].cumsum())
    at = np.flatnonzero(np.diff(values) > 0) + 1
    at = at[(at >= window) & (at <= len(order) - window)]

    def rise(rows: int) -> Floats:
        start, end = np.maximum(at - rows, 0), np.minimum(at + rows, len(order))
        return np.asarray((sums[end] - sums[at]) / (end - at) - (sums[at] - sums[start]) / (at - start))

    jumps = rise(window)
    jumps[rise(_LASTING * window) * np.sign(jumps) < np.abs(jumps) / 2] = 0
    if not len(at) or np.abs(jumps).max() < _CLEAR_JUMP * residuals.std():
        return []
    best = np.abs(jumps).argmax()
    worse, better = values[at[best] - 1 : at[best] + 1][:: 1 if jumps[best] > 0 else -1]
    return [worse, np.nextafter(worse, better)]


def marginal_trend(basis: Basis, sample: Floats, scores: Floats) -> Trend:
    """How the score goes with each feature by itself, the others varying as they do in the data."""
    design, centred = basis.design(sample), scores - scores.mean()
    means = (design.T @ centred) / (design.sum(axis=0) + _SHRINK)
    return Trend(basis, means, float(scores.mean()), centred, 0.0)


def rank_curves(sample: Floats) -> Trend:
    """For each feature, the share of the rows below a value, with ties counted by half."""
    knots, ranks = [], []
    for column in np.sort(sample.T):
        known = column[np.isfinite(column)] if np.isfinite(column).any() else np.zeros(1)
        knots.append(np.unique(known[np.linspace(0, len(known) - 1, _RANK_KNOTS).astype(int)]))
        ranks.append(
            sum(known.searchsorted(knots[-1], side) for side in ("left", "right")) / (2 * len(known))
        )
    levels = np.concatenate([*ranks, np.zeros(2 * len(knots))])
    return Trend(Basis(tuple(knots), np.ones(len(knots), bool)), levels, 0.0, np.zeros(0), 0.0)


def rank_lines(trend: Trend, sample: Floats, scores: Floats) -> Trend:
    """For each feature by itself, the least-squares line of the score on its rank.

    A clear line is made steeper, since it leaves no doubt about the way, however steep the curve is. A faint
    one is made flat if the trend ends up the other way: then the feature can be overdone, and has no way.
    """
    curves, known = rank_curves(sample), np.isfinite(sample)
    ranks = (curves.parts(sample) - 0.5) * known
    slopes = ranks.T @ (scores - scores.mean()) / np.maximum((ranks**2).sum(axis=0), 1e-12)
    correlations = np.abs(slopes) * ranks.std(axis=0) / (scores.std() or 1)
    low, high = trend.parts(np.array([knots[[0, -1]] for knots in curves.basis.knots]).T)
    slopes *= np.where(
        correlations > _CLEAR_CORRELATION, correlations / _CLEAR_CORRELATION, slopes * (high - low) > 0
    )
    slopes = np.append(np.repeat(slopes, list(map(len, curves.basis.knots))), np.zeros(2 * len(slopes)))
    return replace(curves, coefficients=curves.coefficients * slopes)
