"""Choosing single maps of a layer, as pruning and the contour method both do."""

import numpy as np

from elsewise.arrays import Floats, Ints


def correlations(values: Floats, targets: Ints) -> Floats:
    """Classes x columns: how each column goes with each class that occurs."""
    members = (targets[:, None] == np.unique(targets)).astype(float)
    left, right = ((table - table.mean(0)) / (table.std(0) + 1e-9) for table in (members, values))
    return np.asarray(left.T @ right / len(values))


def telling_channels(averages: Floats, targets: Ints, count: int) -> list[int]:
    """The classes take turns to pick the map that goes most with them. All-zero maps are never picked."""
    scores = correlations(averages, targets)
    left = np.flatnonzero(averages.any(axis=0)).tolist()
    chosen: list[int] = []
    while left and len(chosen) < count:
        chosen.append(left.pop(int(scores[len(chosen) % len(scores), left].argmax())))
    return chosen
