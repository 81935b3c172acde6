"""Choose the plans that serve the most rows between them, each row taking the one that suits it best.

Only plans that the model has scored can be chosen. Adding up the effects of single moves says which to score.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from elsewise.arrays import Bools, Floats
from elsewise.results.explanation import MOST_REASONS
from elsewise.tables.actions.moves import Menu
from elsewise.tables.actions.trial import Effects, Move, Plan, Trial

# A row that is turned without room is worth this share of one that has it.
_WITHOUT_ROOM = 0.7
# Each unit of effort, which is about two ordinary steps, takes this share off what a turned row is worth.
_EFFORT = 0.2
# The further effort of an unusual step, and of each beyond the fourth: they are for where nothing else helps.
_UNUSUAL = 3.0
# A further action must add this much to the worth of the average row.
_LEAST_GAIN = 0.005
_ROUNDS, _SCORED_IN_A_ROUND, _PARENTS = 6, 12, 2


def worth(effects: Effects) -> Floats:
    reach = _WITHOUT_ROOM * effects.turned + (1 - _WITHOUT_ROOM) * effects.firm
    return np.asarray(reach * np.exp(-_EFFORT * effects.effort))


def choose(trial: Trial, count: int) -> list[Plan]:
    """All rows of the trial lack the outcome, and are on one side of it."""
    menu = Menu(trial)
    if not menu.moves:
        return []
    pool = _Pool(trial, menu)
    for _ in range(_ROUNDS):
        chosen = pool.best(count)
        # Each chosen plan is challenged beside the others, and so is a place that is still empty.
        rests = [[other for other in chosen if other != at] for at in chosen] + [chosen] * (
            len(chosen) < count
        )
        if not pool.add(plan for rest in rests for plan in pool.promising(rest)):
            break
    # Only beside itself without each step does a chosen plan show that it needs them all.
    while pool.add(pool.plans[at] - {move} for at in pool.best(count) for move in sorted(pool.plans[at])):
        pass
    return [pool.plans[at] for at in pool.best(count)]


class _Pool:
    def __init__(self, trial: Trial, menu: Menu) -> None:
        self._trial, self._moves, self._unusual = trial, menu.moves, menu.unusual
        self._most = min(MOST_REASONS, trial.space.most_changes)
        # The plan without moves comes first, and then one for each move.
        self.plans: list[Plan] = [frozenset(), *(frozenset([move]) for move in menu.moves)]
        self._place: dict[Move | None, int] = {move: at for at, move in enumerate([None, *menu.moves])}
        self._effects = self._tried(self.plans)
        self._worth = worth(self._effects)
        self.add(seed for seed in menu.seeds if len(seed) <= trial.space.most_changes)

    def add(self, plans: Iterable[Plan]) -> bool:
        known = set(self.plans)
        if fresh := [plan for plan in dict.fromkeys(plans) if plan not in known]:
            self.plans += fresh
            self._effects = Effects.joined([self._effects, self._tried(fresh)])
            self._worth = worth(self._effects) * ~self._padded()[:, None]
        return bool(fresh)

    def best(self, count: int) -> list[int]:
        """Greedily, and then by exchanging one plan at a time."""
        chosen: list[int] = []
        for _ in range(count):
            chosen.append(int(self._gains(self._worth, chosen).argmax()))
            for _ in range(2 * len(chosen)):
                chosen = [*chosen[1:], int(self._gains(self._worth, chosen[1:]).argmax())]
        for at in list(chosen):
            rest = list(chosen)
            rest.remove(at)
            if self._gains(self._worth[[at]], rest)[0] < (_LEAST_GAIN if rest else 1e-12):
                chosen = rest
        return chosen

    def promising(self, rest: list[int]) -> list[Plan]:
        """Plans that are one move away from a good one, and may add most to the `rest`."""
        effects, served = self._effects, self._served(rest)
        # The plans that come closest for the rows least served lead on, even if they turn none of them yet.
        reach = np.nan_to_num(np.minimum(effects.spare, 0)) @ (1 - served) ** 2
        usable = np.flatnonzero(~np.isnan(effects.spare).all(axis=1))
        gains = self._gains(self._worth, rest)
        parents = {*np.argsort(-gains, kind="stable")[:_PARENTS], usable[reach[usable].argmax()]}
        known = set(self.plans)
        steps = {
            plan: (parent, self._place[out], self._place[into])
            for parent in sorted(parents)
            for plan, out, into in self._neighbours(self.plans[parent])
            if plan not in known
        }
        if not steps:
            return []
        parent, out, into = np.array(list(steps.values())).T
        slack, spare, effort = (
            each[parent] - each[out] + each[into] for each in (effects.slack, effects.spare, effects.effort)
        )
        hoped = self._gains(worth(Effects(slack > 0, spare >= 0, slack, spare, effort)), rest)
        closer = np.nan_to_num(np.minimum(spare, 0)) @ (1 - served) ** 2
        plans = list(steps)
        return [
            plans[at] for at in (*np.argsort(-hoped, kind="stable")[:_SCORED_IN_A_ROUND], closer.argmax())
        ]

    def _padded(self) -> Bools:
        """The plans with a step that adds nothing to the model's own scores, whatever the trend says."""
        slack = dict(zip(self.plans, self._effects.slack, strict=True))
        return np.array(
            [
                any(not (own > slack[plan - {move}]).any() for move in plan if plan - {move} in slack)
                for plan, own in slack.items()
            ]
        )

    def _tried(self, plans: list[Plan]) -> Effects:
        effects = self._trial.effects(plans, self._trial.every)
        unusual = np.array([[len(plan & self._unusual) + max(len(plan) - MOST_REASONS, 0)] for plan in plans])
        return replace(effects, effort=effects.effort + _UNUSUAL * unusual)

    def _neighbours(self, plan: Plan) -> Iterator[tuple[Plan, Move | None, Move | None]]:
        """With a move taken out, one put in, or both."""
        for out in (None, *sorted(plan)):
            rest = frozenset(move for move in plan if move != out)
            yield rest, out, None
            if len(rest) < max(self._most, len(plan)):
                genes = {move.gene for move in rest}
                yield from ((rest | {move}, out, move) for move in self._moves if move.gene not in genes)

    def _served(self, chosen: list[int]) -> Floats:
        return np.asarray(self._worth[chosen].max(axis=0, initial=0))

    def _gains(self, worths: Floats, rest: list[int]) -> Floats:
        return np.asarray(np.maximum(worths - self._served(rest), 0).mean(axis=1))
