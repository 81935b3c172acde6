"""Choose actions on some rows of a queue, and have the model judge them on all."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from elsewise import progress
from elsewise.arrays import Bools, Floats, Ints
from elsewise.errors import Argument, ElsewiseError, check_whole
from elsewise.frames import Container, to_pandas
from elsewise.outcome import Goal, Outputs
from elsewise.results.actions import Action, Actions, Step
from elsewise.results.flat import label_dtype
from elsewise.results.shares import Share
from elsewise.search.candidates import KEEP, Candidates
from elsewise.search.problem import Budget
from elsewise.tables.actions.selection import choose, worth
from elsewise.tables.actions.trial import Effects, Move, Plan, Trial
from elsewise.tables.counterfactuals.objectives import Robust
from elsewise.tables.counterfactuals.query import Query
from elsewise.tables.data.decoding import written_back
from elsewise.tables.fitted import FittedTable

MOST_ACTIONS = 10
# More rows than these hardly change the choice. A third is held out of it, if that leaves enough for both.
_CHOSEN_ON, _FEWEST_TO_SPLIT = 240, 60
_COST = "A cost is each number's move as a share of its range, plus 1 for each other change."
_ROOM = "With room to spare, an outcome is likely to survive a retraining."


@dataclass(frozen=True)
class _Taken:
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


@dataclass(frozen=True)
class Planner:
    """`matched` gives the user's names for the model's columns, and the rows in those columns."""

    fitted: FittedTable
    matched: Callable[[pd.DataFrame, Container], tuple[list[Hashable], pd.DataFrame]]
    target: Any
    freeze: tuple[str, ...]

    def actions(self, rows: Any, names: list[Hashable], count: int) -> Actions:
        check_whole(count, 1, MOST_ACTIONS, Argument.given("count", count))
        table = self.matched(*to_pandas(rows, "rows"))[1]
        trial = self._trial(table)
        pending = _pending(trial)
        order = np.random.default_rng(self.fitted.seed).permutation(len(pending))
        used = order[: min(_CHOSEN_ON, len(order) * 2 // 3) if len(order) >= _FEWEST_TO_SPLIT else None]
        with progress.step("Choosing actions", 1):
            plans = (
                choose(Trial(trial.query, table.iloc[pending[used]], exact=False), count) if len(used) else []
            )
        taken = [each for each in (_take(trial, plan, pending) for plan in plans) if each.turned.any()]
        taken.sort(key=lambda each: (each.typical_cost, len(each.plan)))
        turned, firm = (
            np.array([getattr(t.effects, n)[0] for t in taken], bool).reshape(len(taken), len(pending))
            for n in ("turned", "firm")
        )
        tested, source = turned[:, order[len(used) :]], "had no part in choosing the actions"
        if taken and not tested.size:
            tested = self._on_reference(table, int(trial.side[pending[0]]), [each.plan for each in taken])
            source = "are other rows from the reference data"
        counterfactuals, cases = self._cases(rows, trial, taken, names)
        return Actions(
            tuple(self._action(each, held_out, names) for each, held_out in zip(taken, tested, strict=True)),
            turned=_by_any(turned),
            firm=_by_any(firm),
            held_out=_by_any(tested),
            wanted=_wanted(trial.query.goal, trial.side[pending]),
            notes=tuple(_notes(trial, tested.shape[1], source)) if taken else (),
            setting=trial.query.setting | {"Queue": f"{len(table):,} rows"},
            counterfactuals=counterfactuals,
            _cases=cases,
        )

    def _trial(self, table: pd.DataFrame) -> Trial:
        goal = Goal.of(self.fitted.outcome(None, self.target), self.target)
        settings = Budget(), Robust(), 1, False, "all", self.freeze
        return Trial(self.fitted.remembered(Query, goal, *settings, tuple(table.dtypes)), table, exact=True)

    def _on_reference(self, table: pd.DataFrame, side: int, plans: list[Plan]) -> Bools:
        """Plans x rows, for the reference rows that lack the outcome and are not in the `table`."""
        sample, schema = self.fitted.model.sample, self.fitted.schema
        trial = self._trial(sample)
        seen = {row.tobytes() for row in schema.positions(table)}
        is_new = np.array([row.tobytes() not in seen for row in trial.own])
        rows = np.flatnonzero(trial.pending & (trial.side == side) & is_new)[:_CHOSEN_ON]
        return trial.effects(plans, rows).turned if len(rows) else np.zeros((len(plans), 0), bool)

    def _action(self, taken: _Taken, held_out: Bools, names: Sequence[Hashable]) -> Action:
        features, cells = self.fitted.schema.searched, taken.candidates[taken.turned].cells
        moved = np.bincount(cells.feature, minlength=len(features))
        moves = sorted(taken.plan, key=lambda move: (-moved[move.gene], move))
        followers = np.setdiff1d(cells.feature, [move.gene for move in moves])
        return Action(
            steps=tuple(map(self._step, moves)),
            follows=tuple(features[gene].style.label for gene in followers),
            turned=Share.of(taken.turned),
            firm=Share.of(taken.effects.firm[0]),
            held_out=Share.of(held_out),
            cost=taken.typical_cost,
            cases=tuple(names[row] for row in taken.candidates.owner[taken.turned]),
            apply=partial(self._applied, taken.plan),
        )

    def _step(self, move: Move) -> Step:
        feature = self.fitted.schema.searched[move.gene]
        style, value = feature.style, feature.value(move.value)
        label, said = style.label, style.say(value, quoted=True)
        text = {
            "at_least": f"raise {label} to {said}",
            "at_most": f"lower {label} to {said}",
            "set": f"change {label} to {said}",
            "fill": f"where {label} is missing, fill in {said}",
        }[move.kind]
        if move.kind in ("at_least", "at_most") and (
            cap := self.fitted.policy.max_moves.get(str(feature.name))
        ):
            amount = cap if isinstance(cap, str) else f"{cap:,.12g}"
            text = f"{text.removesuffix(f' to {said}')} toward {said}, by {amount} at most"
        return Step(feature.name, move.kind, value, label, text)

    def _applied(self, plan: Plan, rows: Any) -> Any:
        trial = self._trial(self.matched(*to_pandas(rows, "rows"))[1])
        return self._written(rows, trial, trial.taken(plan, trial.every))

    def _written(self, rows: Any, trial: Trial, candidates: Candidates) -> Any:
        given, kind = to_pandas(rows, "rows")
        columns, table = self.matched(given, kind)
        return kind.restore(written_back(given, table, trial.scorer.decoder.changes(candidates), columns))

    def _cases(
        self, rows: Any, trial: Trial, taken: list[_Taken], names: list[Hashable]
    ) -> tuple[Any, pd.DataFrame]:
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

        def labels(decisions: Ints) -> Any:
            return pd.Series(map(outcome.label, decisions), dtype=label_dtype(outcome.classes or ())).array

        status = np.select(
            [trial.outputs.failed, ~trial.pending, best > 0], ["error", "already", "found"], "not_found"
        )
        columns = {
            "status": status,
            "outcome": labels(trial.outputs.decisions),
            "score": outcome.shown(trial.outputs),
            "action": pd.array(action, "Int64"),
            "new_outcome": labels(np.nan_to_num(decision, nan=-1).astype(int)),
            "new_score": score,
            "cost": cost,
            "fragile": pd.array(fragile, "boolean"),
        }
        return self._written(rows, trial, Candidates(trial.every, genes)), pd.DataFrame(columns, names)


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


def _take(trial: Trial, plan: Plan, rows: Ints) -> _Taken:
    candidates = trial.taken(plan, rows)
    return _Taken(plan, candidates, *trial.judged(candidates, len(rows)), trial.cost(candidates))


def _by_any(hits: Bools) -> Share:
    return Share.of(np.asarray(hits.any(axis=0)))


def _wanted(goal: Goal, sides: Ints) -> str:
    if goal.span:
        return "the target range"
    wanted = goal.wanted or ((1 - sides[:1]).tolist() if goal.outcome.binary else ())
    return " or ".join(f'"{goal.outcome.label(at)}"' for at in wanted) or "another outcome"


def _notes(trial: Trial, tested: int, source: str) -> Iterable[str]:
    yield "A row that is already at a value, or beyond it, keeps its own."
    yield (
        f"The {tested:,} test rows {source}."
        if tested
        else "There were no other rows to test the actions on."
    )
    if failed := int(trial.outputs.failed.sum()):
        yield f"The model fails on {failed:,} of the rows, which are left out."
    yield from (_ROOM, _COST)
