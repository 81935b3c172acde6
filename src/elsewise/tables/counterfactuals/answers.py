"""What a search found, as answers with their ranges, importances and typicality."""

from dataclasses import dataclass

import numpy as np

from elsewise.arrays import Bools, Floats
from elsewise.outcome import Outputs
from elsewise.results.explanation import Answer, Change
from elsewise.search.candidates import Candidates
from elsewise.search.engine import SearchResult
from elsewise.tables.counterfactuals.fitness import Fitness
from elsewise.tables.counterfactuals.objectives import Distance, LeastCost
from elsewise.tables.counterfactuals.ranges import reach
from elsewise.tables.counterfactuals.statements import Describer


@dataclass(frozen=True)
class RowResult:
    """One search's result for one row: an answer, or the nearest miss."""

    answer: Answer
    valid: bool
    genes: Floats
    importance: Floats
    outputs: Outputs


def row_results(found: SearchResult, fitness: Fitness, describer: Describer) -> list[RowResult]:
    space, answers, outcome = fitness.space, found.candidates, fitness.goal.outcome
    importance = fitness.objective.importance(found.population, found.member, space)
    fields = zip(
        _changes(found, fitness, describer, importance),
        map(outcome.label, found.outputs.decisions.tolist()),
        outcome.shown(found.outputs).tolist(),
        Distance(space).plain(answers).tolist(),
        fitness.fitted.neighbours.typicality(space.applied(answers)).tolist(),
        _recomputed(answers.owned_by(fitness.rows), fitness, describer),
        (found.proven & found.valid & _is_provable(fitness)).tolist(),
        strict=True,
    )
    outputs = found.outputs
    described = [Answer(*values) for values in fields]
    return list(
        map(
            RowResult,
            described,
            found.valid.tolist(),
            answers.genes,
            importance,
            [outputs[[at]] for at in range(len(answers))],
        )
    )


def _is_provable(fitness: Fitness) -> Bools:
    """The proof needs a cost that every further change raises, and a sure score for all that is cheaper."""
    sure = isinstance(fitness.objective, LeastCost) and not fitness.fitted.model.is_random
    return np.asarray(sure & ~np.isin(fitness.rows, list(fitness.scorer.failures)))


def _changes(
    found: SearchResult, fitness: Fitness, describer: Describer, importance: Floats
) -> list[tuple[Change, ...]]:
    """Most important first and, among equals, the change whose undoing loses most."""
    answers = found.candidates
    furthest = np.full(answers.genes.shape, np.nan)
    furthest[found.valid] = reach(fitness, answers[found.valid])
    at = answers.cells.candidate, answers.cells.feature
    order = np.lexsort((-found.reliance()[at], -importance[at].round(9), at[0]))
    changes: list[list[Change]] = [[] for _ in fitness.rows]
    for cell in zip(at[0][order].tolist(), at[1][order].tolist(), strict=True):
        figures = (float(table[cell]) for table in (answers.genes, furthest, importance))
        changes[cell[0]].append(describer.change(fitness.rows[cell[0]], cell[1], *figures))
    return list(map(tuple, changes))


def _recomputed(answers: Candidates, fitness: Fitness, describer: Describer) -> list[tuple[Change, ...]]:
    if not fitness.fitted.derived:
        return [()] * len(answers)
    return describer.recomputed(answers.owner.tolist(), fitness.scorer.decoder.frame(answers)[0])
