"""What a search found, as answers with their ranges, importances and typicality."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import repeat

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
    columns = *at, fitness.rows[at[0]], answers.genes[at], furthest[at], importance[at]
    for answer, gene, row, *figures in zip(*(column[order].tolist() for column in columns), strict=True):
        changes[answer].append(describer.change(row, gene, *figures))
    typicality = fitness.fitted.neighbours.typicality(fitness.space.applied(answers)).tolist()
    proven = (found.proven & valid & _is_provable(fitness)).tolist()
    worded = _answers(found, fitness, describer, changes, typicality, proven)
    return list(
        map(RowResult, worded, valid.tolist(), answers.genes, importance, _each(found), slivers.tolist())
    )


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
    worded = _answers(found, fitness, describer, changes, repeat(None), repeat(False))
    return list(map(RowResult, worded, found.valid.tolist(), found.candidates.genes, shares, _each(found)))


def _each(found: SearchResult) -> Iterator[Outputs]:
    outputs = found.outputs
    return map(Outputs, outputs.scores[:, None], outputs.decisions[:, None])


def _answers(
    found: SearchResult,
    fitness: Fitness,
    describer: Describer,
    changes: list[list[Change]],
    typicality: Iterable[float | None],
    proven: Iterable[bool],
) -> Iterator[Answer]:
    answers, outputs, outcome = found.candidates, found.outputs, fitness.goal.outcome
    recomputed: list[tuple[Change, ...]] = [()] * len(answers)
    if fitness.fitted.derived:
        frame = fitness.scorer.decoder.frame(answers.among(fitness.rows))[0]
        recomputed = describer.recomputed(fitness.rows.tolist(), frame)
    labels, scores = map(outcome.label, outputs.decisions.tolist()), outcome.shown(outputs).tolist()
    costs = Distance(fitness.space).plain(answers).tolist()
    return map(Answer, map(tuple, changes), labels, scores, costs, typicality, recomputed, proven)


def _is_provable(fitness: Fitness) -> Bools:
    """The proof needs a cost that every further change raises, and a sure score for all that is cheaper."""
    sure = type(fitness.objective) is LeastCost and not fitness.fitted.model.is_random
    return np.asarray(sure & ~np.isin(fitness.rows, list(fitness.scorer.failures)))
