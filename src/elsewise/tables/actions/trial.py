"""Take shared steps on many rows, within the search's own space, and ask the model what comes of it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from elsewise.arrays import Bools, Floats, Ints
from elsewise.outcome import Outputs
from elsewise.results.actions import StepKind
from elsewise.search.candidates import KEEP, Candidates
from elsewise.tables.counterfactuals.advice import Adviser
from elsewise.tables.counterfactuals.fitness import Demand
from elsewise.tables.counterfactuals.objectives import Distance
from elsewise.tables.counterfactuals.query import Query
from elsewise.tables.counterfactuals.scorer import Scorer
from elsewise.tables.counterfactuals.statements import Describer
from elsewise.tables.data.features import MISSING

# So many genes go to the model at a time, which bounds the memory.
_BATCH_GENES = 2_000_000


@dataclass(frozen=True, order=True)
class Move:
    """A step, in the search's own terms."""

    gene: int
    kind: StepKind
    value: float

    def concerns(self, own: Floats) -> Bools:
        """Which of a feature's values it changes."""
        if self.kind == "set":
            return np.asarray(own != self.value)
        if self.kind == "fill":
            return np.asarray(own == MISSING)
        return np.asarray(
            np.isfinite(own) & (own < self.value if self.kind == "at_least" else own > self.value)
        )


Plan: TypeAlias = frozenset[Move]
"""An action: at most one move for each feature."""


@dataclass(frozen=True)
class Effects:
    """Plans x rows."""

    turned: Bools
    firm: Bools
    slack: Floats
    spare: Floats
    """The slack that is left once the room of robust advice is taken off."""
    effort: Floats
    """What robust advice minimises."""

    def __getitem__(self, chosen: Any) -> "Effects":
        return Effects(*(getattr(self, each.name)[chosen] for each in fields(self)))

    @staticmethod
    def joined(parts: Sequence["Effects"], axis: int = 0) -> "Effects":
        return Effects(
            *(np.concatenate([getattr(p, each.name) for p in parts], axis) for each in fields(Effects))
        )


class Trial:
    """Rows in the model's columns. An `exact` trial takes no short way to the model."""

    def __init__(self, query: Query, rows: pd.DataFrame, *, exact: bool) -> None:
        fitted, goal = query.fitted, query.goal
        self.query, self.own, self.every = query, fitted.schema.positions(rows), np.arange(len(rows))
        self.scorer = Scorer(fitted, goal.outcome, rows, self.own, exact=exact)
        self.outputs = self.scorer.unchanged()
        self.side = goal.side(self.outputs)
        self.pending: Bools = ~self.outputs.failed & ~goal.met(self.side, self.outputs)
        describer = Describer(fitted.schema, fitted.policy, rows, self.own)
        self.adviser = Adviser(query, self.scorer, describer, self.own, self.side, self.outputs)
        self.space = self.adviser.space(query.action, self.every)

    def taken(self, plan: Plan, rows: Ints) -> Candidates:
        return self._taken([plan], rows)

    def effects(self, plans: Sequence[Plan], rows: Ints) -> Effects:
        """The `rows` are all on one side of the goal."""
        size = max(_BATCH_GENES // (len(rows) * self.own.shape[1]), 1)
        batches = (self._taken(plans[at : at + size], rows) for at in range(0, len(plans), size))
        return Effects.joined([self.judged(batch, len(rows))[0] for batch in batches])

    def judged(self, candidates: Candidates, count: int) -> tuple[Effects, Outputs]:
        """Of plans that were each taken on the same `count` rows."""
        goal, side = self.query.goal, self.side[candidates.owner]
        robustness = self.query.robustness(int(side[0]))
        # Without its pairs the space asks nothing further of a candidate, which has kept them already.
        space = replace(self.space, pairs=None)
        demand = Demand(robustness, np.full(len(self.own), robustness.room))
        found = self.adviser.fitness(space, self.every, demand)(candidates)
        figures: tuple[Any, ...] = (
            goal.met(side, found.outputs) & (candidates.sizes > 0),
            found.valid & (candidates.sizes > 0),
            goal.slack(side, found.outputs),
            found.slack,
            np.add(*self.query.objective.cost(space).parts(candidates)),
        )
        return Effects(*(each.reshape(-1, count) for each in figures)), found.outputs

    def cost(self, candidates: Candidates) -> Floats:
        return Distance(self.space).plain(candidates)

    def _taken(self, plans: Sequence[Plan], rows: Ints) -> Candidates:
        """A row takes a plan as it is stated, up to the policy's cap on a move, or not at all."""
        genes = np.full((len(plans), len(rows), self.own.shape[1]), KEEP)
        for at, plan in enumerate(plans):
            for move in plan:
                genes[at, move.concerns(self.own[rows, move.gene]), move.gene] = move.value
        wanted = Candidates(np.tile(rows, len(plans)), genes.reshape(-1, genes.shape[2]))
        cells, taken = wanted.cells, self.space.repair(wanted)
        allowed = self.space.allowed(wanted.owner[cells.candidate], cells.feature, cells.value)
        return taken.without(wanted.total(1.0 * (taken.genes[cells.candidate, cells.feature] != allowed)) > 0)
