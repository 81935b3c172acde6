"""Each feature in the reference data, summed up for drawing."""

from dataclasses import replace

import numpy as np

from elsewise.arrays import Floats
from elsewise.results.explanations import Distribution
from elsewise.tables.data.features import Category, Number

_BARS = 24
# With most values in this share of the range, even bars would put a row and its answer in one spot.
_CROWDED = 0.2
_DECADES = 5


def distribution(feature: Number | Category, positions: Floats) -> Distribution:
    if isinstance(feature, Category):
        shares = feature.counts[feature.offered] / feature.counts.sum()
        return Distribution(tuple(shares.tolist()), categories=tuple(map(feature.value, feature.offered)))
    step, values = float(feature.coarsest or feature.step), positions[np.isfinite(positions)]
    low, high = _window(feature)
    steps = (high - low) / step + 1
    logarithmic = bool(
        steps > 200 and low >= 0 and np.median(feature.quantiles) - low < _CROWDED * (high - low)
    )
    if logarithmic:
        # Zero has no place on such an axis. It lies beyond the left end, as do the very smallest values.
        smallest = feature.quantiles[feature.quantiles > 0][0]
        low = float(max(smallest, 10 ** np.ceil(np.log10(high) - _DECADES)))
        edges = np.geomspace(low, high, _BARS + 1)
        # A value fills its whole step, or the narrow bars between 1 and 2 would be empty.
        values = values + float(feature.step) * np.resize(np.linspace(-0.45, 0.45, 10), len(values))
    else:
        # Bars of whole steps, or some would hold one value more than their neighbours.
        edges = low + step * (np.append(np.arange(0, steps, np.ceil(steps / _BARS)), steps) - 0.5)
    counts, _ = np.histogram(values, edges)
    bare = replace(feature.style, terms=(), unit="{}")
    ends = bare.say(low), bare.say(high)
    drawn = tuple((counts / len(positions)).tolist())
    return Distribution(drawn, tuple(edges.tolist()), ends, logarithmic, codes=feature.special)


def _window(feature: Number) -> tuple[float, float]:
    """The lowest and highest value, less stray extremes on either side."""
    values = feature.quantiles
    ends = np.searchsorted(values, values + feature.scale * (1 + 1e-9), "right") - 1
    first = int((ends - np.arange(len(values))).argmax())
    return float(values[first]), float(min(values[-1], values[first] + feature.scale))
