"""The genetic search. All rows evolve in lockstep, so a generation is one call of the model.

Elitism comes from the population keeping every member: a child has to beat the best to replace it.
"""

from dataclasses import dataclass, replace

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.outcome import Outputs
from elsewise.search.candidates import KEEP, Candidates
from elsewise.search.exhaustive import exhaust
from elsewise.search.minimality import bisect, minimal, shortened
from elsewise.search.operators import Breeder, with_random_moves
from elsewise.search.population import Population
from elsewise.search.problem import Budget, Moves, Problem, Space

# A first answer is rough. A row that finds one late still gets this many generations to improve it.
_REFINING = 2
# A row has settled when its answer has gained less than this share for a third of the generations.
_SETTLED = 0.02
# A miss is never made minimal, so a large one could be a guide, which is somebody's record, nearly whole.
_MISS_CHANGES = 3
# Among misses, cost counts this little: only enough to leave out changes that do nothing.
_MISS_COST = 0.01
# A row without an answer gets more children with each generation, up to this many half broods.
_MOST_RESCUE = 4
# A tenth of the children bisect the best answer.
_CHILDREN_PER_POINT = 10
# Keeping a first look at each of more features would take gigabytes. They are looked at in slices, and
# a few times as many as get a close look are kept.
_WIDEST, _SLICE_GENES, _SCREENED = 1_000, 8_000_000, 4


@dataclass(frozen=True)
class SearchResult:
    """For each row its answer or, failing that, its nearest miss."""

    population: Population
    member: Ints
    proven: Bools
    """Everything that could have been better was tried."""

    @property
    def valid(self) -> Bools:
        return self.population.members.valid[self.member]

    @property
    def candidates(self) -> Candidates:
        return self.population.members.candidates(self.member)

    @property
    def outputs(self) -> Outputs:
        members = self.population.members
        return Outputs(members.scores[self.member], members.decision[self.member])

    def reliance(self) -> Floats:
        """Rows x features: the progress lost by undoing each change of an answer."""
        answers, members = self.candidates, self.population.members
        cells = answers.cells[self.valid[answers.cells.candidate]]
        undone = self.population.find(self.population.problem.space.repair(answers.undone(cells)))
        lost = np.zeros(answers.genes.shape)
        lost[cells.candidate, cells.feature] = (
            members.progress[self.member[cells.candidate]] - members.progress[undone]
        )
        return lost


def search(
    problem: Problem, budget: Budget, exact: Bools | None = None, *, settles: bool = False
) -> SearchResult:
    """For each row, the cheapest valid candidate that the budget allows finding, made minimal.

    A change of an `exact` feature is bisected until no shorter one is left to try. Where answers are
    round, a row soon `settles`, and is then bred no further.
    """
    population, moves = Population(problem), problem.space.moves()
    if len(moves.feature):
        _evolve(population, _screened(problem, moves, budget), budget, settles)
    if exact is not None and exact.any():
        bisect(population, exact)
    proven = exhaust(population, budget.exhaust) if budget.exhaust else np.zeros(len(population.rows), bool)
    least = population.members.loss[population.best()]
    _foresee(population)
    answers = minimal(population, _line_points(budget))
    proven &= population.members.loss[answers] <= least
    return SearchResult(
        population, np.where(population.is_bred(answers), answers, _nearest(population)), proven
    )


def scan(space: Space, moves: Moves) -> Candidates:
    """The first population: each row's likeliest single changes."""
    return space.repair(_due_moves(moves, 0, np.arange(len(space.origin)), np.ones(space.origin.shape, bool)))


def _screened(problem: Problem, moves: Moves, budget: Budget) -> Moves:
    """In a very wide space, only the moves of the features that move the score most for their cost."""
    count, width = problem.space.origin.shape
    if width <= max(_WIDEST, _SCREENED * budget.focus):
        return moves
    row, move = np.nonzero(~np.isnan(moves.value) & (moves.generation == 0))
    effect = np.zeros((count, width))
    for part in np.array_split(np.arange(len(row)), len(row) * width // _SLICE_GENES + 1):
        owner, feature = row[part], moves.feature[move[part]]
        tried = problem.space.repair(Candidates.single(owner, feature, moves.value[owner, move[part]], width))
        gain = np.nan_to_num(np.abs(problem.fitness(tried).slack - problem.own.slack[owner]))
        np.maximum.at(effect, (owner, feature), gain / np.maximum(np.add(*problem.cost.parts(tried)), 1e-12))
    kept = (-effect).argsort(axis=1, kind="stable").argsort(axis=1) < _SCREENED * budget.focus
    return replace(moves, value=np.where(kept[:, moves.feature], moves.value, np.nan))


def _evolve(population: Population, moves: Moves, budget: Budget, settles: bool) -> None:
    problem, count = population.problem, len(population.rows)
    first = scan(problem.space, moves) if budget.start == "scan" else _random(population, moves, budget)
    population.admit(first)
    answered_for, stale, bound = np.zeros(count, int), np.zeros(count, int), np.full(count, np.inf)
    most_stale = max(budget.generations // 3, 1) if settles else np.inf
    for generation in range(1, budget.generations + budget.patience + 1):
        before, bound = bound, population.members.loss[population.best()]
        stale = (stale + 1) * (np.isfinite(bound) & (bound >= before * (1 - _SETTLED)))
        due = (generation <= budget.generations) | (answered_for < _REFINING)
        if not len(rows := np.flatnonzero(due & (stale < most_stale))):
            return
        answered_for += np.isfinite(bound)
        children = _offspring(population, moves, budget, generation, rows)
        _foresee(population)
        population.admit(problem.space.repair(children), bound)


def _foresee(population: Population) -> None:
    best = population.best()
    population.problem.foresee(population.members.candidates(best[population.is_bred(best)]))


def _random(population: Population, moves: Moves, budget: Budget) -> Candidates:
    rows, width = population.rows, population.problem.space.origin.shape[1]
    genes = np.full((len(rows), budget.scan, width), KEEP)
    for turn in range(min(2 * width, population.problem.space.most_changes * 2)):
        draw = population.problem.random.uniform(f"start {turn}", budget.scan)
        genes = with_random_moves(genes, moves, rows, draw)
    return population.problem.space.repair(Candidates.of(rows, genes))


def _offspring(
    population: Population, moves: Moves, budget: Budget, generation: int, rows: Ints
) -> Candidates:
    best = population.best()
    bound, random = population.members.loss[best], population.problem.random.fork(generation)
    breeder = Breeder(population, rows, bound, random.of(rows), moves)
    parts = [
        shortened(population, best[rows], _line_points(budget)),
        breeder.within_limits(breeder.children(budget.children)),
    ]
    if propose := population.problem.propose:
        parts.append(propose(bound, random))
    if budget.start == "scan":
        parts.append(_due_moves(moves, generation, rows, _in_focus(population, budget)[rows]))
        if len(lost := rows[np.isinf(bound[rows])]):
            breeder = Breeder(population, lost, bound, random.of(lost), moves)
            parts.append(
                breeder.within_limits(breeder.rescue(budget.children // 2 * min(generation, _MOST_RESCUE)))
            )
    return Candidates.joined(parts)


def _due_moves(moves: Moves, generation: int, rows: Ints, focus: Bools) -> Candidates:
    due = np.flatnonzero(moves.generation == generation)
    values = moves.value[np.ix_(rows, due)]
    row, move = np.nonzero(~np.isnan(values) & focus[:, moves.feature[due]])
    return Candidates.single(rows[row], moves.feature[due[move]], values[row, move], focus.shape[1])


def _in_focus(population: Population, budget: Budget) -> Bools:
    """Rows x features: those that have moved the score most for their cost, either way."""
    members = population.members
    if (shape := population.problem.space.origin.shape)[1] <= budget.focus:
        return np.ones(shape, bool)
    effect = population.alone(np.abs(members.progress) / np.maximum(members.cost, 1e-12), -1)
    return np.asarray((-effect).argsort(axis=1, kind="stable").argsort(axis=1) < budget.focus)


def _line_points(budget: Budget) -> int:
    return max(budget.children // _CHILDREN_PER_POINT, 2)


def _nearest(population: Population) -> Ints:
    """The small member that came closest."""
    members = population.members
    shortfall = np.abs(1 - members.progress) + _MISS_COST * members.cost * members.progress.clip(0, 1)
    return population.least(np.where(members.size <= _MISS_CHANGES, shortfall, np.inf))
