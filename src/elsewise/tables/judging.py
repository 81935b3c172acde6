"""The scoring function for a chunk of rows: each candidate goes to the model exactly as it would be shown."""

from dataclasses import dataclass, replace

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.outcome import Goal, Outputs
from elsewise.search.candidates import Candidates
from elsewise.search.problem import Verdicts
from elsewise.tables.objectives import Objective
from elsewise.tables.reference import Reference
from elsewise.tables.scoring import Scorer
from elsewise.tables.space import TableSpace

# A score that varies with the batch must clear the cut-off by this many times the variation that was seen.
_NOISE_MARGIN = 16
# The charge, in change penalties, for ending one whole category further from the data than is usual.
_ODD_PENALTIES = 30


@dataclass(frozen=True)
class Judge:
    reference: Reference
    goal: Goal
    objective: Objective
    space: TableSpace
    scorer: Scorer
    rows: Ints
    """For each row of the space, its place among the scorer's."""

    def __call__(self, candidates: Candidates) -> Verdicts:
        """Like `score`, but a candidate with a change that only keeps it plausible is of no use."""
        if not self.space.pairs:
            return self.score(candidates)
        props, count = self.space.pairs.props(self.space.own, candidates), len(candidates)
        tried = Candidates.joined([candidates, candidates.undone(props)]) if len(props.value) else candidates
        both = self.score(tried)
        idle = np.bincount(props.candidate[both.valid[count:]], minlength=count) > 0
        valid, slack = both.valid[:count] & ~idle, np.where(idle, np.nan, both.slack[:count])
        regret = both.regret[:count] + self._oddness(candidates, valid)
        return Verdicts(both.outputs[:count], valid, slack, regret, both.valid[:count] & idle)

    def _oddness(self, candidates: Candidates, valid: Bools) -> Floats:
        """A charge for a change of category that leads away from the data. Numbers only nudge a row."""
        space, excess, oddness = self.space, self.reference.neighbours.excess, np.zeros(len(candidates))
        jumps = candidates.total(1.0 * ~space.limits.ordered[candidates.cells.feature])
        if len(chosen := np.flatnonzero(valid & (jumps > 0))):
            owners, owner = np.unique(candidates.owner[chosen], return_inverse=True)
            added = excess(space.applied(candidates[chosen])) - excess(space.own[owners])[owner]
            oddness[chosen] = _ODD_PENALTIES * space.limits.policy.change_penalty * np.clip(added, 0, 1)
        return oddness

    def score(self, candidates: Candidates) -> Verdicts:
        outputs = self.scorer(candidates.owned_by(self.rows[candidates.owner]))
        return self._verdicts(self.space.standing[candidates.owner], outputs)

    def _verdicts(self, standing: Ints, outputs: Outputs) -> Verdicts:
        verdicts = Verdicts.of(self.goal, standing, outputs)
        valid = verdicts.valid
        if self.reference.model.noise:
            clearance = np.abs(self.goal.room(standing, outputs) - self.goal.margin)
            valid = valid & (clearance > _NOISE_MARGIN * self.reference.model.noise)
        return replace(
            verdicts, valid=valid, regret=self.objective.regret(self.goal.support(standing, outputs))
        )
