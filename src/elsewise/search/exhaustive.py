"""Prove an answer best by trying everything cheaper, where that is little."""

import numpy as np

from elsewise.arrays import Bools
from elsewise.search.candidates import KEEP, Candidates, Cells
from elsewise.search.population import Population
from elsewise.search.problem import Problem

# Extensions are built before the costly ones are dropped, which usually leaves far under an eighth.
_UNPRUNED = 8


def exhaust(population: Population, most: int) -> Bools:
    """Score every candidate that could beat each row's answer. True for the rows where that was done."""
    problem, bound = population.problem, population.members.loss[population.best()]
    cheaper = [_cheaper(problem, row, bound[row], most) for row in population.rows.tolist()]
    if parts := [problem.space.repair(part) for part in cheaper if part is not None]:
        population.admit(Candidates.joined(parts), bound)
    return np.array([part is not None for part in cheaper])


def _cheaper(problem: Problem, row: int, bound: float, most: int) -> Candidates | None:
    """Built one feature at a time. A further change never lowers the cost, so a costly start is dropped."""
    choices = problem.space.choices(row, most)
    if choices is None:
        return None
    found = Candidates(np.array([row]), np.full((1, len(choices)), KEEP))
    for feature in sorted(range(len(choices)), key=lambda feature: len(choices[feature])):
        count = len(choices[feature])
        alone = Candidates.single(
            np.full(count, row), np.full(count, feature), choices[feature], len(choices)
        )
        values = choices[feature][np.add(*problem.cost.parts(alone)) < bound]
        starts = np.flatnonzero(found.sizes < problem.space.most_changes)
        if len(starts) * len(values) > _UNPRUNED * most:
            return None
        start, value = np.tile(starts, len(values)), np.repeat(values, len(starts))
        longer = found.altered(Cells(start, np.full(len(start), feature), value))
        found = Candidates.joined([found, longer[np.add(*problem.cost.parts(longer)) < bound]])
        if len(found) > most:
            return None
    return found
