"""What a search found, as answers with their ranges, importances and typicality."""

from dataclasses import dataclass

import numpy as np

from elsewise.arrays import Floats
from elsewise.results.explanation import Answer, Change
from elsewise.search.candidates import Candidates
from elsewise.search.engine import Found
from elsewise.tables.describing import Describer
from elsewise.tables.judging import Judge
from elsewise.tables.objectives import Distance
from elsewise.tables.ranges import reach


@dataclass(frozen=True)
class Reply:
    """One search's result for one row: an answer, or the nearest miss."""

    answer: Answer
    valid: bool
    genes: Floats
    importance: Floats


def replies_from(found: Found, judge: Judge, describer: Describer) -> list[Reply]:
    space, answers, outcome = judge.space, found.candidates, judge.goal.outcome
    importance = judge.objective.importance(found.population, found.member, space)
    fields = zip(
        _changes(found, judge, describer, importance),
        map(outcome.label, found.outputs.decisions.tolist()),
        outcome.shown(found.outputs).tolist(),
        Distance(space).plain(answers).tolist(),
        judge.reference.neighbours.typicality(space.applied(answers)).tolist(),
        _recomputed(answers.owned_by(judge.rows), judge, describer),
        (found.proven & found.valid).tolist(),
        strict=True,
    )
    described = [Answer(*values) for values in fields]
    return list(map(Reply, described, found.valid.tolist(), answers.genes, importance))


def _changes(
    found: Found, judge: Judge, describer: Describer, importance: Floats
) -> list[tuple[Change, ...]]:
    """Most important first and, among equals, the change whose undoing loses most."""
    answers = found.candidates
    furthest = np.full(answers.genes.shape, np.nan)
    furthest[found.valid] = reach(judge, answers[found.valid])
    at = answers.cells.candidate, answers.cells.feature
    order = np.lexsort((-found.reliance()[at], -importance[at].round(9), at[0]))
    changes: list[list[Change]] = [[] for _ in judge.rows]
    for cell in zip(at[0][order].tolist(), at[1][order].tolist(), strict=True):
        figures = (float(table[cell]) for table in (answers.genes, furthest, importance))
        changes[cell[0]].append(describer.change(judge.rows[cell[0]], cell[1], *figures))
    return list(map(tuple, changes))


def _recomputed(answers: Candidates, judge: Judge, describer: Describer) -> list[tuple[Change, ...]]:
    if not judge.reference.derived:
        return [()] * len(answers)
    return describer.recomputed(answers.owner.tolist(), judge.scorer.writer.frame(answers)[0])
