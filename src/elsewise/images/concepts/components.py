"""A layer's hundreds of channels, reduced to those that tell things and classes apart."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.linear_model import Ridge
from sklearn.utils.extmath import randomized_svd
from torch.nn.functional import normalize

from elsewise.arrays import Floats, Ints
from elsewise.errors import ElsewiseError
from elsewise.images.concepts.activations import SILENT, Sample

TakeLayer = Callable[[torch.Tensor], torch.Tensor]
"""Takes one layer out of the sample's maps, with the channels last."""

_PRINCIPAL = 96
"""With more, the rules were no closer to the network, and fitting is slower."""
_SCALING_IMAGES, _DRAWN_IMAGES, _CELLS_PER_IMAGE = 256, 600, 10
_SPREAD_FLOOR = 0.5
"""As a share of the mean spread, so that standardising does not blow up a quiet channel's noise."""
_RIDGE = 30
"""Times the variance of a channel's average: enough for a few dozen images and thousands of channels."""
_EVEN_CHANCE = 0.3
"""Beside the chance that a cell gets for its pull on the network, which is 1 on average."""
_PRINCIPAL_LENGTH, _DIRECTION_SPREAD = 3.0, 0.7
"""Scales at which one learning rate suits both kinds of component."""


@dataclass(frozen=True)
class Components:
    """`cells @ weights + bias` gives `values`, which are images x height x width x components.

    The first `principal` say what a cell looks like. After them come two directions for each class, of
    which the first set is a linear stand-in for the network's head. The last says how unusual a cell is.
    """

    weights: torch.Tensor
    bias: torch.Tensor
    principal: int
    values: torch.Tensor


def find_components(
    sample: Sample, layer: TakeLayer, logits: Floats, rows: Ints, random: np.random.Generator
) -> Components:
    """Only the `logits` of these `rows` are read, so that the other images can check what follows."""
    some = sample.through(layer, np.arange(min(len(sample.maps), _SCALING_IMAGES)))
    usual, spread = some.mean(0), some.std((0, 1, 2))
    if not spread.any():
        raise ElsewiseError(*SILENT)
    centre, spread = usual.mean((0, 1)), spread + _SPREAD_FLOOR * spread.mean()
    directions = _class_directions(sample, lambda maps: layer(maps) / spread, logits, rows)

    def draw(maps: torch.Tensor) -> torch.Tensor:
        # Cells that pull on the network are drawn more often, so that a small cause gets its components.
        cells = layer(maps)
        pull = ((cells - usual) @ (directions / spread[:, None])).square().sum(-1).flatten(1)
        chances = _EVEN_CHANCE + pull / pull.mean(1, keepdim=True).clamp(min=1e-30)
        return (drawn_cells(cells, chances, _CELLS_PER_IMAGE, random) - centre) / spread

    cells = sample.through(draw, random.choice(len(sample.maps), _DRAWN_IMAGES, p=sample.chances))
    principal = _principal(cells, random)
    # The third moment points toward what is rare and stands out.
    unusual = normalize(
        (cells - cells.mean(0)).T @ (cells - cells.mean(0)).square().sum(1, keepdim=True), dim=0
    )
    directions = torch.cat([directions, unusual], dim=1)
    directions *= _DIRECTION_SPREAD / (cells @ directions).std(0).clamp(min=1e-6)
    weights = torch.cat([principal, directions], dim=1) / spread[:, None]
    bias = -centre @ weights
    return Components(
        weights, bias, principal.shape[1], sample.through(lambda maps: layer(maps) @ weights + bias)
    )


def drawn_cells(
    cells: torch.Tensor, chances: torch.Tensor, each: int, random: np.random.Generator
) -> torch.Tensor:
    """So many cells from each image, as rows. `chances` are images x cells, and need not sum to 1."""
    totals = chances.cumsum(1)
    points = torch.from_numpy(random.random((len(cells), each), np.float32)) * totals[:, -1:]
    drawn = torch.searchsorted(totals, points).clamp(max=totals.shape[1] - 1)
    return cells.flatten(1, 2).take_along_dim(drawn[..., None], dim=1).flatten(0, 1)


def _class_directions(sample: Sample, layer: TakeLayer, logits: Floats, rows: Ints) -> torch.Tensor:
    """Channels x twice the classes: regressions of the logits on each map's mean, and on its energy."""

    def pooled(maps: torch.Tensor) -> torch.Tensor:
        cells = layer(maps).flatten(1, 2)
        return torch.stack([cells.mean(1), torch.linalg.vector_norm(cells, dim=1)], dim=1)

    fitted = [
        Ridge(alpha=_RIDGE * table.var(0).mean() + 1e-12).fit(table, logits[rows]).coef_.T
        for table in sample.through(pooled, rows).double().numpy().swapaxes(0, 1)
    ]
    return normalize(torch.from_numpy(np.hstack(fitted)).float(), dim=0)


def _principal(cells: torch.Tensor, random: np.random.Generator) -> torch.Tensor:
    """Half whitened. Fully so, noise would count as much as a shape; not at all, brightness would rule."""
    centred, seed = (cells - cells.mean(0)).numpy(), int(random.integers(2**31))
    _, spreads, axes = randomized_svd(centred, min(_PRINCIPAL, *centred.shape), n_iter=2, random_state=seed)
    weights = torch.from_numpy(axes.T / np.sqrt(spreads + 1e-3 * spreads[0] + 1e-12))
    return weights * _PRINCIPAL_LENGTH / max(float((cells @ weights).std(0).norm()), 1e-6)
