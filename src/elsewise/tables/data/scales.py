"""How a column of numbers is measured: its typical values, its range and its precision."""

from decimal import Decimal
from typing import Any

import numpy as np

from elsewise.arrays import Floats

SIGNIFICANT = 4
"""The digits of a number in a column that spans orders of magnitude."""
FEW_VALUES = 20
_QUANTILES = 128
# So many powers of ten lie between a column's finest and coarsest step, at most.
_FINEST = 18
_MOST_CODES = 3
# Round advice still has at least so many values to choose from, in the range and in its crowded middle.
_ROUND_STEPS = 20


def quantiles_of(values: Floats, distinct: Floats) -> Floats:
    if len(distinct) <= _QUANTILES:
        return distinct
    shares = np.linspace(0, 1, _QUANTILES // 2)
    return np.unique([np.quantile(among, shares, method="nearest") for among in (values, distinct)])


def scale_of(values: Floats, distinct: Floats) -> float:
    """The range, less any stray extremes: next to one huge value every other move would look free."""
    spare = int(min(max(len(values) // 100, 1), max(len(distinct) // 20, 1), (len(distinct) - 3) // 2))
    if spare < 1:
        return float(distinct[-1] - distinct[0]) or 1.0
    inner = np.maximum(distinct[:-1], distinct[-spare - 1]) - np.minimum(distinct[1:], distinct[spare])
    cliffs = np.flatnonzero(np.diff(distinct) > 5 * inner)
    low = max((cliff + 1 for cliff in cliffs if cliff < spare), default=0)
    high = min((cliff for cliff in cliffs if cliff >= spare), default=-1)
    return float(distinct[high] - distinct[low])


def step_of(distinct: Floats, scale: float) -> Decimal:
    """The column's own precision or, for unrounded numbers, about a thousandth of the scale."""
    for decimals in range(7):
        if (np.round(distinct, decimals) == distinct).all() and np.abs(distinct).max() * 10**decimals < 2**53:
            if decimals > 2 and scale * 10**decimals > 1e7:
                break
            shared = np.gcd.reduce(np.round(distinct * 10**decimals).astype(np.int64))
            return Decimal(int(shared) if len(distinct) > FEW_VALUES else 1).scaleb(-decimals)
    return Decimal(1).scaleb(int(np.floor(np.log10(scale))) - 3)


def are_multiples(values: Floats, step: Decimal) -> bool:
    steps = values / float(step)
    return bool((np.abs(steps - np.rint(steps)) <= 1e-6).all())


def finest_step(values: Floats, step: Decimal) -> Decimal:
    """A step for a column's small values, if a tenth of them would have a single digit at the usual step."""
    sizes = np.abs(values[values != 0])
    if are_multiples(sizes, step) or np.quantile(sizes, 0.1) >= 10 * float(step):
        return step
    return max(Decimal(1).scaleb(int(np.floor(np.log10(sizes.min()))) - 1), step.scaleb(-_FINEST))


def local_step(value: Any, finest: Decimal, coarsest: Decimal) -> Floats:
    with np.errstate(divide="ignore"):
        digits = 10 ** (np.floor(np.log10(np.abs(value))) + 1 - SIGNIFICANT)
    return np.asarray(np.clip(digits, float(finest), float(coarsest)))


def round_steps(quantiles: Floats, scale: float, step: Decimal, *, graded: bool) -> tuple[float, float]:
    """The finest and the coarsest power of ten to round advice to; zeros if the column is as coarse."""
    spread = float(np.subtract(*np.quantile(quantiles, [0.75, 0.25]))) or scale
    finest, coarsest = (10 ** np.floor(np.log10(size / _ROUND_STEPS)) for size in (min(spread, scale), scale))
    own = 10 ** np.floor(np.log10(float(step)))
    return (own if graded else max(finest, own), coarsest) if coarsest > step else (0, 0)


def special_codes(distinct: Floats) -> tuple[float, ...]:
    """A few negative whole numbers that stand apart from a column of counts or amounts, such as -9."""
    codes, rest = distinct[distinct < 0], distinct[distinct >= 0]
    if not 0 < len(codes) <= _MOST_CODES < len(rest) or (codes % 1).any() or codes[-1] == -1:
        return ()
    # -10 and -5 go on from 0, 5 and 10.
    spacing = np.diff(rest).min()
    return () if rest[0] - codes[-1] == spacing else tuple(codes.tolist())


def decimals_of(step: Decimal) -> int:
    return max(-int(step.normalize().as_tuple().exponent), 0)
