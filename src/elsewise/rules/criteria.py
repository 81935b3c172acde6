"""What a tree is fitted to: classes or numbers.

A criterion gives each row a few statistics that add up over a leaf, the first of which counts rows. Arrays of
such sums have the statistics on their first axis.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.special import xlogy

from elsewise.arrays import Floats, Ints

_TINY = 1e-12


@dataclass(frozen=True)
class Misclassification:
    """After the count, a row holds the weight that it gives each class."""

    stats: Floats

    @staticmethod
    def of(positions: Ints, count: int) -> "Misclassification":
        return Misclassification(np.column_stack([np.ones(len(positions)), np.eye(count)[positions]]))

    def loss(self, sums: Floats) -> Floats:
        """The weight that a leaf gets wrong."""
        return np.asarray(sums[1:].sum(axis=0) - sums[1:].max(axis=0))

    def impurity(self, sums: Floats) -> Floats:
        """Entropy, which unlike the loss rewards a split that only pays off further down."""
        weights = np.maximum(sums[1:], 0)
        total = weights.sum(axis=0)
        return np.asarray(xlogy(total, total) - xlogy(weights, weights).sum(axis=0))

    def answer(self, sums: Floats) -> float:
        return int(sums[1:].argmax())

    def row_losses(self, predictions: Floats) -> Floats:
        votes = self.stats[:, 1:]
        return np.asarray(votes.sum(axis=1) - votes[np.arange(len(votes)), predictions.astype(int)])

    def rankings(self, sums: Floats) -> Floats:
        """Orders of the categories among whose prefixes a good set lies. With two classes, the best does."""
        shares = sums[1:] / (sums[1:].sum(axis=0) + _TINY)
        return np.asarray(shares[:1] if len(shares) == 2 else shares)


@dataclass(frozen=True)
class SquaredError:
    """After the count, a row holds its standardised value and the square of that."""

    stats: Floats
    centre: float
    spread: float

    @staticmethod
    def of(values: Floats) -> "SquaredError":
        """Where the model failed, a value is NaN, and its row is never fitted."""
        known = np.isfinite(values)
        centre, spread = float(values[known].mean()), float(values[known].std()) or 1.0
        scaled = np.where(known, (values - centre) / spread, 0)
        return SquaredError(np.column_stack([np.ones(len(values)), scaled, scaled**2]), centre, spread)

    def loss(self, sums: Floats) -> Floats:
        """The squared error around a leaf's mean."""
        return np.asarray(sums[2] - sums[1] ** 2 / np.maximum(sums[0], 1))

    impurity = loss

    def answer(self, sums: Floats) -> float:
        return float(sums[1] / max(sums[0], 1))

    def row_losses(self, predictions: Floats) -> Floats:
        return np.asarray((self.stats[:, 1] - predictions) ** 2)

    def rankings(self, sums: Floats) -> Floats:
        return np.asarray(sums[1:2] / (sums[0] + _TINY))


Criterion: TypeAlias = Misclassification | SquaredError
