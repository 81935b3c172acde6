"""Sort a class's evidence by what it looks like. Each cluster's centre is the prototype of a concept."""

import warnings

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from torch.nn.functional import normalize

from elsewise.images.concepts.components import drawn_cells
from elsewise.images.concepts.projection import extents, with_neighbours

_CELLS_PER_IMAGE, _LEAST_SHARE_OF_PEAK = 4, 0.4
_IMAGES_PER_CONCEPT = 12
"""With fewer, clusters follow single pictures."""
_SPOT = 0.06
"""Evidence that lies in less than this share of an image is one small thing, such as a defect."""
_MOST_ALIKE_SPOTS, _MOST_ALIKE_PARTS = 0.35, 0.6
"""Cosines above which two clusters are one thing. A spot looks different as it moves between cells, so
two kinds of spot must be further apart than two parts of a face."""


def are_spots(evidence: torch.Tensor) -> bool:
    """Whether a class's map, in its images, marks one small thing."""
    return bool(extents(evidence).median() < _SPOT * evidence[0].numel())


def find_prototypes(
    looks: torch.Tensor, evidence: torch.Tensor, most: int, spots: bool, random: np.random.Generator
) -> torch.Tensor:
    """Components x concepts: as many as are distinct, up to `most`.

    `looks` is images x height x width x components, and `evidence` is one class's map in those images.
    """
    shares = (evidence / evidence.amax((1, 2), keepdim=True).clamp(min=1e-30)).flatten(1)
    if spots:
        looks = with_neighbours((looks * evidence[..., None]).movedim(-1, 1)).movedim(1, -1)
    chances = shares.square() * (shares > _LEAST_SHARE_OF_PEAK)
    cells = normalize(drawn_cells(looks, chances, _CELLS_PER_IMAGE, random))
    seed = int(random.integers(2**31))
    for count in range(min(most, len(looks) // _IMAGES_PER_CONCEPT), 1, -1):
        with warnings.catch_warnings():
            # Drawn pictures can have fewer distinct cells than clusters. Those then fail the test below.
            warnings.simplefilter("ignore", ConvergenceWarning)
            clusters = KMeans(count, n_init=3, random_state=seed).fit(cells.numpy())
        centres = normalize(torch.from_numpy(clusters.cluster_centers_))
        if (centres @ centres.T).triu(1).max() < (_MOST_ALIKE_SPOTS if spots else _MOST_ALIKE_PARTS):
            return centres.T
    return normalize(cells.mean(0, keepdim=True)).T
