"""A feature's importance: how often it differs in the final population."""

import numpy as np

from elsewise.arrays import Floats, Ints
from elsewise.search.population import Population

# The size of the final population: the fittest valid members beside the answer.
_FINAL = 32


def change_rates(population: Population, answers: Ints) -> Floats:
    """Rows x features: the share of the fittest valid members that change each feature."""
    final = _final(population, answers)
    return _share(population, final, population.is_bred(final).astype(float))


def needed_rates(population: Population, answers: Ints) -> Floats:
    """The same share without passengers, and with fitter members counting for more.

    A member is left out if another needs only some of its features: the rest merely rode along.
    """
    members, final = population.members, _final(population, answers)
    bred = population.is_bred(final)
    changed = (~np.isnan(members.genes[final])).astype(np.float32)
    shared, size = changed @ changed.transpose(0, 2, 1), members.size[final]
    inside = (shared == size[:, None, :]) & (size[:, None, :] < size[:, :, None]) & bred[:, None, :]
    lean = bred & ~inside.any(axis=2)
    lean[:, 0] = bred[:, 0]
    return _share(population, final, lean / np.arange(1, _FINAL + 2))


def _final(population: Population, answers: Ints) -> Ints:
    rank = population.members.loss.copy()
    rank[answers] = np.inf
    return np.concatenate([answers[:, None], population.top(rank, population.rows, _FINAL)], axis=1)


def _share(population: Population, final: Ints, weight: Floats) -> Floats:
    changed = ~np.isnan(population.members.genes[final])
    total = np.maximum(weight.sum(axis=1, keepdims=True), 1e-12)
    return np.asarray((changed * weight[..., None]).sum(axis=1) / total)
