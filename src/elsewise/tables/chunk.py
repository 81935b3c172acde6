"""Explain one chunk of rows."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from elsewise.arrays import Bools, Floats, Ints
from elsewise.results.explanation import Explanation
from elsewise.search.candidates import KEEP
from elsewise.search.dice import Dice
from elsewise.search.engine import search
from elsewise.search.problem import Problem, Verdicts
from elsewise.tables.describing import Describer, obstacles
from elsewise.tables.judging import Judge
from elsewise.tables.question import Question, Terms
from elsewise.tables.replies import Reply, replies_from
from elsewise.tables.scoring import Scorer
from elsewise.tables.space import TableSpace


def explain_chunk(
    question: Question, rows: pd.DataFrame, names: Sequence[Hashable]
) -> tuple[list[Explanation], Floats]:
    """The explanations, and the genes of each row's best answer."""
    return _Chunk(question, rows).explain(names)


class _Chunk:
    def __init__(self, question: Question, rows: pd.DataFrame) -> None:
        self.question, self.rows = question, rows
        self.reference, self.goal = question.reference, question.goal
        schema = self.reference.schema
        self.own = schema.positions(rows)
        self.scorer = Scorer(self.reference, self.goal.outcome, rows, self.own)
        self.outputs = self.scorer.unchanged()
        self.standing = self.goal.standing(self.outputs)
        self.describer = Describer(schema, self.reference.policy, rows, self.own)

    def explain(self, names: Sequence[Hashable]) -> tuple[list[Explanation], Floats]:
        question = self.question
        pending = np.flatnonzero(~self.outputs.failed & ~self.goal.met(self.standing, self.outputs))
        first = self._ask(question.action, pending)
        whys = self._whys(first)
        first |= self._overlooked(first, whys)
        replies = self._with_alternatives(first)
        genes = np.full(self.own.shape, KEEP)
        for row, (best, *_) in replies.items():
            genes[row] = best.genes if best.valid else KEEP
        scores = self.goal.outcome.shown(self.outputs).tolist()
        cases = [
            self._case(row, name, scores[row], replies.get(row), whys.get(row))
            for row, name in enumerate(names)
        ]
        return cases, genes

    def _whys(self, first: dict[int, Reply]) -> dict[int, Reply]:
        """The answers when anything may vary, which also show what stands in a failed row's way."""
        question = self.question
        rows = [row for row, reply in first.items() if question.why or not reply.valid]
        if not question.restricted:
            return {row: first[row] for row in rows}
        return self._ask(question.anything, np.array(rows, int)) if rows else {}

    def _overlooked(self, first: dict[int, Reply], whys: dict[int, Reply]) -> dict[int, Reply]:
        """Search again from a free answer that turns out to obey the policy."""
        rows = [
            row
            for row, why in whys.items()
            if why.valid and not (first[row].valid or self._obstacles(row, why))
        ]
        return self._ask(
            self.question.action, np.array(rows, int), hint=np.array([whys[row].genes for row in rows])
        )

    def _with_alternatives(self, first: dict[int, Reply]) -> dict[int, list[Reply]]:
        replies, latest = {row: [reply] for row, reply in first.items()}, first
        for _ in range(self.question.count - 1):
            rows = [row for row, reply in latest.items() if reply.valid]
            taken = np.array([[~np.isnan(reply.genes) for reply in replies[row]] for row in rows])
            latest = self._ask(self.question.action, np.array(rows, int), taken=taken)
            for row, reply in latest.items():
                replies[row] += [reply] if reply.valid else []
        # The first stays first, so that asking for more never changes the best answer.
        return {
            row: [best, *sorted(rest, key=lambda r: r.answer.cost)] for row, (best, *rest) in replies.items()
        }

    def _space(
        self, terms: Terms, rows: Ints, taken: Bools | None = None, hint: Floats | None = None
    ) -> TableSpace:
        taken = np.zeros((len(rows), 0, self.own.shape[1]), bool) if taken is None else taken
        pairs, scan = self.reference.pairs, self.question.budget.scan
        return TableSpace(
            terms.limits, terms.leads, pairs, self.own[rows], self.standing[rows], scan, taken, hint
        )

    def _ask(
        self, terms: Terms, rows: Ints, taken: Bools | None = None, hint: Floats | None = None
    ) -> dict[int, Reply]:
        if not len(rows):
            return {}
        space, objective = self._space(terms, rows, taken, hint), self.question.objective
        judge = Judge(self.reference, self.goal, objective, space, self.scorer, rows)
        own = Verdicts.of(self.goal, space.standing, self.outputs[rows])
        # Identifiers and other locked columns have no say, so that equal cases get equal answers.
        unlocked = [not feature.locked for feature in self.reference.schema.searched]
        dice = Dice.for_rows(self.reference.seed, space.own[:, unlocked])
        found = search(Problem(space, objective.cost(space), judge, own, dice), self.question.budget)
        return dict(zip(rows.tolist(), replies_from(found, judge, self.describer), strict=True))

    def _obstacles(self, row: int, why: Reply) -> tuple[str, ...]:
        if not why.valid:
            return (self.reference.policy.wording.data_range,)
        return tuple(obstacles(self._space(self.question.action, np.array([row])), 0, why.genes))

    def _case(
        self, row: int, name: Hashable, score: float, replies: list[Reply] | None, why: Reply | None
    ) -> Explanation:
        voice, schema = self.question.voice, self.reference.schema
        if np.isnan(score):
            return Explanation(
                name, "error", error=self.reference.model.fault(self.rows.iloc[[row]]), voice=voice
            )
        outcome = self.goal.outcome.label(self.outputs.decisions[row])
        case = Explanation(
            name, "already", outcome, score, model_rows=int(self.scorer.spent[row]), voice=voice
        )
        if replies is None:
            return case
        best = replies[0]
        case = replace(
            case, why=why.answer if why and why.valid else None, importance=schema.by_name(best.importance)
        )
        if best.valid:
            return replace(case, status="found", answers=tuple(reply.answer for reply in replies))
        return replace(
            case, status="not_found", nearest_miss=best.answer, obstacles=self._obstacles(row, why or best)
        )
