"""Explain one chunk of rows."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from elsewise.arrays import Floats, Ints
from elsewise.outcome import Outputs
from elsewise.results.explanation import Explanation, Reason
from elsewise.search.candidates import KEEP, Candidates
from elsewise.search.engine import scan
from elsewise.search.problem import Evaluations
from elsewise.tables.counterfactuals.advice import Adviser
from elsewise.tables.counterfactuals.answers import RowResult, why_results
from elsewise.tables.counterfactuals.fitness import Fitness
from elsewise.tables.counterfactuals.objectives import Robust, Similarity
from elsewise.tables.counterfactuals.query import Query
from elsewise.tables.counterfactuals.reasons.attribution import probes
from elsewise.tables.counterfactuals.reasons.why import Attempts, Ranking, rank_reasons
from elsewise.tables.counterfactuals.scorer import Scorer
from elsewise.tables.counterfactuals.statements import Describer, obstacles


def explain_chunk(
    query: Query, rows: pd.DataFrame, names: Sequence[Hashable]
) -> tuple[list[Explanation], Floats]:
    """The explanations, and the genes of each row's best answer."""
    chunk = _Chunk(query, rows, exact=False)
    cases, genes = chunk.cases(names), chunk.genes()
    if len(wrong := chunk.contradicted()):
        chunk = _Chunk(query, rows.iloc[wrong], exact=True)
        genes[wrong] = chunk.genes()
        for at, case in zip(wrong, chunk.cases([names[at] for at in wrong]), strict=True):
            cases[at] = case
    return cases, genes


class _Chunk:
    def __init__(self, query: Query, rows: pd.DataFrame, *, exact: bool) -> None:
        self.query, self.goal, fitted = query, query.goal, query.fitted
        self.own = fitted.schema.positions(rows)
        self.scorer = Scorer(fitted, self.goal.outcome, rows, self.own, exact=exact)
        if (only_side := self.goal.only_side) is not None:
            self._expect(np.arange(len(rows)), np.full(len(rows), only_side))
        self.outputs = self.scorer.unchanged()
        side, describer = (
            self.goal.side(self.outputs),
            Describer(fitted.schema, fitted.policy, rows, self.own),
        )
        self.importance = np.zeros(self.own.shape)
        by_reasons = self.importance if query.why and not isinstance(query.objective, Similarity) else None
        self.adviser = Adviser(query, self.scorer, describer, self.own, side, self.outputs, by_reasons)
        self.reasons: dict[int, tuple[Reason, ...]] = {}
        self.whys: dict[int, RowResult] = {}
        self.unrestricted: dict[int, RowResult] = {}
        self.results: dict[int, list[RowResult]] = {}
        self.pending = ~self.outputs.failed & ~self.goal.met(side, self.outputs)
        # A trend and a comparison group belong to one side of the goal.
        groups = side * (query.why or isinstance(query.objective, Robust))
        for group in np.unique(groups[self.pending]):
            some = np.flatnonzero(self.pending & (groups == group))
            if only_side is None:
                self._expect(some, side[some])
            self._explain(some)

    def cases(self, names: Sequence[Hashable]) -> list[Explanation]:
        scores = self.goal.outcome.shown(self.outputs).tolist()
        return [self._case(row, name, scores[row]) for row, name in enumerate(names)]

    def genes(self) -> Floats:
        genes = np.full(self.own.shape, KEEP)
        for row, (best, *_) in self.results.items():
            genes[row] = best.genes if best.valid else KEEP
        return genes

    def contradicted(self) -> Ints:
        """The rows that show anything which the model's own call does not bear out."""
        shown = [*((row, each) for row in self.results for each in self.results[row]), *self.whys.items()]
        owner = np.array([*range(len(self.own)), *(row for row, _ in shown)])
        genes = np.vstack([np.full(self.own.shape, KEEP), *(result.genes for _, result in shown)])
        outputs = Outputs.joined([self.outputs, *(result.outputs for _, result in shown)])
        return self.scorer.contradicted(Candidates(owner, genes)[~outputs.failed], outputs[~outputs.failed])

    def _expect(self, rows: Ints, side: Ints) -> None:
        """What the reasons and the search ask first does not depend on any score."""
        query, scorer, own = self.query, self.scorer, self.own[rows]
        if query.why:
            scorer.expect(lambda: probes(query.baseline(int(side[0])), scorer, rows, own))
        if query.count and query.budget.start == "scan":
            scorer.expect(lambda: _scan(query, own, side).among(rows))

    def _explain(self, rows: Ints) -> None:
        query, adviser = self.query, self.adviser
        if not query.why:
            self._find_advice(rows)
            return
        space = replace(adviser.space(query.anything, rows), relations=query.fitted.schema.relations)
        fitness = adviser.fitness(space, rows)
        own = fitness.own(self.outputs[rows])
        ranking = self._find_reasons(fitness, own)
        if not query.count:
            return
        attempts = Attempts.of(ranking, space)
        self.scorer.expect(lambda: attempts.tried.among(rows))
        self._find_advice(rows)
        found = attempts.fewest(fitness, own, adviser.random(space))
        whys = why_results(found, fitness, adviser.describer, ranking.genes, ranking.shares)
        self.whys |= {row: why for row, why in zip(rows.tolist(), whys, strict=True) if why.valid}

    def _find_reasons(self, fitness: Fitness, own: Evaluations) -> Ranking:
        query, adviser, rows, side = self.query, self.adviser, fitness.rows, int(fitness.space.side[0])
        ranking = rank_reasons(query.options(side), fitness, own)
        self.importance[rows] = ranking.shares
        reasons = adviser.describer.reasons(
            rows, ranking.genes, ranking.usual[..., 0], ranking.shares, adviser.space(query.action, rows)
        )
        self.reasons |= zip(rows.tolist(), reasons, strict=True)
        return ranking

    def _find_advice(self, rows: Ints) -> None:
        query, ask = self.query, self.adviser.ask
        first = ask(query.action, rows)
        blocked = np.array([row for row, result in first.items() if not result.valid], int)
        # The answer when anything may vary shows what stands in a row's way.
        free = ask(query.anything, blocked) if query.scopes_differ else {}
        # Where it turns out to obey the policy, the search goes on from there.
        overlooked = [row for row in free if free[row].valid and not self._obstacles(row, free[row])]
        first |= ask(
            query.action, np.array(overlooked, int), hint=np.array([free[row].genes for row in overlooked])
        )
        self.unrestricted |= free
        if not query.why:
            self.whys |= {row: free[row] for row in free if free[row].valid and not first[row].valid}
        self.results |= self._with_alternatives(first)

    def _with_alternatives(self, first: dict[int, RowResult]) -> dict[int, list[RowResult]]:
        results, latest = {row: [result] for row, result in first.items()}, first
        for _ in range(self.query.count - 1):
            rows = [row for row, result in latest.items() if result.valid]
            taken = np.array([[~np.isnan(result.genes) for result in results[row]] for row in rows])
            latest = self.adviser.ask(self.query.action, np.array(rows, int), taken=taken)
            for row, result in latest.items():
                results[row] += [result] if result.valid else []
        # The first stays first, so that asking for more never changes the best answer.
        return {
            row: [best, *sorted(rest, key=lambda each: (each.answer.fragile, each.answer.cost))]
            for row, (best, *rest) in results.items()
        }

    def _obstacles(self, row: int, free: RowResult | None) -> tuple[str, ...]:
        if not (free and free.valid):
            return (self.query.fitted.policy.wording.data_range,)
        return tuple(obstacles(self.adviser.space(self.query.action, np.array([row])), 0, free.genes))

    def _case(self, row: int, name: Hashable, score: float) -> Explanation:
        voice, results, failure = self.query.voice, self.results.get(row), self.scorer.failures.get(row)
        if np.isnan(score) or (failure and results and not results[0].valid):
            return Explanation(name, "error", error=failure, voice=voice)
        outcome = self.goal.outcome.label(self.outputs.decisions[row])
        case = partial(
            Explanation,
            name,
            outcome=outcome,
            score=score,
            model_rows=int(self.scorer.spent[row]),
            voice=voice,
        )
        if not self.pending[row]:
            return case("already")
        importance = results[0].importance if results else self.importance[row]
        case = partial(
            case,
            reasons=self.reasons.get(row, ()),
            why=self.whys[row].answer if row in self.whys else None,
            importance=self.query.fitted.schema.by_name(importance),
        )
        if not results:
            return case("not_found")
        if results[0].valid:
            return case("found", answers=tuple(result.answer for result in results))
        obstacles = self._obstacles(row, self.unrestricted.get(row))
        return case("not_found", nearest_miss=results[0].answer, obstacles=obstacles)


def _scan(query: Query, own: Floats, side: Ints) -> Candidates:
    space = query.searched(query.space(query.action, own, side))
    return scan(space, space.moves())
