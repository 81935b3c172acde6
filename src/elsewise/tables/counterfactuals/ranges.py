"""How far each ordered change can go on with the outcome still holding."""

import numpy as np

from elsewise.arrays import Floats, Ints
from elsewise.search.candidates import Candidates, Cells
from elsewise.tables.counterfactuals.fitness import Fitness

# Just beyond an answer the score is close to the cut-off, and most likely to dip back.
_NEAR = np.array([0.2, 0.45, 0.7])


def reach(fitness: Fitness, answers: Candidates) -> Floats:
    """Answers x features: the furthest value up to which every probe held. One call of the model."""
    space = fitness.space
    cells = answers.cells[space.constraints.ordered[answers.cells.feature] & np.isfinite(answers.cells.value)]
    furthest = np.full(answers.genes.shape, np.nan)
    furthest[cells.candidate, cells.feature] = cells.value
    parts = [_probes(fitness, answers, cells, feature) for feature in np.unique(cells.feature)]
    if not any(len(cell) for cell, _ in parts):
        return furthest
    cell, value = (np.concatenate(side) for side in zip(*parts, strict=True))
    probes = answers.altered(Cells(cells.candidate[cell], cells.feature[cell], value))
    held = fitness.score(probes).valid & (space.repair(probes).keys() == probes.keys())
    # Each cell's probes stand together, nearest first, so the last write before a failure is the furthest.
    failures = np.cumsum(~held)
    first = np.maximum.accumulate(np.where(np.diff(cell, prepend=-1) != 0, np.arange(len(cell)), 0))
    unbroken = np.flatnonzero(held & (failures == (failures - ~held)[first]))
    last = unbroken[np.diff(cell[unbroken], append=-1) != 0]
    furthest[cells.candidate[cell[last]], cells.feature[cell[last]]] = value[last]
    return furthest


def _probes(fitness: Fitness, answers: Candidates, cells: Cells, feature: int) -> tuple[Ints, Floats]:
    constraints, chosen = fitness.space.constraints, np.flatnonzero(cells.feature == feature)
    start = cells.value[chosen, None]
    way = np.where(start < fitness.space.origin[answers.owner[cells.candidate[chosen]], feature, None], -1, 1)
    grid = np.where(
        (constraints.domains[feature].grid - start) * way > 0, constraints.domains[feature].grid * way, np.inf
    )
    following = grid.min(axis=1, keepdims=True) * way
    near = start + (np.where(np.isinf(following), start, following) - start) * _NEAR
    near = constraints.snap(np.full(near.size, feature), near.reshape(-1)).reshape(near.shape)
    points = np.sort(np.hstack([grid, np.where((near - start) * way > 0, near * way, np.inf)]), axis=1)
    fresh = np.hstack([np.ones_like(way, bool), points[:, 1:] != points[:, :-1]])
    cell, point = np.nonzero(np.isfinite(points) & fresh)
    return chosen[cell], (points * way)[cell, point]
