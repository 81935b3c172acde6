"""Choose actions on some rows of a queue, and have the model judge them on all."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from elsewise import progress
from elsewise.arrays import Bools, Ints
from elsewise.errors import Argument, ElsewiseError, check_whole
from elsewise.outcome import Goal
from elsewise.results.actions import Action, Actions
from elsewise.results.shares import Share
from elsewise.tables.actions import statements
from elsewise.tables.actions.assignment import Taken, assigned, take
from elsewise.tables.actions.selection import choose
from elsewise.tables.actions.trial import Plan, Trial
from elsewise.tables.counterfactuals.query import Query
from elsewise.tables.data.decoding import Matched
from elsewise.tables.fitted import FittedTable

MOST_ACTIONS = 10
# More rows than these hardly change the choice. A third is held out of it, if that leaves enough for both.
_CHOSEN_ON, _FEWEST_TO_SPLIT = 240, 60


@dataclass(frozen=True)
class Planner:
    fitted: FittedTable
    target: Any
    freeze: tuple[str, ...]

    def actions(self, rows: Matched, names: list[Hashable], count: int) -> Actions:
        check_whole(count, 1, MOST_ACTIONS, Argument.given("count", count))
        table, trial = rows.table, self._trial(rows.table)
        pending = _pending(trial)
        used, held_out = _split(len(pending), self.fitted.seed)
        taken = _chosen(trial, table.iloc[pending[used]], pending, count)
        turned = np.array([each.turned for each in taken], bool).reshape(len(taken), len(pending))
        firm = np.array([each.effects.firm[0] for each in taken], bool).reshape(turned.shape)
        tested = turned[:, held_out]
        if taken and not len(held_out):
            tested = self._on_reference(table, int(trial.side[pending[0]]), [each.plan for each in taken])
        best, cases = assigned(trial, taken, names)
        notes = statements.notes(
            tested.shape[1], from_reference=not len(held_out), failed=int(trial.outputs.failed.sum())
        )
        return Actions(
            tuple(
                self._action(each, tested[at], int(cases["action"].eq(at + 1).sum()), names)
                for at, each in enumerate(taken)
            ),
            turned=_by_any(turned),
            firm=_by_any(firm),
            held_out=_by_any(tested),
            wanted=statements.wanted(trial.query.goal, trial.side[pending]),
            notes=tuple(notes) if taken else (),
            setting=trial.query.setting | {"Queue": f"{len(table):,} rows"},
            counterfactuals=rows.with_changes(trial.scorer.decoder.changes(best)),
            _cases=cases,
        )

    def _trial(self, table: pd.DataFrame) -> Trial:
        goal = Goal.of(self.fitted.outcome(None, self.target), self.target)
        return Trial(Query.of(self.fitted, goal, table, why=False, freeze=self.freeze), table, exact=True)

    def _on_reference(self, table: pd.DataFrame, side: int, plans: list[Plan]) -> Bools:
        """Plans x rows, for the reference rows that lack the outcome and are not in the `table`."""
        sample, schema = self.fitted.model.sample, self.fitted.schema
        trial = self._trial(sample)
        seen = {row.tobytes() for row in schema.positions(table)}
        is_new = np.array([row.tobytes() not in seen for row in trial.own])
        rows = np.flatnonzero(trial.pending & (trial.side == side) & is_new)[:_CHOSEN_ON]
        return trial.effects(plans, rows).turned if len(rows) else np.zeros((len(plans), 0), bool)

    def _action(self, taken: Taken, held_out: Bools, best_for: int, names: Sequence[Hashable]) -> Action:
        features, cells = self.fitted.schema.searched, taken.candidates[taken.turned].cells
        moved = np.bincount(cells.feature, minlength=len(features))
        moves = sorted(taken.plan, key=lambda move: (-moved[move.gene], move))
        followers = np.setdiff1d(cells.feature, [move.gene for move in moves])
        return Action(
            steps=tuple(statements.step_of(self.fitted, move) for move in moves),
            follows=tuple(features[gene].style.label for gene in followers),
            turned=Share.of(taken.turned),
            firm=Share.of(taken.effects.firm[0]),
            held_out=Share.of(held_out),
            cost=taken.typical_cost,
            best_for=best_for,
            cases=tuple(names[row] for row in taken.candidates.owner[taken.turned]),
            apply=partial(self._applied, taken.plan),
        )

    def _applied(self, plan: Plan, rows: Any) -> Any:
        matched = self.fitted.matched(rows)
        trial = self._trial(matched.table)
        return matched.with_changes(trial.scorer.decoder.changes(trial.taken(plan, trial.every)))


def _pending(trial: Trial) -> Ints:
    if len(trial.own) and trial.outputs.failed.all():
        cause = next(iter(trial.scorer.failures.values()))
        raise ElsewiseError(f"There are no rows that the model can score: {cause}. Give rows like its own.")
    rows = np.flatnonzero(trial.pending)
    if len(np.unique(trial.side[rows])) > 1:
        raise ElsewiseError(
            "These rows would have to move in opposite ways, which no shared action does. Name one class, or "
            "a range with an open end, as the ",
            Argument("target"),
            ".",
        )
    return rows


def _split(count: int, seed: int) -> tuple[Ints, Ints]:
    """The rows to choose on, and the test rows."""
    order = np.random.default_rng(seed).permutation(count)
    used = min(_CHOSEN_ON, count * 2 // 3) if count >= _FEWEST_TO_SPLIT else count
    return order[:used], order[used:]


def _chosen(trial: Trial, some: pd.DataFrame, pending: Ints, count: int) -> list[Taken]:
    """Chosen on `some` rows by the short ways to the model, and then taken on all by its own call."""
    with progress.step("Choosing actions", 1):
        plans = choose(Trial(trial.query, some, exact=False), count) if len(some) else []
    taken = (take(trial, plan, pending) for plan in plans)
    useful = (each for each in taken if each.turned.any())
    return sorted(useful, key=lambda each: (each.typical_cost, len(each.plan)))


def _by_any(hits: Bools) -> Share:
    return Share.of(np.asarray(hits.any(axis=0)))
