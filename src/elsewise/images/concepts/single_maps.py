"""The contour method's stand-in for concepts: a few of the layer's own maps."""

from dataclasses import replace

import numpy as np
import torch

from elsewise.arrays import Floats, Ints
from elsewise.errors import ElsewiseError
from elsewise.images.concepts.activations import SILENT, Sample
from elsewise.images.concepts.projection import LinearProjection, Rectifier
from elsewise.images.contours import Contours
from elsewise.images.models.channels import correlations, telling_channels

_MOST_MAPS = 16
"""A layer with no more live maps than this was pruned on purpose, so all are kept."""
_MAPS_PER_CLASS = 2


def choose_maps(
    sample: Sample, targets: Ints, count: int | None, options: Contours
) -> tuple[LinearProjection, list[int], Floats]:
    """A projection of the maps that go most with the classes, with their numbers and their importance."""
    averages = sample.through(lambda maps: maps.relu().mean((2, 3))).numpy()
    alive = int(averages.any(axis=0).sum())
    if not alive:
        raise ElsewiseError(*SILENT)
    count = count or (alive if alive <= _MOST_MAPS else _MAPS_PER_CLASS * len(sample.classes))
    strength = correlations(averages, targets).max(0) + 1e-6
    numbers = sorted(telling_channels(averages, targets, count), key=lambda number: -strength[number])
    channels, none = averages.shape[1], torch.zeros(len(numbers))
    unchanged = Rectifier(torch.zeros(channels), torch.ones(channels), signed=False)
    projection = LinearProjection(unchanged, torch.eye(channels)[:, numbers], none, none)
    if options.floor:
        floors = np.percentile(sample.through(projection).numpy(), options.percentile, axis=(0, 2, 3))
        projection = replace(projection, thresholds=torch.tensor(floors, dtype=torch.float32))
    return projection, numbers, strength[numbers] / strength[numbers].sum()
