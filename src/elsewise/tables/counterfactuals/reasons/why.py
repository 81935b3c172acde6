"""A row's principal reasons, and the counterfactual that is made of them."""

from dataclasses import dataclass

import numpy as np

from elsewise.arrays import Floats, Ints
from elsewise.results.explanation import MOST_REASONS
from elsewise.search.candidates import KEEP, Candidates
from elsewise.search.engine import SearchResult
from elsewise.search.population import Population
from elsewise.search.problem import Evaluations, Problem
from elsewise.search.randomness import RandomStreams
from elsewise.tables.counterfactuals.fitness import Fitness
from elsewise.tables.counterfactuals.reasons.attribution import attribute
from elsewise.tables.counterfactuals.reasons.usual import LEVELS, Options, usual_values
from elsewise.tables.counterfactuals.space import TableSpace

# A smaller share of the gap is within the estimate's error, and no principal reason.
_LEAST_SHARE = 0.01


@dataclass(frozen=True)
class Ranking:
    """Rows x reasons, largest first, with -1 for none."""

    genes: Ints
    usual: Floats
    """With a further axis for the levels."""
    shares: Floats
    """Rows x features: the share of all that counts against the row."""


def rank_reasons(options: Options, fitness: Fitness, own: Evaluations) -> Ranking:
    baseline, space = options.baseline, fitness.space
    scores = baseline.scale(own.outputs)
    attribution = attribute(
        baseline, fitness.scorer, fitness.rows, space.own, scores, space.constraints.ordered
    )
    against = np.maximum(attribution.contributions, 0) * space.constraints.movable
    # A row can be better than the group in everything and still fall short. Then what it lacks is the reason.
    spotless = ~against.any(axis=1)
    against[spotless] = np.maximum(attribution.benefits[spotless].max(axis=2), 0) * space.constraints.movable
    # One more than are shown, in case one has no better value.
    genes = np.argsort(-against, axis=1, kind="stable")[:, : MOST_REASONS + 1]
    large = np.take_along_axis(against, genes, axis=1) > _LEAST_SHARE * against.sum(axis=1, keepdims=True)
    large[:, 0] = against.any(axis=1)
    usual = usual_values(options, attribution, space, np.where(large, genes, -1))
    known = ~np.isnan(usual[..., 0])
    row, place = np.nonzero(large & ~known)
    against[row, genes[row, place]] = 0
    order = np.argsort(~known, axis=1, kind="stable")[:, :MOST_REASONS]
    return Ranking(
        np.take_along_axis(np.where(known, genes, -1), order, axis=1),
        np.take_along_axis(usual, order[..., None], axis=1),
        against / np.maximum(against.sum(axis=1, keepdims=True), np.finfo(float).tiny),
    )


@dataclass(frozen=True)
class Attempts:
    """The counterfactuals that the reasons make: the first alone, the first two and so on, at each level."""

    tried: Candidates
    order: Floats
    """Of preference, in each row."""

    @classmethod
    def of(cls, ranking: Ranking, space: TableSpace) -> "Attempts":
        count, most = ranking.genes.shape
        genes = np.full((count, LEVELS, most, space.own.shape[1]), KEEP)
        for place, gene in enumerate(ranking.genes.T):
            row = np.flatnonzero(gene >= 0)
            genes[row, :, place:, gene[row]] = ranking.usual[row, place, :, None]
        tried = Candidates.of(np.arange(count), genes.reshape(count, LEVELS * most, -1))
        order = np.tile(np.arange(LEVELS * most, dtype=float), count)
        # A pair of categories that the data rules out is still true of the model, but the last resort.
        order += (most - 0.5) * (space.pairs.broken(space.own, tried) if space.pairs else 0)
        return cls(space.mended(tried), order)

    def fewest(self, fitness: Fitness, own: Evaluations, random: RandomStreams) -> SearchResult:
        """The fewest reasons, largest first, that give the target: at their usual values if those suffice."""
        population = Population(Problem(fitness.space, _Given(self.order), fitness.score, own, random))
        population.admit(self.tried)
        return SearchResult(population, population.best(), np.zeros(len(population.rows), bool))


@dataclass(frozen=True)
class _Given:
    """The candidates' costs, which are known beforehand."""

    costs: Floats

    def parts(self, candidates: Candidates) -> tuple[Floats, Floats]:
        return self.costs, np.zeros(len(candidates))
