"""Thresholds that are short to print."""

from itertools import pairwise
from math import ceil, floor, log10

import numpy as np

from elsewise.arrays import Floats


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits in `low <= x < high`; of several, the most central."""
    if low <= 0 < high:
        return 0.0
    middle = low / 2 + high / 2
    coarsest = ceil(log10(max(abs(low), abs(high))))
    for exponent in range(coarsest, max(coarsest - 17, -300), -1):
        for factor in (10, 5):
            step = factor * 10.0 ** (exponent - 1)
            near = (round(floor(middle / step + shift) * step, 1 - exponent) for shift in (0, 1))
            if inside := [value for value in near if low <= value < high]:
                return min(inside, key=lambda value: abs(value - middle))
    return low


def as_written(values: Floats) -> list[float]:
    """Values as a person reads them: a float32 0.1 is 0.1, not 0.10000000149."""
    return [float(str(value)) for value in values]


def cuts_for(column: Floats, most: int) -> list[float]:
    """Round thresholds spread over a column, both where rows are dense and along its tails."""
    values = np.sort(column[np.isfinite(column)])
    edges = np.unique(values)
    if len(edges) > most:
        levels = np.linspace(0, 1, most // 2)
        tails = [0.002, 0.005, 0.01, 0.02, 0.98, 0.99, 0.995, 0.998]
        by_row = np.quantile(values, [*levels, *tails], method="lower")
        edges = np.union1d(
            by_row, np.quantile(edges, levels, method="lower") if _has_ties(edges, values) else by_row
        )
    written = as_written(edges)
    return [roundest(low, high) for low, high in pairwise(written)]


def _has_ties(distinct: Floats, values: Floats) -> bool:
    return len(distinct) < 0.8 * len(values)
