"""Search for what to do. Robust advice is tried first, and a fragile answer is the last resort."""

from dataclasses import dataclass, replace

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.outcome import Outputs
from elsewise.search.engine import SearchResult, search
from elsewise.search.problem import Problem
from elsewise.search.randomness import RandomStreams
from elsewise.tables.counterfactuals.answers import RowResult, row_results
from elsewise.tables.counterfactuals.fitness import Demand, Fitness
from elsewise.tables.counterfactuals.objectives import Robust
from elsewise.tables.counterfactuals.query import Query, Scope
from elsewise.tables.counterfactuals.ranges import Ranges
from elsewise.tables.counterfactuals.scorer import Scorer
from elsewise.tables.counterfactuals.space import TableSpace
from elsewise.tables.counterfactuals.statements import Describer


@dataclass(frozen=True)
class Adviser:
    """For a chunk of rows. With a robust objective, all of them are on one side of the goal."""

    query: Query
    scorer: Scorer
    describer: Describer
    own: Floats
    side: Ints
    outputs: Outputs
    importance: Floats | None = None
    """Rows x features, where the reasons have settled it."""

    def space(self, scope: Scope, rows: Ints) -> TableSpace:
        return self.query.space(scope, self.own[rows], self.side[rows])

    def fitness(self, space: TableSpace, rows: Ints, demand: Demand | None = None) -> Fitness:
        return Fitness(
            self.query.fitted, self.query.goal, self.query.objective, space, self.scorer, rows, demand
        )

    def random(self, space: TableSpace) -> RandomStreams:
        """Locked columns have no say, so that equal cases get equal answers.

        Robust advice must not hang on chance, so there every row draws the same numbers under any seed.
        """
        fitted, robust = self.query.fitted, isinstance(self.query.objective, Robust)
        counted = [not (robust or feature.locked) for feature in fitted.schema.searched]
        return RandomStreams.for_rows(0 if robust else fitted.seed, space.own[:, counted])

    def ask(
        self, scope: Scope, rows: Ints, taken: Bools | None = None, hint: Floats | None = None
    ) -> dict[int, RowResult]:
        if not len(rows):
            return {}
        space = self.query.searched(self.space(scope, rows))
        space = replace(space, taken=space.taken if taken is None else taken, hint=hint)
        if not (robustness := space.robustness):
            return self._search(space, rows)[0]
        demand = Demand(robustness, np.full(len(rows), robustness.room))
        results, found = self._search(space, rows, demand)
        if len(narrow := np.flatnonzero([results[row].is_sliver for row in rows.tolist()])):
            wider = self._search(space[narrow], rows[narrow], replace(demand[narrow], looks_ahead=True))[0]
            results |= {row: each if each.valid else results[row].as_fragile() for row, each in wider.items()}
        return results | self._fragile(space, rows, demand, found)

    def _fragile(
        self, space: TableSpace, rows: Ints, demand: Demand, found: SearchResult
    ) -> dict[int, RowResult]:
        """Half the most room that any sensible candidate had; failing one, whatever reaches the target."""
        if found.valid.all():
            return {}
        goal, members = self.query.goal, found.population.members
        side, outputs = space.side[members.owner], Outputs(members.scores, members.decision)
        slack = np.where(goal.met(side, outputs) & ~members.padded, goal.bare.slack(side, outputs), -np.inf)
        best = found.population.least(-slack)
        results: dict[int, RowResult] = {}
        if len(some := np.flatnonzero(~found.valid & np.isfinite(slack[best]))):
            less = Demand(demand.robustness, np.minimum(slack[best], demand.room)[some] / 2, by_trend=False)
            results = self._search(replace(space[some], hint=members.genes[best[some]]), rows[some], less)[0]
        answered = [row in results and results[row].valid for row in rows.tolist()]
        if len(rest := np.flatnonzero(~(found.valid | answered))):
            results |= self._search(replace(space[rest], robustness=None), rows[rest])[0]
        return {row: result.as_fragile() if result.valid else result for row, result in results.items()}

    def _search(
        self, space: TableSpace, rows: Ints, demand: Demand | None = None
    ) -> tuple[dict[int, RowResult], SearchResult]:
        fitness, budget = self.fitness(space, rows, demand), self.query.budget
        own, ranges = fitness.own(self.outputs[rows]), Ranges(fitness)
        problem = Problem(
            space, fitness.objective.cost(space), fitness, own, self.random(space), foresee=ranges.expect
        )
        found = search(
            problem, budget, space.robustness.exact if space.robustness else None, settles=bool(demand)
        )
        if demand and demand.by_trend:
            found = _without_idle_changes(found, fitness)
        importance = None if self.importance is None else self.importance[rows]
        results = row_results(found, fitness, ranges, self.describer, importance)
        return dict(zip(rows.tolist(), results, strict=True)), found


def _without_idle_changes(found: SearchResult, fitness: Fitness) -> SearchResult:
    """A change that only the trend credits is dropped: the model's own score must need each one."""
    population, member = found.population, found.member.copy()
    rows = np.flatnonzero(found.valid)
    while len(rows := rows[population.members.size[member[rows]] > 1]):
        answers = population.members.candidates(member[rows])
        undone = fitness.space.repair(answers.undone(answers.cells))
        population.admit(undone)
        members, smaller, whole = population.members, population.find(undone), member[undone.owner]
        side = fitness.space.side[undone.owner]
        without, within = (Outputs(members.scores[at], members.decision[at]) for at in (smaller, whole))
        as_good = fitness.goal.met(side, without) & (
            fitness.goal.slack(side, without) >= fitness.goal.slack(side, within)
        )
        idle = as_good & (members.size[smaller] < members.size[whole]) & ~members.padded[smaller]
        members.loss[smaller[idle]] = members.cost[smaller[idle]]
        member[undone.owner[idle]] = smaller[idle]
        rows = np.unique(undone.owner[idle])
    return replace(found, member=member)
