"""Each feature in the reference data, summed up for drawing."""

from dataclasses import replace

import numpy as np

from elsewise.arrays import Floats
from elsewise.results.explanations import Distribution
from elsewise.tables.data.features import Category, Number

_BARS = 24
# With most values in this share of the range, even bars would put a row and its answer in one spot.
_CROWDED = 0.2


def distribution(feature: Number | Category, positions: Floats) -> Distribution:
    if isinstance(feature, Category):
        shares = feature.counts[feature.offered] / feature.counts.sum()
        return Distribution(tuple(shares.tolist()), categories=tuple(map(feature.value, feature.offered)))
    low, step = float(feature.quantiles[0]), float(feature.coarsest or feature.step)
    span = min(float(feature.quantiles[-1]) - low, feature.scale)
    steps = span / step + 1
    logarithmic = bool(steps > 200 and np.median(feature.quantiles) - low < _CROWDED * span)
    # Bars of whole steps, or some would hold one value more than their neighbours.
    if logarithmic:
        ticks = np.unique(np.ceil([0, *np.geomspace(max(steps / 1e4, 1), steps, _BARS)]))
    else:
        ticks = np.ceil(steps / _BARS) * np.arange(np.ceil(steps / np.ceil(steps / _BARS)) + 1)
    edges = low + step * (ticks - 0.5)
    counts, _ = np.histogram(positions[np.isfinite(positions)], edges)
    bare = replace(feature.style, terms=(), unit="{}")
    ends = bare.say(low), bare.say(low + span)
    return Distribution(tuple((counts / len(positions)).tolist()), tuple(edges.tolist()), ends, logarithmic)
