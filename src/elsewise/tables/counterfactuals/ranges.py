"""How far each ordered change can go on with the outcome still holding."""

from dataclasses import dataclass, replace

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.search.candidates import Candidates, Cells
from elsewise.tables.counterfactuals.fitness import Fitness
from elsewise.tables.counterfactuals.space import TableSpace

# Just beyond an answer the score is close to the cut-off, and most likely to dip back.
_NEAR = np.array([0.2, 0.45, 0.7])
# Ranges are tried together at so many points, and narrowed so many times before they are given up.
_JOINT_PROBES, _NARROWINGS = 24, 3


@dataclass(frozen=True)
class _Probes:
    cells: Cells
    """The ordered changes of some answers."""
    cell: Ints
    value: Floats
    candidates: Candidates


class Ranges:
    """For one search. Its answers are often known before its last call, which can take their probes along."""

    def __init__(self, fitness: Fitness) -> None:
        self._fitness = fitness
        self._known: dict[bytes, _Probes] = {}

    def expect(self, answers: Candidates) -> None:
        self._fitness.scorer.expect(lambda: self._probes(answers).candidates.among(self._fitness.rows))

    def reach(self, answers: Candidates) -> tuple[Floats, Bools]:
        """Answers x features: the furthest value up to which every probe held. And which are slivers."""
        fitness, probes = self._fitness, self._probes(answers)
        cells, cell, value = probes.cells, probes.cell, probes.value
        furthest, slivers = np.full(answers.genes.shape, np.nan), np.zeros(len(answers), bool)
        furthest[cells.candidate, cells.feature] = cells.value
        if not len(cell):
            return furthest, slivers
        held = fitness.score(probes.candidates).valid
        unbroken = np.flatnonzero(_unbroken(cell, held))
        last = unbroken[np.diff(cell[unbroken], append=-1) != 0]
        furthest[cells.candidate[cell[last]], cells.feature[cell[last]]] = value[last]
        if fitness.demand and not fitness.demand.looks_ahead:
            near = np.abs(value - cells.value[cell]) <= np.abs(fitness.headroom(answers.owner, cells))[cell]
            slivers[cells.candidate[cell[near & ~held]]] = True
        return furthest, slivers

    def _probes(self, answers: Candidates) -> _Probes:
        if (key := answers.keys().tobytes()) not in self._known:
            self._known[key] = _probes(self._fitness.space, answers)
        return self._known[key]


def _probes(space: TableSpace, answers: Candidates) -> _Probes:
    cells = answers.cells[space.constraints.ordered[answers.cells.feature] & np.isfinite(answers.cells.value)]
    if not len(cells.value):
        return _Probes(cells, cells.candidate, cells.value, answers[:0])
    parts = [_points(space, answers, cells, feature) for feature in np.unique(cells.feature)]
    cell, value = (np.concatenate(side) for side in zip(*parts, strict=True))
    probes = answers.altered(Cells(cells.candidate[cell], cells.feature[cell], value))
    # What the policy or a relation forbids ends a range, and needs no score.
    allowed = _unbroken(cell, replace(space, robustness=None).repair(probes).keys() == probes.keys())
    return _Probes(cells, cell[allowed], value[allowed], probes[allowed])


def _unbroken(cell: Ints, held: Bools) -> Bools:
    """The probes before their cell's first failure. Each cell's probes stand together, nearest first."""
    failures = np.cumsum(~held)
    first = np.maximum.accumulate(np.where(np.diff(cell, prepend=-1) != 0, np.arange(len(cell)), 0))
    return np.asarray(held & (failures == (failures - ~held)[first]))


def _points(space: TableSpace, answers: Candidates, cells: Cells, feature: int) -> tuple[Ints, Floats]:
    chosen = np.flatnonzero(cells.feature == feature)
    start, grid = cells.value[chosen, None], space.constraints.domains[feature].grid
    # A range should end on a round number too, or else where the data does.
    grid = np.union1d(grid[[0, -1]], space.rounded(np.full(len(grid), feature), grid)) if len(grid) else grid
    way = np.where(start < space.origin[answers.owner[cells.candidate[chosen]], feature, None], -1, 1)
    ahead = np.where((grid - start) * way > 0, grid * way, np.inf)
    following = ahead.min(axis=1, keepdims=True, initial=np.inf) * way
    near = start + (np.where(np.isinf(following), start, following) - start) * _NEAR
    near = space.rounded(np.full(near.size, feature), near.reshape(-1)).reshape(near.shape)
    points = np.sort(np.hstack([ahead, np.where((near - start) * way > 0, near * way, np.inf)]), axis=1)
    fresh = np.hstack([np.ones_like(way, bool), points[:, 1:] != points[:, :-1]])
    cell, point = np.nonzero(np.isfinite(points) & fresh)
    return chosen[cell], (points * way)[cell, point]


def together(fitness: Fitness, answers: Candidates, furthest: Floats) -> Floats:
    """The ranges, narrowed until every mix of them holds at the corners and at points in between."""
    furthest, unsure = furthest.copy(), np.arange(len(answers))
    for turn in range(_NARROWINGS + 1):
        lengths = np.nan_to_num(furthest - answers.genes, posinf=0, neginf=0)
        unsure = unsure[(lengths[unsure] != 0).sum(axis=1) > 1]
        if not len(unsure):
            break
        ranged = lengths[unsure, None] != 0
        shares = (
            _shares(int(ranged.sum(axis=2).max()))[:, ranged[:, 0].cumsum(axis=1) - 1].swapaxes(0, 1) * ranged
        )
        genes = answers.genes[unsure, None] + shares * lengths[unsure, None]
        at = np.nonzero(np.broadcast_to(ranged, genes.shape))
        genes[at] = fitness.space.constraints.snap(at[2], genes[at])
        failed = ~fitness.score(Candidates.of(answers.owner[unsure], genes)).valid.reshape(len(unsure), -1)
        # Each failure is cut off along the range that it lies furthest in.
        blamed = failed[..., None] & (shares == shares.max(axis=2, keepdims=True)) & ranged
        kept = np.where(blamed, shares, np.inf).min(axis=1) / 2
        if turn == _NARROWINGS:
            kept[failed.any(axis=1, keepdims=True) & ranged[:, 0]] = 0
        row, feature = np.nonzero(np.isfinite(kept))
        start, length = answers.genes[unsure[row], feature], lengths[unsure[row], feature]
        end = fitness.space.rounded(feature, start + kept[row, feature] * length)
        furthest[unsure[row], feature] = np.where(
            ((end - start) * length > 0) & (np.abs(end - start) < np.abs(length)), end, start
        )
        unsure = unsure[failed.any(axis=1)]
    return furthest


def _shares(count: int) -> Floats:
    """Probes x ranges: the corners of up to three ranges, then a scatter that is denser near the answer."""
    probe, place = np.indices((_JOINT_PROBES, count))
    corners = (probe + 1) >> (place % 3) & 1
    # Multiples of unrelated irrational numbers fill a box evenly.
    scatter = ((probe + 1) * np.sqrt(np.pi * (place + 1) + 2) % 1) ** 2
    return np.asarray(np.where(probe < 2**3 - 1, corners, scatter))
