"""What a search found, as answers with their ranges, importances and typicality."""

from dataclasses import dataclass, replace

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.outcome import Outputs
from elsewise.results.explanation import Answer, Change
from elsewise.search.engine import SearchResult
from elsewise.tables.counterfactuals.fitness import Fitness
from elsewise.tables.counterfactuals.objectives import Distance, LeastCost, Robust
from elsewise.tables.counterfactuals.ranges import Ranges, together
from elsewise.tables.counterfactuals.statements import Describer


@dataclass(frozen=True)
class RowResult:
    """One search's result for one row: an answer, or the nearest miss."""

    answer: Answer
    valid: bool
    genes: Floats
    importance: Floats
    outputs: Outputs
    is_sliver: bool = False
    """The outcome is lost again a little further on."""

    def as_fragile(self) -> "RowResult":
        return replace(self, answer=replace(self.answer, fragile=True))


def row_results(
    found: SearchResult, fitness: Fitness, ranges: Ranges, describer: Describer, importance: Floats | None
) -> list[RowResult]:
    """The changes come most important first and, among equals, the one whose undoing loses most."""
    answers, valid = found.candidates, found.valid
    if importance is None:
        importance = fitness.objective.importance(found.population, found.member, fitness.space)
    furthest, slivers = np.full(answers.genes.shape, np.nan), np.zeros(len(answers), bool)
    furthest[valid], slivers[valid] = ranges.reach(answers[valid])
    if isinstance(fitness.objective, Robust):
        furthest[valid] = together(fitness, answers[valid], furthest[valid])
    at = answers.cells.candidate, answers.cells.feature
    order = np.lexsort((-found.reliance()[at], -importance[at].round(9), at[0]))
    changes: list[list[Change]] = [[] for _ in fitness.rows]
    for cell in zip(at[0][order].tolist(), at[1][order].tolist(), strict=True):
        figures = (float(table[cell]) for table in (answers.genes, furthest, importance))
        changes[cell[0]].append(describer.change(fitness.rows[cell[0]], cell[1], *figures))
    typicality = fitness.fitted.neighbours.typicality(fitness.space.applied(answers)).tolist()
    proven = (found.proven & valid & _is_provable(fitness)).tolist()
    return [
        replace(
            result,
            answer=replace(result.answer, typicality=typicality[at], proven_best=proven[at]),
            is_sliver=bool(slivers[at]),
        )
        for at, result in enumerate(_results(found, fitness, describer, changes, importance))
    ]


def why_results(
    found: SearchResult, fitness: Fitness, describer: Describer, ranked: Ints, shares: Floats
) -> list[RowResult]:
    """The reasons come in their order, and then whatever had to move with them."""
    changes = []
    for row, genes, order, share in zip(
        fitness.rows, found.candidates.genes, ranked.tolist(), shares, strict=True
    ):
        changed = np.flatnonzero(~np.isnan(genes)).tolist()
        changed.sort(key=lambda gene: order.index(gene) if gene in order else len(order))
        changes.append(
            [describer.contrast(row, gene, float(genes[gene]), float(share[gene])) for gene in changed]
        )
    return _results(found, fitness, describer, changes, shares)


def _results(
    found: SearchResult,
    fitness: Fitness,
    describer: Describer,
    changes: list[list[Change]],
    importance: Floats,
) -> list[RowResult]:
    answers, outputs, outcome = found.candidates, found.outputs, fitness.goal.outcome
    recomputed: list[tuple[Change, ...]] = [()] * len(answers)
    if fitness.fitted.derived:
        frame = fitness.scorer.decoder.frame(answers.among(fitness.rows))[0]
        recomputed = describer.recomputed(fitness.rows.tolist(), frame)
    labels, scores = map(outcome.label, outputs.decisions.tolist()), outcome.shown(outputs).tolist()
    costs, valid = Distance(fitness.space).plain(answers).tolist(), found.valid.tolist()
    return [
        RowResult(
            Answer(tuple(changes[at]), label, scores[at], costs[at], recomputed=recomputed[at]),
            valid[at],
            answers.genes[at],
            importance[at],
            outputs[at : at + 1],
        )
        for at, label in enumerate(labels)
    ]


def _is_provable(fitness: Fitness) -> Bools:
    """The proof needs a cost that every further change raises, and a sure score for all that is cheaper."""
    sure = type(fitness.objective) is LeastCost and not fitness.fitted.model.is_random
    return np.asarray(sure & ~np.isin(fitness.rows, list(fitness.scorer.failures)))
