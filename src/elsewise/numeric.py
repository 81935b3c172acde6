"""Arithmetic that several parts share."""

from typing import Any

import numpy as np

from elsewise.arrays import Floats

# A float holds about this many digits, so no rounder number is looked for beyond them.
_DIGITS = 17


def log_odds(probability: Floats, smoothing: float) -> Floats:
    """`smoothing` is added to both sides, so that 0 and 1 stay finite."""
    probability = np.minimum(np.maximum(probability, 0), 1)
    return np.asarray(np.log((probability + smoothing) / (1 - probability + smoothing)))


def mean_interval(values: Floats, level: float = 0.95) -> tuple[float, float]:
    """Student's interval for the mean of two or more values."""
    from scipy.special import stdtrit

    half = stdtrit(len(values) - 1, (1 + level) / 2) * values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean() - half), float(values.mean() + half)


def as_printed(short: Any) -> Floats:
    """Numbers as a person reads them: a float32 0.1 becomes 0.1, not 0.10000000149."""
    distinct, inverse = np.unique(short, return_inverse=True)
    return np.asarray(distinct.astype(str).astype(float)[inverse])


def roundest(low: Any, high: Any) -> Floats:
    """For each pair, the number with the fewest digits in `low <= x < high`; of several, the most central."""
    low, high = np.broadcast_arrays(np.asarray(low, float), np.asarray(high, float))
    found = np.where((low <= 0) & (high > 0), 0.0, np.nan)
    middle = low / 2 + high / 2
    with np.errstate(all="ignore"):
        coarsest = np.ceil(np.log10(np.maximum(np.abs(low), np.abs(high))))
        for finer in range(1, _DIGITS + 1):
            if not np.isnan(found[low < high]).any():
                break
            for factor in (10, 5):
                below = np.floor(middle / (factor * 10 ** (coarsest - finer)))
                near = _shifted(factor * np.stack([below, below + 1]), coarsest - finer)
                off = np.where((low <= near) & (near < high), np.abs(near - middle), np.inf)
                nearest = np.where(off[0] <= off[1], near[0], near[1])
                found = np.where(np.isnan(found) & np.isfinite(off.min(axis=0)), nearest, found)
    return np.where(np.isnan(found), low, found)


def rounded_to(values: Any, step: Floats, rounding: Any = np.rint) -> Floats:
    """Each value as a multiple of its step, which is a power of ten."""
    exponent = np.rint(np.log10(step))
    return _shifted(rounding(_shifted(values, -exponent).round(6)), exponent)


def _shifted(whole: Floats, exponent: Floats) -> Floats:
    """Dividing whole numbers gives the float that the printed decimal stands for."""
    power = 10 ** np.abs(exponent)
    return np.asarray(np.where(exponent < 0, whole / power, whole * power))
