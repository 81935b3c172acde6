"""Explain one chunk of rows."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from elsewise.arrays import Bools, Floats, Ints
from elsewise.outcome import Outputs
from elsewise.results.explanation import Explanation
from elsewise.search.candidates import KEEP, Candidates
from elsewise.search.engine import search
from elsewise.search.problem import Evaluations, Problem
from elsewise.search.randomness import RandomStreams
from elsewise.tables.counterfactuals.answers import RowResult, row_results
from elsewise.tables.counterfactuals.fitness import Fitness, Scorer
from elsewise.tables.counterfactuals.query import Query, Scope
from elsewise.tables.counterfactuals.space import TableSpace
from elsewise.tables.counterfactuals.statements import Describer, obstacles


def explain_chunk(
    query: Query, rows: pd.DataFrame, names: Sequence[Hashable]
) -> tuple[list[Explanation], Floats]:
    """The explanations, and the genes of each row's best answer."""
    cases, genes, wrong = _Chunk(query, rows, exact=False).explain(names)
    if len(wrong):
        again, genes[wrong], _ = _Chunk(query, rows.iloc[wrong], exact=True).explain(
            [names[at] for at in wrong]
        )
        for at, case in zip(wrong, again, strict=True):
            cases[at] = case
    return cases, genes


class _Chunk:
    def __init__(self, query: Query, rows: pd.DataFrame, *, exact: bool) -> None:
        self.query, self.rows = query, rows
        self.fitted, self.goal = query.fitted, query.goal
        schema = self.fitted.schema
        self.own = schema.positions(rows)
        self.scorer = Scorer(self.fitted, self.goal.outcome, rows, self.own, exact=exact)
        self.outputs = self.scorer.unchanged()
        self.side = self.goal.side(self.outputs)
        self.describer = Describer(schema, self.fitted.policy, rows, self.own)

    def explain(self, names: Sequence[Hashable]) -> tuple[list[Explanation], Floats, Ints]:
        query = self.query
        pending = np.flatnonzero(~self.outputs.failed & ~self.goal.met(self.side, self.outputs))
        first = self._ask(query.action, pending)
        whys = self._whys(first)
        first |= self._overlooked(first, whys)
        results = self._with_alternatives(first)
        genes = np.full(self.own.shape, KEEP)
        for row, (best, *_) in results.items():
            genes[row] = best.genes if best.valid else KEEP
        scores = self.goal.outcome.shown(self.outputs).tolist()
        cases = [
            self._case(row, name, scores[row], results.get(row), whys.get(row))
            for row, name in enumerate(names)
        ]
        shown = [*((row, each) for row in results for each in results[row]), *whys.items()]
        return cases, genes, self._contradicted(shown)

    def _contradicted(self, shown: list[tuple[int, RowResult]]) -> Ints:
        owner = np.array([*range(len(self.own)), *(row for row, _ in shown)])
        genes = np.vstack([np.full(self.own.shape, KEEP), *(result.genes for _, result in shown)])
        parts = [self.outputs, *(result.outputs for _, result in shown)]
        outputs = Outputs(np.vstack([p.scores for p in parts]), np.hstack([p.decisions for p in parts]))
        return self.scorer.contradicted(Candidates(owner, genes)[~outputs.failed], outputs[~outputs.failed])

    def _whys(self, first: dict[int, RowResult]) -> dict[int, RowResult]:
        """The answers when anything may vary, which also show what stands in a failed row's way."""
        query = self.query
        rows = [row for row, result in first.items() if query.why or not result.valid]
        if not query.restricted:
            return {row: first[row] for row in rows}
        return self._ask(query.anything, np.array(rows, int)) if rows else {}

    def _overlooked(self, first: dict[int, RowResult], whys: dict[int, RowResult]) -> dict[int, RowResult]:
        """Search again from a free answer that turns out to obey the policy."""
        rows = [
            row
            for row, why in whys.items()
            if why.valid and not (first[row].valid or self._obstacles(row, why))
        ]
        return self._ask(
            self.query.action, np.array(rows, int), hint=np.array([whys[row].genes for row in rows])
        )

    def _with_alternatives(self, first: dict[int, RowResult]) -> dict[int, list[RowResult]]:
        results, latest = {row: [result] for row, result in first.items()}, first
        for _ in range(self.query.count - 1):
            rows = [row for row, result in latest.items() if result.valid]
            taken = np.array([[~np.isnan(result.genes) for result in results[row]] for row in rows])
            latest = self._ask(self.query.action, np.array(rows, int), taken=taken)
            for row, result in latest.items():
                results[row] += [result] if result.valid else []
        # The first stays first, so that asking for more never changes the best answer.
        return {
            row: [best, *sorted(rest, key=lambda r: r.answer.cost)] for row, (best, *rest) in results.items()
        }

    def _space(
        self, scope: Scope, rows: Ints, taken: Bools | None = None, hint: Floats | None = None
    ) -> TableSpace:
        taken = np.zeros((len(rows), 0, self.own.shape[1]), bool) if taken is None else taken
        pairs, scan = self.fitted.pairs, self.query.budget.scan
        return TableSpace(
            scope.constraints, scope.proposals, pairs, self.own[rows], self.side[rows], scan, taken, hint
        )

    def _ask(
        self, scope: Scope, rows: Ints, taken: Bools | None = None, hint: Floats | None = None
    ) -> dict[int, RowResult]:
        if not len(rows):
            return {}
        space, objective = self._space(scope, rows, taken, hint), self.query.objective
        fitness = Fitness(self.fitted, self.goal, objective, space, self.scorer, rows)
        own = Evaluations.of(self.goal, space.side, self.outputs[rows])
        # Identifiers and other locked columns have no say, so that equal cases get equal answers.
        unlocked = [not feature.locked for feature in self.fitted.schema.searched]
        random = RandomStreams.for_rows(self.fitted.seed, space.own[:, unlocked])
        found = search(Problem(space, objective.cost(space), fitness, own, random), self.query.budget)
        return dict(zip(rows.tolist(), row_results(found, fitness, self.describer), strict=True))

    def _obstacles(self, row: int, why: RowResult) -> tuple[str, ...]:
        if not why.valid:
            return (self.fitted.policy.wording.data_range,)
        return tuple(obstacles(self._space(self.query.action, np.array([row])), 0, why.genes))

    def _case(
        self, row: int, name: Hashable, score: float, results: list[RowResult] | None, why: RowResult | None
    ) -> Explanation:
        voice, schema = self.query.voice, self.fitted.schema
        failure = self.scorer.failures.get(row)
        if np.isnan(score) or (failure and results and not results[0].valid):
            return Explanation(name, "error", error=failure, voice=voice)
        outcome = self.goal.outcome.label(self.outputs.decisions[row])
        case = Explanation(
            name, "already", outcome, score, model_rows=int(self.scorer.spent[row]), voice=voice
        )
        if results is None:
            return case
        best = results[0]
        case = replace(
            case, why=why.answer if why and why.valid else None, importance=schema.by_name(best.importance)
        )
        if best.valid:
            return replace(case, status="found", answers=tuple(result.answer for result in results))
        return replace(
            case, status="not_found", nearest_miss=best.answer, obstacles=self._obstacles(row, why or best)
        )
