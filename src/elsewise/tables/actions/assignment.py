"""What the chosen plans do to each row of a queue, and which of them suits it best."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from elsewise.arrays import Bools, Floats, Ints
from elsewise.outcome import Outputs
from elsewise.results.flat import outcome_column
from elsewise.search.candidates import KEEP, Candidates
from elsewise.tables.actions.selection import worth
from elsewise.tables.actions.trial import Effects, Plan, Trial


@dataclass(frozen=True)
class Taken:
    """One plan, on the rows that need one."""

    plan: Plan
    candidates: Candidates
    effects: Effects
    outputs: Outputs
    cost: Floats

    @property
    def turned(self) -> Bools:
        return np.asarray(self.effects.turned[0])

    @property
    def typical_cost(self) -> float:
        return float(np.median(self.cost[self.candidates.sizes > 0]))


def take(trial: Trial, plan: Plan, rows: Ints) -> Taken:
    candidates = trial.taken(plan, rows)
    return Taken(plan, candidates, *trial.judged(candidates, len(rows)), trial.cost(candidates))


def assigned(trial: Trial, taken: list[Taken], names: list[Hashable]) -> tuple[Candidates, pd.DataFrame]:
    """Each row takes the action that serves it best: with room if any does, and at little effort."""
    outcome, count = trial.query.goal.outcome, len(trial.own)
    genes, best = np.full(trial.own.shape, KEEP), np.zeros(count)
    action, decision, score, cost, fragile = np.full((5, count), np.nan)
    for number, each in enumerate(taken, start=1):
        worths, owner = worth(each.effects)[0], each.candidates.owner
        at = np.flatnonzero(worths > best[owner])
        row, outputs = owner[at], each.outputs[at]
        best[row], genes[row], action[row] = worths[at], each.candidates.genes[at], number
        decision[row], score[row] = outputs.decisions, outcome.shown(outputs)
        cost[row], fragile[row] = each.cost[at], ~each.effects.firm[0, at]

    status = np.select(
        [trial.outputs.failed, ~trial.pending, best > 0], ["error", "already", "found"], "not_found"
    )
    columns = {
        "status": status,
        "outcome": outcome_column(outcome, trial.outputs.decisions),
        "score": outcome.shown(trial.outputs),
        "action": pd.array(action, "Int64"),
        "new_outcome": outcome_column(outcome, np.nan_to_num(decision, nan=-1).astype(int)),
        "new_score": score,
        "cost": cost,
        "fragile": pd.array(fragile, "boolean"),
    }
    return Candidates(trial.every, genes), pd.DataFrame(columns, names)
