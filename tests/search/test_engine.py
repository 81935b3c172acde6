"""The engine alone, on a knapsack whose optimum brute force can find."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest

from elsewise.errors import ElsewiseError
from elsewise.outcome import Goal, Outcome
from elsewise.search.candidates import Candidates
from elsewise.search.engine import search
from elsewise.search.problem import Budget, Evaluations, Moves, Problem
from elsewise.search.randomness import RandomStreams

ROWS, ITEMS = 30, 12
GOAL = Goal.of(Outcome(probabilities=False), (1, None))


@dataclass
class Knapsack:
    """Pack items until their worth reaches 1, at the least price."""

    worth: np.ndarray
    price: np.ndarray
    origin = np.full((ROWS, ITEMS), np.nan)
    most_changes = ITEMS

    def moves(self):
        return Moves(np.arange(ITEMS), np.ones((ROWS, ITEMS)), np.zeros(ITEMS, int))

    def prototypes(self, rows):
        return np.ones((len(rows), 1, ITEMS))

    def choices(self, row, most):
        return [np.ones(1)] * ITEMS

    def repair(self, candidates):
        return candidates

    def parts(self, candidates):
        return np.nansum(candidates.genes * self.price[candidates.owner], axis=1), np.zeros(len(candidates))

    def fitness(self, candidates):
        worth = np.nansum(candidates.genes * self.worth[candidates.owner], axis=1, keepdims=True)
        return Evaluations.of(GOAL, np.zeros(len(worth), int), GOAL.outcome.outputs(worth))

    def solved(self, budget):
        own = self.fitness(Candidates(np.arange(ROWS), self.origin))
        found = search(Problem(self, self, self.fitness, own, RandomStreams.for_rows(0, self.worth)), budget)
        return np.where(found.valid, self.parts(found.candidates)[0], np.inf)

    def optimum(self):
        packs = np.array(list(itertools.product([0, 1], repeat=ITEMS)))
        return np.where(packs @ self.worth.T >= 1, packs @ self.price.T, np.inf).min(axis=0)


@pytest.fixture
def knapsack():
    rng = np.random.default_rng(0)
    return Knapsack(rng.uniform(0.05, 0.45, (ROWS, ITEMS)), rng.uniform(0.2, 1, (ROWS, ITEMS)))


def test_exhausting_gives_the_optimum(knapsack):
    assert knapsack.solved(Budget(exhaust=5000)) == pytest.approx(knapsack.optimum())


def test_evolution_comes_close_to_the_optimum(knapsack):
    assert np.mean(knapsack.solved(Budget()) / knapsack.optimum()) < 1.02


def test_evolution_improves_on_a_random_first_population(knapsack):
    first = knapsack.solved(Budget(start="random", generations=0, patience=0))
    assert knapsack.solved(Budget(start="random")).mean() < first.mean()


def test_the_first_population_alone_cannot_combine_changes(knapsack):
    assert np.isinf(knapsack.solved(Budget(generations=0, patience=0))).all()


def test_random_are_even_and_belong_to_their_row():
    rows = np.arange(2000.0)[:, None]
    draws = RandomStreams.for_rows(0, rows).uniform("test", 2)
    assert np.histogram(draws, 4, (0, 1))[0] == pytest.approx([1000] * 4, rel=0.1)
    assert abs(np.corrcoef(draws.T)[0, 1]) < 0.06
    assert (RandomStreams.for_rows(0, rows[7:8]).uniform("test", 2) == draws[7]).all()
    assert (RandomStreams.for_rows(1, rows).uniform("test", 2) != draws).all()


@pytest.mark.parametrize("given", [{"children": 0}, {"scan": 10**9}, {"generations": 2.5}, {"start": "scna"}])
def test_a_budget_that_cannot_be_spent_is_refused(given):
    with pytest.raises(ElsewiseError, match=next(iter(given))):
        Budget(**given)
