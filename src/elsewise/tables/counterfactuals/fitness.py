"""The scoring function of the search: whether a candidate counts, and how far it gets."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.outcome import Goal, Outputs
from elsewise.search.candidates import KEEP, Candidates, Cells
from elsewise.search.problem import Evaluations
from elsewise.tables.counterfactuals.objectives import Objective
from elsewise.tables.counterfactuals.robustness import Robustness
from elsewise.tables.counterfactuals.scorer import Scorer
from elsewise.tables.counterfactuals.space import TableSpace
from elsewise.tables.data.neighbours import Straying
from elsewise.tables.fitted import FittedTable

# The charge, in change penalties, for ending one whole category further from the data than is usual.
_IMPLAUSIBILITY_PENALTIES = 30
# A change is a sliver if it fails within half its length further on, or this share of the range. It is
# tried at so many points.
_HEADROOM, _LOOKS = 0.1, 4


@dataclass(frozen=True)
class Demand:
    """What robust advice asks for beyond the goal."""

    robustness: Robustness
    room: Floats
    """For each row."""
    by_trend: bool = True
    """The room is measured on the mean of model and trend, where that is lower than the model's score."""
    looks_ahead: bool = False
    """The outcome must also hold a little further on."""

    def __getitem__(self, rows: Ints) -> "Demand":
        return replace(self, room=self.room[rows])


@dataclass(frozen=True)
class Fitness:
    fitted: FittedTable
    goal: Goal
    objective: Objective
    space: TableSpace
    scorer: Scorer
    rows: Ints
    """For each row of the space, its place among the scorer's."""
    demand: Demand | None = None

    def __call__(self, candidates: Candidates) -> Evaluations:
        """Like `score`, but a candidate with a change that only keeps it plausible is of no use."""
        if not self.space.pairs:
            return self._demanding(candidates, self.score(candidates))
        companions, count = self.space.pairs.companions(self.space.own, candidates), len(candidates)
        tried = (
            Candidates.joined([candidates, candidates.undone(companions)])
            if len(companions.value)
            else candidates
        )
        both = self._demanding(tried, self.score(tried))
        idle = np.bincount(companions.candidate[both.valid[count:]], minlength=count) > 0
        valid, slack = both.valid[:count] & ~idle, np.where(idle, np.nan, both.slack[:count])
        regret = both.regret[:count] + self._implausibility(candidates, valid)
        return Evaluations(both.outputs[:count], valid, slack, regret, both.valid[:count] & idle)

    def own(self, outputs: Outputs) -> Evaluations:
        """The rows as they are."""
        unchanged = Candidates(np.arange(len(self.rows)), np.full(self.space.own.shape, KEEP))
        return self._demanding(unchanged, Evaluations.of(self.goal, self.space.side, outputs))

    def headroom(self, owner: Ints, cells: Cells) -> Floats:
        """How much further each change must be able to go if it is no sliver. A range of scores has ends."""
        length = cells.value - self.space.origin[owner[cells.candidate], cells.feature]
        most = _HEADROOM * self.space.constraints.scale[cells.feature] * (len(self.goal.cutoffs) < 2)
        return np.asarray(np.clip(np.nan_to_num(length, posinf=0) / 2, -most, most))

    def _demanding(self, candidates: Candidates, evaluations: Evaluations) -> Evaluations:
        if not (demand := self.demand):
            return evaluations
        credible = self.goal.bare.slack(self.space.side[candidates.owner], evaluations.outputs)
        if demand.by_trend and not demand.robustness.is_rule:
            cells = candidates.cells
            owner, trend = candidates.owner[cells.candidate], demand.robustness.trend
            gains = trend.at(cells.feature, cells.value) - self._own_parts[owner, cells.feature]
            expected = trend.mean + self._own_parts.sum(axis=1)[candidates.owner] + candidates.total(gains)
            credible = np.minimum(credible, (credible + expected) / 2)
        spare = credible - demand.room[candidates.owner]
        valid = evaluations.valid & (spare >= 0)
        if demand.looks_ahead and valid.any():
            valid[valid] = self._hold_further(candidates[valid])
        return replace(evaluations, valid=valid, slack=np.minimum(evaluations.slack, spare))

    @cached_property
    def _own_parts(self) -> Floats:
        assert self.demand
        return self.demand.robustness.trend.parts(self.space.own)

    @cached_property
    def _straying(self) -> Straying:
        return Straying(self.fitted.neighbours, self.space.own)

    def _hold_further(self, candidates: Candidates) -> Bools:
        headroom = self.headroom(candidates.owner, candidates.cells)
        cells, shares = candidates.cells[headroom != 0], np.arange(1, _LOOKS + 1)[:, None] / _LOOKS
        candidate, feature = np.tile(cells.candidate, _LOOKS), np.tile(cells.feature, _LOOKS)
        values = self.space.constraints.snap(
            feature, (cells.value + shares * headroom[headroom != 0]).ravel()
        )
        ahead = Cells(candidate, feature, values)[~np.isnan(values)]
        lost = ~self.score(candidates.altered(ahead)).valid if len(ahead.value) else np.zeros(0, bool)
        return np.asarray(np.bincount(ahead.candidate[lost], minlength=len(candidates)) == 0)

    def _implausibility(self, candidates: Candidates, valid: Bools) -> Floats:
        """A charge for a change of category that leads away from the data. Numbers only nudge a row."""
        space, implausibility = self.space, np.zeros(len(candidates))
        jumps = candidates.total(1.0 * ~space.constraints.ordered[candidates.cells.feature])
        if len(chosen := np.flatnonzero(valid & (jumps > 0))):
            added = self._straying(candidates.owner[chosen], space.applied(candidates[chosen]))
            penalty = _IMPLAUSIBILITY_PENALTIES * space.constraints.policy.change_penalty
            implausibility[chosen] = penalty * np.minimum(added, 1)
        return implausibility

    def score(self, candidates: Candidates) -> Evaluations:
        return self._evaluations(self.space.side[candidates.owner], self.scorer(candidates.among(self.rows)))

    def _evaluations(self, side: Ints, outputs: Outputs) -> Evaluations:
        evaluations = Evaluations.of(self.goal, side, outputs)
        valid = evaluations.valid
        if noise := self.fitted.model.noise:
            valid = valid & (np.abs(self.goal.room(side, outputs) - self.goal.margin) > noise)
            evaluations = replace(
                evaluations, slack=replace(self.goal, margin=self.goal.margin + noise).slack(side, outputs)
            )
        return replace(
            evaluations, valid=valid, regret=self.objective.regret(self.goal.support(side, outputs))
        )
