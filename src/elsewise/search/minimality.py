"""Make answers no larger than they must be: shorter changes, and none that can be undone."""

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.numeric import roundest
from elsewise.search.candidates import KEEP, Candidates, Cells
from elsewise.search.population import Population

# Up to this many changes, one call tries every subset and settles the matter.
_ALL_SUBSETS = 5
# Only so many of an answer's changes are bisected in one generation, which bounds its children.
_LINES = 4
# Each round narrows a threshold about tenfold, and a column has at most a dozen digits.
_BISECTIONS, _BISECTION_POINTS = 12, 24


def shortened(population: Population, answers: Ints, points: int) -> Candidates:
    """Points between each sliding change and the nearest value known to fall short."""
    best = population.members.candidates(answers)
    origin = population.problem.space.origin[best.owner]
    sliding = np.isfinite(best.genes - origin)
    line = np.where(sliding, sliding.cumsum(axis=1), 0)
    each = np.maximum(points // np.maximum(sliding.sum(axis=1), 1), 2)
    parts = [best[:0]]
    for number in range(1, min(line.max(initial=0), _LINES) + 1):
        answer, feature = np.nonzero(line == number)
        cells = Cells(answer, feature, best.genes[answer, feature])
        short = _falls_short(population, answers, cells)
        share = np.arange(1, points + 1) / (each[answer, None] + 1)
        cell, point = np.nonzero(share < 1)
        gap = (cells.value - short)[cell]
        # People read round numbers best, and write their thresholds in them.
        middle, half = short[cell] + gap * share[cell, point], np.abs(gap) * share[cell, 0] / 2
        values = roundest(middle - half, middle + half)
        parts.append(best.altered(Cells(answer[cell], feature[cell], values)))
    return Candidates.joined(parts)


def bisect(population: Population, exact: Bools) -> None:
    """Shorten the answers that change any of those features, until nothing new is left to try."""
    for _ in range(_BISECTIONS):
        best, known = population.best(), len(population.members)
        chosen = best[(~np.isnan(population.members.genes[best]) & exact).any(axis=1)]
        shorter = population.problem.space.repair(shortened(population, chosen, _BISECTION_POINTS))
        population.admit(shorter, population.members.loss[best])
        if len(population.members) == known:
            return


def _falls_short(population: Population, answers: Ints, cells: Cells) -> Floats:
    """For one cell per answer, the longest shorter change that was tried with all else equal."""
    members = population.members
    rows = members.owner[answers[cells.candidate]]
    cell_of_row = np.full(len(population.rows), -1)
    cell_of_row[rows] = np.arange(len(rows))
    cell = cell_of_row[members.owner]
    alike = np.flatnonzero((cell >= 0) & (members.shape == members.shape[answers[cells.candidate]][cell]))
    cell = cell[alike]
    tried = Cells(alike, cells.feature[cell], members.genes[alike, cells.feature[cell]])
    rest = members.key[answers[cells.candidate]] - cells.keys()
    origin = population.problem.space.origin[rows, cells.feature]
    share = (tried.value - origin[cell]) / (cells.value - origin)[cell]
    in_line = (members.key[alike] - tried.keys() == rest[cell]) & (share < 1)
    longest = np.zeros(len(rows))
    np.maximum.at(longest, cell[in_line], share[in_line])
    return np.asarray(origin + (cells.value - origin) * longest)


def minimal(population: Population, points: int) -> Ints:
    """Each row's best answer, cut down until undoing any one change loses the outcome."""
    space, answers = population.problem.space, population.best()
    # An answer with one change is minimal whatever its value, so it can use the first call to shorten.
    lone = population.members.size[answers] == 1
    extra = shortened(population, answers[lone], points)
    unsure: Ints = np.flatnonzero(population.members.size[answers] > 1)
    while len(unsure) or len(extra):
        subsets = space.repair(Candidates.joined([_subsets(population, answers[unsure]), extra]))
        population.admit(subsets)
        tried = population.find(subsets)
        chosen = _without_padding(population, answers, _smaller(population, answers, tried), tried)
        unsure = np.flatnonzero((chosen != answers) & (population.members.size[chosen] > 1))
        answers, extra = chosen, extra[:0]
    return answers


def _without_padding(population: Population, before: Ints, after: Ints, tried: Ints) -> Ints:
    """An answer that becomes a padded one when a change is undone is not minimal, and gives way."""
    members, owner = population.members, population.members.owner[tried]
    undone = members.padded[tried] & (members.size[tried] == members.size[before[owner]] - 1)
    rows = np.unique(owner[undone & (before == after)[owner]])
    members.loss[before[rows]], members.padded[before[rows]] = np.inf, True
    return np.where(np.isin(population.rows, rows), population.best(), after)


def _smaller(population: Population, answers: Ints, tried: Ints) -> Ints:
    """The answers after taking valid subsets."""
    members = population.members
    current = answers[members.owner[tried]]
    smaller = members.size[tried] < members.size[current]
    fitter = (members.size[tried] == members.size[current]) & (members.loss[tried] < members.loss[current])
    better = tried[smaller | fitter]
    rank = np.full(len(members.loss), np.inf)
    rank[better] = members.loss[better]
    chosen = population.least(rank)
    return np.where(population.is_bred(chosen), chosen, answers)


def _subsets(population: Population, answers: Ints) -> Candidates:
    best = population.members.candidates(answers)
    parts = [best[:0]]
    for size in np.unique(best.sizes):
        group = best[best.sizes == size]
        kept = _all_subsets(size) if size <= _ALL_SUBSETS else _large_subsets(population, group, size)
        features = group.cells.feature.reshape(-1, 1, size)
        values = np.where(kept, group.cells.value.reshape(-1, 1, size), KEEP)
        genes = np.full((*values.shape[:2], best.width), KEEP)
        np.put_along_axis(genes, np.broadcast_to(features, values.shape), values, axis=2)
        parts.append(Candidates.of(group.owner, genes))
    return Candidates.joined(parts)


def _all_subsets(size: int) -> Ints:
    return np.asarray(np.arange(1, 2**size - 1)[:, None] >> np.arange(size) & 1)


def _large_subsets(population: Population, group: Candidates, size: int) -> Ints:
    """Each single undo, and runs of undos that begin with the changes which mattered least so far."""
    undone = group.undone(group.cells)
    members = population.members
    known = population.knows(undone)
    progress = np.zeros(len(undone))
    progress[known] = members.progress[population.find(undone[known])]
    place = (-progress).reshape(-1, size).argsort(axis=1, kind="stable").argsort(axis=1)
    runs = place[:, None, :] >= np.arange(2, size)[:, None]
    return np.concatenate([np.broadcast_to(1 - np.eye(size, dtype=int), (len(group), size, size)), runs], 1)
