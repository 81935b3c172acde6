"""Concepts as the parts of a non-negative factorisation of a layer's activations."""

import warnings

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

from elsewise.arrays import Floats
from elsewise.errors import ElsewiseError
from elsewise.images.concepts.activations import SILENT, Sample
from elsewise.images.concepts.projection import Projection, Rectifier

_VALUES, _IMAGES, _CELLS_PER_IMAGE, _ITERATIONS = 6_000_000, 800, (4, 24), 80
"""The matrix that is factorised takes about a second. Cells of one image are alike, so it has few of each."""
_RIDGE = 10
"""In variances of a channel. There are often more channels than images."""
_ONE_THING = 0.93
"""Parts whose amounts correlate this well over images are sides of one thing."""


def class_directions(sample: Sample, rectifier: Rectifier, logits: Floats) -> torch.Tensor:
    """Channels x classes: a linear stand-in for the CNN's head, which needs no gradient through it."""
    averages = sample.through(lambda maps: rectifier(maps).mean((1, 2))).double().numpy()
    model = Ridge(alpha=_RIDGE * averages.var(0).mean() + 1e-12).fit(averages, logits)
    return torch.from_numpy(model.coef_.T).float()


def factorise(
    sample: Sample, rectifier: Rectifier, directions: torch.Tensor, count: int, random: np.random.Generator
) -> Projection:
    """Up to `count` concepts, each scaled to a root mean square of 1."""
    cells = _cells(sample, rectifier, directions, random)
    if not cells.any():
        raise ElsewiseError(*SILENT)
    model = NMF(
        min(count, *cells.shape),
        init="nndsvda",
        max_iter=_ITERATIONS,
        random_state=int(random.integers(2**31)),
    )
    with warnings.catch_warnings():
        # The parts settle long before the last digits do.
        warnings.simplefilter("ignore", ConvergenceWarning)
        parts = torch.from_numpy(model.fit(cells.numpy()).components_).float()
    parts = parts[parts.any(dim=1)]
    projection = _projection(rectifier, parts, cells)
    amounts = sample.through(projection).mean((2, 3))
    groups = connected_components((torch.corrcoef(amounts.T).reshape(len(parts), -1) > _ONE_THING).numpy())[1]
    if groups.max() < 2:
        return projection
    merging = torch.eye(groups.max() + 1)[groups]
    return Projection(
        rectifier, projection.weights @ merging, projection.bias @ merging, projection.thresholds @ merging
    )


def _projection(rectifier: Rectifier, parts: torch.Tensor, cells: torch.Tensor) -> Projection:
    weights = torch.linalg.pinv(parts / parts.norm(dim=1, keepdim=True), rtol=1e-3)
    weights /= (cells @ weights).relu().square().mean(0).sqrt().clamp(min=1e-12)
    return Projection(rectifier, weights, torch.zeros(len(parts)), torch.zeros(len(parts)))


def _cells(
    sample: Sample, rectifier: Rectifier, directions: torch.Tensor, random: np.random.Generator
) -> torch.Tensor:
    """Cells x channels. Half are drawn by their pull on the CNN, so that a small cause gets its concept."""
    rows = random.choice(len(sample.maps), _IMAGES, p=sample.chances)
    each = int(np.clip(_VALUES / len(directions) / _IMAGES, *_CELLS_PER_IMAGE))

    def draw(maps: torch.Tensor) -> torch.Tensor:
        cells = rectifier(maps).flatten(1, 2)
        pull = ((cells - cells.mean((0, 1))) @ directions).square().sum(2)
        chances = (1 + pull / pull.mean(1, keepdim=True).clamp(min=1e-30)).cumsum(1)
        points = torch.from_numpy(random.random((len(cells), each), np.float32)) * chances[:, -1:]
        drawn = torch.searchsorted(chances, points).clamp(max=cells.shape[1] - 1)
        return cells.take_along_dim(drawn[..., None], dim=1).flatten(0, 1)

    return sample.through(draw, rows)
